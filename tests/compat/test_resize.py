"""Resizing reads the pixels that TensorFlow 1.15 reads."""

import keras
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.compat.gradients import with_gradient
from tests.golden import layers as tf1
from tests.properties.bounds import VALUES, Mismatch, assert_close
from tfparity import compat

KERNELS = {"bilinear": tf.raw_ops.ResizeBilinear, "nearest": tf.raw_ops.ResizeNearestNeighbor}
IMAGES = tf1.normal((2, 4, 6, 1), 0)


def test_golden_images_and_gradients(golden_layers, compiled):
    layers = {case: compat.Resizing(*arguments) for case, arguments in tf1.RESIZES.items()}
    run = compiled(lambda x: {case: with_gradient(layer)(x) for case, layer in layers.items()})
    for case, actual in run(tf.constant(IMAGES)).items():
        assert_close(actual, golden_layers[f"resize {case}"], VALUES)


@settings(max_examples=5 * settings().max_examples)
@given(
    sizes=st.tuples(*[st.integers(1, 100)] * 4),
    method=st.sampled_from(list(KERNELS)),
    align=st.booleans(),
)
def test_drawn_sizes(device, sizes, method, align):
    images = tf1.normal((1, *sizes[:2], 2), 0)
    expected = KERNELS[method](images=images, size=sizes[2:], align_corners=align)
    assert_close({"y": compat.Resizing(*sizes[2:], method, align)(images)}, {"y": expected}, VALUES)


@pytest.mark.parametrize("method", KERNELS)
def test_stock_keras_differs(golden_layers, method):
    expected = golden_layers[f"resize {method} to (7, 11), align_corners=False"]["y"]
    with pytest.raises(Mismatch, match="elements differ"):
        assert_close({"y": keras.layers.Resizing(7, 11, method)(IMAGES)}, {"y": expected}, VALUES)


def test_the_input_may_have_any_size_and_be_bytes():
    layer = compat.Resizing(1, 4)
    call = tf.function(layer, input_signature=[tf.TensorSpec([None, None, None, 1], tf.uint8)])
    assert call.get_concrete_function().output_shapes.as_list() == [None, 1, 4, 1]
    assert call([[[[255], [0]]]]).numpy().ravel().tolist() == [255, 127.5, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "reason"), [((2, 2, "bicubic"), "bilinear or nearest"), ((0, 2), "positive")]
)
def test_impossible_settings_are_refused(arguments, reason):
    with pytest.raises(ValueError, match=reason):
        compat.Resizing(*arguments)
