"""What the trainer does for a GPU, run on the CPU's kernels with a GPU listed."""

import os

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tests.devices import pretended_gpu
from tests.training.plain import (
    assert_same_weights,
    first_program,
    images,
    mostly_slow,
    seeded,
    stack,
)
from tfparity import InputError, Trainer, compat

X, Y = np.random.default_rng(0).integers(0, 256, (32, 5, 5, 1), np.uint8), images(rows=32)[1]


def on_bytes():
    return stack(layers.Rescaling(1 / 255), layers.Conv2D(2, 3), shape=(5, 5, 1))


@pytest.mark.parametrize("jit_compile", mostly_slow([True, False], True))
def test_packed_bytes_train_as_in_fit(jit_compile):
    expected = seeded(on_bytes)
    expected.fit(X, Y, 8, shuffle=False, verbose=0)
    with pretended_gpu():
        model = seeded(on_bytes)
        assert model.jit_compile
        model.jit_compile = jit_compile
        trainer = Trainer(model, repeatable=True)
        trainer.train((X, Y), np.arange(32), 8)
    race = first_program(trainer).race
    assert (race.name, race.best._bundles.gpu) == ("compiled", True)
    assert_same_weights(model, expected)


def test_the_plain_step_does_not_count_on_its_kernel_to_refuse_a_label():
    """The CPU's kernel would raise an error of its own. A GPU's gives NaN."""
    with pretended_gpu():
        model = stack(shape=(5, 5, 1))
        model.jit_compile = False
        with pytest.raises(InputError, match="labels run from"):
            Trainer(model).fit(X, Y + 1, 8)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


def test_batch_norm_of_one_value_keeps_the_nan_of_cudnn_out(monkeypatch):
    on_the_cpu = tf.compat.v1.nn.fused_batch_norm

    def as_cudnn(*arguments, **options):
        y, mean, variance = on_the_cpu(*arguments, **options)
        return y, mean, variance * np.nan

    monkeypatch.setattr(tf.compat.v1.nn, "fused_batch_norm", as_cudnn)
    norm = compat.BatchNormalization(momentum=0.5)
    norm(keras.ops.ones((1, 1, 1, 2)), training=True)
    assert norm.moving_variance.numpy().tolist() == [0.5, 0.5]


def test_a_test_without_the_device_fixture_sees_no_gpu():
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "-1"
