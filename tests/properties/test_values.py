"""From the same weights come the same logits, loss and gradients, the input's included.

In training mode that takes in batch statistics, and dropout under one mask.
"""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.properties.draws import TEXTURES
from tests.properties.strategies import cases, plain_layout
from tests.properties.twins import twins_for


@given(data=st.data(), training=st.booleans(), step=st.integers(0, 10**6))
def test_drawn_values(pair, dtype, device, layouts, data, training, step):
    twins = twins_for(pair, data.draw(st.sampled_from(layouts)), device)
    state, batches = twins.draw(data.draw(cases(pair)))
    state["global_step"] += step  # it picks the dropout mask
    assume(twins.is_decided(state, batches, training))
    twins.assert_same_values(state, batches[0], training)


@pytest.mark.parametrize("training", [True, False], ids=["training", "inference"])
def test_one_row_and_several_of_every_texture(pair, dtype, device, training):
    twins = twins_for(pair, plain_layout(pair), device)
    for texture in TEXTURES:
        for rows in (1, 3):
            state, batches = twins.first_decided(
                training, rows=(rows,), texture=texture, biased=False
            )
            twins.assert_same_values(state, batches[0], training)
