"""The comparison that everything else rests on."""

import numpy as np
import pytest

from tests.properties.bounds import VALUES, Mismatch, assert_close

ONES = np.ones(1000)


@pytest.mark.parametrize(
    ("actual", "expected", "reason"),
    [
        ({"a": np.r_[ONES[1:], 1 + 2e-10]}, {"a": ONES}, "1 of 1000 elements"),
        ({"a": [2.0, 1.0]}, {"a": [1.0, 2.0]}, "2 of 2 elements"),
        ({"a": 2e-12}, {"a": 0.0}, "1 of 1 elements"),
        ({"a": 2e-12, "step": 10**6}, {"a": 0.0, "step": 10**6}, "1 of 1 elements"),
        ({"step": 10**12 + 1}, {"step": 10**12}, "1 of 1 elements"),
        ({"a": np.nan}, {"a": 1.0}, "not finite"),
        ({"a": np.nan}, {"a": np.nan}, "not finite"),
        ({"a": 1.0}, {"a": np.inf}, "not finite"),
        ({"a": ONES[:1]}, {"a": ONES}, r"\(1,\), not"),
        ({"a": np.float32(1)}, {"a": 1.0}, "float32"),
        ({"a": 1.0}, {"a": 1.0, "b": 1.0}, "one side only"),
        ({"a": 1.0, "b": 1.0}, {"a": 1.0}, "one side only"),
        ({}, {}, "nothing to compare"),
    ],
)
def test_what_never_passes(actual, expected, reason):
    with pytest.raises(Mismatch, match=reason):
        assert_close(actual, expected, VALUES)


def test_rounding_passes():
    assert_close({"a": [1 + 1e-11, 1e-13]}, {"a": [1.0, 0.0]}, VALUES)
