"""Outputs, variables and gradients have the same shapes, when traced and when run."""

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.properties import oracle
from tests.properties.strategies import cases, few_layouts, plain_layout, smallest_layout
from tests.properties.twins import twins_for


@pytest.fixture
def layouts(pair):
    """Drawn before the test, since hypothesis refuses a draw inside another."""
    return [smallest_layout(pair), *few_layouts(pair)]


@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_shapes_at_run_time(pair, layouts, device, data):
    for layout in layouts:
        assert_shapes(twins_for(pair, layout, device), data.draw(cases(pair)))


def assert_shapes(twins, case):
    pair = twins.pair
    twins.assert_same_variables()

    _, [(inputs, labels)] = twins.draw(case)
    classes = twins.arguments["classes"]
    logits = (len(labels), 1 if pair.table and classes == 2 else classes)
    sources = twins.tf1.fresh | (inputs if pair.table else {"images": inputs})
    for side in (twins.tf1, twins.tf2):
        outputs, gradients = side.observe((inputs, labels), training=True)
        assert (outputs["logits"].shape, outputs["loss"].shape) == (logits, ())
        assert {name: gradient.shape for name, gradient in gradients.items()} == {
            name: sources[name].shape for name in twins.tf1.gradients
        }


def test_static_shapes_leave_only_the_batch_open(pair, device):
    twins = twins_for(pair, plain_layout(pair), device)
    classifier, model = twins.tf1.model, twins.tf2.model
    specs = tf.nest.map_structure(
        lambda placeholder: tf.TensorSpec(placeholder.shape, placeholder.dtype),
        (classifier.inputs, classifier.labels),
    )

    @tf.function(autograph=False)
    def step(inputs, labels):
        with tf.GradientTape() as tape:
            logits = model(inputs, training=True)
            loss = model.compute_loss(inputs, labels, logits)
        return logits, loss, tape.gradient(loss, model.trainable_weights)

    logits, loss, gradients = step.get_concrete_function(*specs).structured_outputs
    assert logits.shape.as_list() == classifier.logits.shape.as_list()
    assert logits.shape[0] is None
    assert logits.shape[1:].is_fully_defined()
    assert loss.shape == classifier.loss.shape == []
    for weight, gradient in zip(model.trainable_weights, gradients, strict=True):
        old = twins.tf1.gradients[weight.path.partition("/")[2]]
        assert old.shape == weight.shape
        # For `Dense` on a sequence, TensorFlow does not infer the gradient's first size.
        assert gradient.shape.is_compatible_with(old.shape)
        assert gradient.shape.is_fully_defined() or pair.sequential


def test_layers_are_as_wide_as_described(pair, device):
    model = twins_for(pair, plain_layout(pair), device).tf2.model
    widths = [weight.shape[-1] for weight in model.weights if weight.name == "kernel"]
    assert widths[:-1] == oracle.WIDTHS[pair.name]
