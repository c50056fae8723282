"""The two APIs draw different numbers from a seed, but from the same distribution."""

import numpy as np
import pytest

from tests.properties import oracle
from tests.properties.bounds import EXACT, assert_close
from tests.properties.initial_weights import assert_drawn_as_described
from tests.properties.strategies import plain_layout
from tests.properties.twins import SEED, twins_for
from tfparity.pairs.side import open_side


@pytest.mark.parametrize("api", ["tf1", "tf2"])
def test_distribution(pair, layouts, device, api):
    for layout in layouts:
        assert_drawn_as_described(pair.name, getattr(twins_for(pair, layout, device), api).fresh)


@pytest.mark.parametrize("api", ["tf1", "tf2"])
def test_the_seed_decides_the_draw(pair, device, api):
    first = getattr(twins_for(pair, plain_layout(pair), device), api).fresh
    again, other = (open_side(pair, api, plain_layout(pair), s).state() for s in (SEED, SEED + 1))
    assert_close({name: again[name] for name in first}, first, EXACT)
    for name, value in first.items():
        low, high = oracle.initial_range(pair.name, name, value.shape)
        assert np.array_equal(other[name], value) == (low == high), name
