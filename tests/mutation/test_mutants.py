"""No mutant that differs from its graph on some input may pass with that graph's port."""

import pytest

from tests.corpus.cases import ARCHITECTURES
from tests.mutation.trials import outcomes

QUICK = "raw_mlp", "mobilenet"


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n in QUICK else pytest.mark.thorough) for n in ARCHITECTURES],
)
def test_no_mutant_survives(name):
    found = list(outcomes(ARCHITECTURES[name], count=4, seed=0))
    assert len(found) == 4
    assert [words for words, outcome in found if outcome == "SURVIVED"] == []
