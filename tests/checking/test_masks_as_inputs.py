"""An input of truths may be a flag, a mask of any pattern, or a way to give lengths."""

import keras
import pytest
import tensorflow.compat.v1 as tf
from keras import layers, ops

from tests.checking.graphs import checked, data, dense, first_finding


def check(old, new, shape, mask_shape):
    def graph():
        dense(old(data(*shape), data(*mask_shape, name="on", dtype=tf.bool)), 3)

    inputs = [keras.Input(shape, name="x"), keras.Input(mask_shape, dtype="bool", name="on")]
    return checked(graph, keras.Model(inputs, layers.Dense(3)(new(*inputs))))


def floats(x):
    return ops.cast(x, "float32")


def masked(x, on):
    return x * floats(on)


def up_to_the_count(x, on):
    count = ops.sum(ops.cast(on, "int32"), 1, keepdims=True)
    return x * floats(ops.less(ops.arange(6), count))


def masked_sum(x, on):
    return ops.sum(masked(x, on), 2)


@pytest.mark.parametrize(
    ("old", "shape", "mask_shape", "wrong"),
    [
        (masked, (6,), (1,), lambda x, on: x + 0 * floats(on)),
        (masked_sum, (2, 7), (1, 7), lambda x, on: ops.sum(x + 0 * floats(on), 2)),
    ],
    ids=["a flag for each row", "a mask along a later axis"],
)
def test_it_is_also_false(old, shape, mask_shape, wrong):
    assert (report := check(old, old, shape, mask_shape)).equivalent, str(report)
    assert check(old, wrong, shape, mask_shape).status == 1


def test_a_mask_has_holes_unless_tf1_only_counts_it():
    assert "among true ones" in first_finding(check(masked, up_to_the_count, (6,), (6,))).cause
    assert (report := check(up_to_the_count, masked, (6,), (6,))).equivalent, str(report)
