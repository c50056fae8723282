"""Each side agrees with NumPy, and its gradients with finite differences."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.properties import oracle
from tests.properties.bounds import DIFFERENCES, UPDATES, VALUES, assert_close
from tests.properties.strategies import cases, plain_layout
from tests.properties.twins import SAFE_MARGIN, Case, twins_for

pytestmark = pytest.mark.parametrize("dtype", ["float64"], indirect=True)

STEP = 1e-7


@settings(max_examples=settings().max_examples // 2)
@given(data=st.data(), training=st.booleans())
def test_logits_and_loss(pair, device, layouts, data, training):
    twins = twins_for(pair, data.draw(st.sampled_from(layouts)), device)
    state, [(inputs, labels)] = twins.draw(data.draw(cases(pair)))
    forward = twins.oracle(state, inputs, training)
    for side in (twins.tf1, twins.tf2):
        side.restore(state)
        outputs, _ = side.observe((inputs, labels), training)
        assert_close(outputs, {"logits": forward.logits, "loss": forward.loss(labels)}, VALUES)


@pytest.mark.parametrize("training", [True, False], ids=["training", "inference"])
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_every_gradient_along_a_random_direction(pair, device, layouts, training, data):
    twins = twins_for(pair, data.draw(st.sampled_from(layouts)), device)
    case = data.draw(cases(pair, textures=["smooth"]).filter(lambda case: case.biased))
    state, [(inputs, labels)] = twins.draw(case)
    assume(twins.oracle(state, inputs, training).margin > SAFE_MARGIN)  # no step across a kink
    point = state | (inputs if pair.table else {"images": inputs})

    def loss(name, step):
        moved = point | {name: point[name] + step}
        weights = {name: moved[name] for name in state}
        fed = {name: moved[name] for name in inputs} if pair.table else moved["images"]
        return twins.oracle(weights, fed, training).loss(labels)

    random = np.random.RandomState(case.seed)
    directions = {name: random.randn(*point[name].shape) for name in twins.tf1.gradients}
    if pair.sequential:
        directions["images"] *= inputs != 0  # ink in the padding would lengthen the sequence
    directions = {name: each / (np.linalg.norm(each) or 1) for name, each in directions.items()}
    slopes = {
        name: (loss(name, STEP * direction) - loss(name, -STEP * direction)) / (2 * STEP)
        for name, direction in directions.items()
    }
    for side in (twins.tf1, twins.tf2):
        side.restore(state)
        _, gradients = side.observe((inputs, labels), training)
        along = {name: np.sum(gradients[name] * each) for name, each in directions.items()}
        assert_close(along, slopes, DIFFERENCES)


def test_the_first_update(pair, dtype, device):
    twins = twins_for(pair, plain_layout(pair), device)
    state, [batch] = twins.draw(Case(rows=(3,)))
    statistics = twins.oracle(state, batch[0], training=True).statistics
    for side in (twins.tf1, twins.tf2):
        side.restore(state)
        _, gradients = side.observe(batch, training=True)
        side.train([batch])
        expected = oracle.first_step(pair.name, state, gradients) | statistics
        assert_close(side.state(), expected | {"global_step": np.int64(1)}, UPDATES)
