"""Two training steps and one of inference, as in TensorFlow 1.15."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.compat.gradients import with_gradient
from tests.golden import layers as tf1
from tests.golden.optimizers import stacked
from tests.properties.bounds import EXACT, UPDATES, VALUES, Mismatch, assert_close
from tfparity import compat


def run(case, layer, compiled=lambda function: function, call=None):
    shape, _, dtype, _ = tf1.NORMS[case]
    call = call or layer
    call(tf.zeros(shape, dtype), training=False)
    for weight in layer.weights:
        weight.assign(tf1.norm_start(weight.name, weight.shape.as_list(), dtype))
    train = compiled(with_gradient(lambda x: call(x, training=True)))
    infer = compiled(with_gradient(lambda x: call(x, training=False)))
    return stacked(
        [
            step(tf.constant(batch)) | {weight.name: weight.numpy() for weight in layer.weights}
            for batch, step in zip(tf1.norm_batches(case), [train, train, infer], strict=True)
        ]
    )


def assert_as_recorded(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        bounds = VALUES if name in ("y", "gradient") else UPDATES
        assert_close({name: actual[name]}, {name: expected[name]}, bounds)


@pytest.mark.parametrize("case", tf1.NORMS)
def test_golden_steps(golden_layers, compiled, case):
    _, _, dtype, arguments = tf1.NORMS[case]
    layer = compat.BatchNormalization(**arguments, dtype=dtype)
    assert_as_recorded(run(case, layer, compiled), golden_layers[f"norm {case}"])


def test_channels_first(golden_layers, compiled):
    layer = compat.BatchNormalization(axis=1)

    def call(x, training):
        return tf.transpose(layer(tf.transpose(x, [0, 3, 1, 2]), training=training), [0, 2, 3, 1])

    assert_as_recorded(run("images", layer, compiled, call), golden_layers["norm images"])


@pytest.mark.parametrize("case", ["images", "tiny epsilon", "frozen"])
def test_stock_keras_differs(golden_layers, case):
    stock = keras.layers.BatchNormalization(**tf1.NORMS[case][3])
    with pytest.raises(Mismatch, match="elements differ"):
        assert_as_recorded(run(case, stock), golden_layers[f"norm {case}"])


def test_float32_images_go_through_the_fused_kernel():
    layer = compat.BatchNormalization()
    layer.build((None, 2, 2, 3))
    step = tf.function(lambda x: layer(x, training=True), autograph=False)
    graph = step.get_concrete_function(tf.TensorSpec([None, 2, 2, 3])).graph
    assert "FusedBatchNormV3" in {operation.type for operation in graph.get_operations()}


def test_half_precision_keeps_its_statistics_in_float32():
    x = tf1.normal((3, 2, 2, 4), 0, "float16") * 300  # squares overflow in float16
    half, full = compat.BatchNormalization(dtype="mixed_float16"), compat.BatchNormalization()
    y, expected = half(x, training=True), full(x, training=True)
    assert_close({"y": y}, {"y": tf.cast(expected, tf.float16)}, {"float16": EXACT["float32"]})
    assert_close({"v": half.moving_variance.numpy()}, {"v": full.moving_variance.numpy()}, EXACT)


def test_masked_steps_stay_out_of_the_statistics():
    layer = compat.BatchNormalization(momentum=0.0)
    layer(
        tf.constant([[[1.0], [3.0], [100.0]]]),
        training=True,
        mask=tf.constant([[True, True, False]]),
    )
    np.testing.assert_allclose(layer.moving_mean.numpy(), [2], rtol=1e-6)
