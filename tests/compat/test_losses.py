"""`WeightedLoss` reduces as `tf.losses` does in TensorFlow 1.15."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.compat.gradients import with_gradient
from tests.golden import layers as tf1
from tests.properties.bounds import VALUES, assert_close
from tfparity import compat

TARGETS, OUTPUTS = tf1.normal((4, 3), 1), tf1.normal((4, 3), 2)


@pytest.mark.parametrize("case", tf1.WEIGHTS)
def test_golden_losses_and_gradients(golden_layers, compiled, case):
    entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    losses = [("squares", tf.math.squared_difference, TARGETS)]
    if f"entropy, {case}" in golden_layers:  # one weight per row, so Keras's own losses fit
        losses += [("squares", "mse", TARGETS), ("entropy", entropy, TARGETS.argmax(1))]
    weights = np.float32(tf1.WEIGHTS[case])
    for kind, unreduced, labels in losses:
        loss = compat.WeightedLoss(unreduced)
        run = compiled(with_gradient(lambda y, loss=loss, labels=labels: loss(labels, y, weights)))
        assert_close(run(tf.constant(OUTPUTS)), golden_layers[f"{kind}, {case}"], VALUES)


def test_flat_labels_do_not_broadcast_against_one_output():
    labels, outputs = np.array([1.0, 2, 3, 4]), np.zeros((4, 1))
    for unreduced in ("mse", keras.losses.MeanSquaredError()):
        assert compat.WeightedLoss(unreduced)(labels, outputs, [2, 0.5, 0, 0]) == 2.0


def test_evaluate_hands_over_the_weights():
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(loss=compat.WeightedLoss("mse"))
    labels, weights = np.array([1.0, 2, 3, 4]), np.array([2, 0.5, 0, 0])
    assert model.evaluate(np.ones((4, 1)), labels, sample_weight=weights, verbose=0) == 2.0


def test_masked_steps_are_not_counted():
    outputs = keras.layers.Masking(9.0)(tf.constant([[[1.0], [3.0], [9.0]]]))
    assert compat.WeightedLoss("mse")(tf.zeros([1, 3, 1]), outputs) == 5.0


def test_ignored_labels_are_not_counted():
    entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1)
    loss = compat.WeightedLoss(entropy)(tf.constant([0, -1, -1]), tf.zeros([3, 2]))
    assert float(loss) == pytest.approx(np.log(2))


def test_weights_for_an_axis_that_the_loss_has_averaged_are_refused():
    with pytest.raises(ValueError, match="keeps the last axis"):
        compat.WeightedLoss("mse")(TARGETS, OUTPUTS, np.ones((4, 3)))
