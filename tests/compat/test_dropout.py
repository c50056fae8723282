"""The masks are those of TensorFlow 1.15's `stateless_uniform`, in every mode."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from tfparity.compat_v1.layers import dropout as tf1_dropout

from tests.golden import layers as tf1
from tests.properties.bounds import EXACT, VALUES, assert_close
from tfparity import compat
from tfparity.compat.dropout import keep_mask


def test_golden_masks(golden_layers, compiled, dtype):
    layer, x = compat.Dropout(0.3, seed=0), tf1.normal(tf1.DROPOUT_SHAPE, 0, dtype)
    call = compiled(lambda x: layer(x, training=True))
    for seed, noise in zip(tf1.DROPOUT_SEEDS, golden_layers["dropout"]["noise"], strict=True):
        layer.seed_generator.state.assign(seed)
        assert_close({"y": call(tf.constant(x))}, {"y": x * (noise >= 0.3) / 0.7}, VALUES)


@pytest.mark.parametrize("shape", [(1,), (7, 3), (2, 3, 43), (0, 4)])
def test_sizes_that_do_not_fill_the_generators_blocks(compiled, shape):
    seed = tf.constant([5, 9], tf.int64)
    mask = compiled(lambda seed: keep_mask(shape, 0.5, seed))(seed)
    np.testing.assert_array_equal(
        mask, tf.random.stateless_uniform(shape, seed) >= 0.5, strict=True
    )


@given(
    rate=st.floats(0, 1),
    seed=st.integers(0, 2**32 - 1),
    noise_shape=st.sampled_from([None, (None, 1, None), (3, 4, 1), (5,)]),
)
def test_it_equals_stock_keras_outside_xla(device, rate, seed, noise_shape):
    x = tf1.normal((3, 4, 5), 0)
    ours, stock = (kind(rate, noise_shape, seed) for kind in (compat.Dropout, keras.layers.Dropout))
    for training in (True, False, True):
        assert_close({"y": ours(x, training=training)}, {"y": stock(x, training=training)}, EXACT)


@pytest.mark.parametrize("seed", [0, 2**31 - 2, 2**32 - 1])
def test_it_equals_the_tf1_twin_for_any_seed(seed):
    x = tf1.normal((4, 9), 0)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        y = tf1_dropout(tf.constant(x), tf.constant(0.8), seed)
        session.run(tf.compat.v1.global_variables_initializer())
        expected = session.run(y)
    assert_close({"y": compat.Dropout(0.2, seed=seed)(x, training=True)}, {"y": expected}, VALUES)


def test_the_step_is_no_weight():
    assert compat.Dropout(0.5).weights == []
