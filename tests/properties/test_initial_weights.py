"""The two APIs draw different numbers from a seed, but from the same distribution."""

import numpy as np
import pytest

from tests.properties import oracle
from tests.properties.bounds import EXACT, assert_close
from tests.properties.initial_weights import assert_drawn_as_described
from tests.properties.strategies import plain_layout
from tests.properties.twins import SEED, twins_for
from tfparity.pairs.keras_state import KerasState
from tfparity.pairs.session_side import SessionSide

SIDES = {"tf1": SessionSide, "tf2": KerasState}


@pytest.mark.parametrize("api", ["tf1", "tf2"])
def test_distribution(pair, layouts, device, api):
    for layout in layouts:
        assert_drawn_as_described(pair.name, getattr(twins_for(pair, layout, device), api).fresh)


@pytest.mark.parametrize("api", ["tf1", "tf2"])
def test_the_seed_decides_the_draw(pair, device, api):
    first = getattr(twins_for(pair, plain_layout(pair), device), api).fresh
    models = (getattr(pair, api)(**plain_layout(pair), seed=seed) for seed in (SEED, SEED + 1))
    again, other = (SIDES[api](model).state() for model in models)
    assert_close({name: again[name] for name in first}, first, EXACT)
    for name, value in first.items():
        low, high = oracle.initial_range(pair.name, name, value.shape)
        assert np.array_equal(other[name], value) == (low == high), name
