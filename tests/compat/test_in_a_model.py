"""The objects work together in `fit` and in a tape loop, and are saved with their state."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.compat.everything import OPTIMIZERS, batch, build, state
from tests.properties.bounds import EXACT, UPDATES, assert_close
from tfparity import compat

every_optimizer = pytest.mark.parametrize("kind", OPTIMIZERS)


def tape_loop(model, seeds):
    for seed in seeds:
        inputs, labels, weights = batch(seed)
        with tf.GradientTape() as tape:
            loss = model.loss(labels, model(inputs, training=True), weights)
        gradients = tape.gradient(loss, model.trainable_variables)
        model.optimizer.apply(gradients, model.trainable_variables)
    return model


@pytest.mark.parametrize(
    ("kind", "jit_compile"),
    [(kind, False) for kind in OPTIMIZERS] + [("Adam", True), ("Momentum", True)],
)
def test_fit_equals_a_tape_loop(device, kind, jit_compile):
    model = build(kind)
    model.jit_compile = jit_compile
    inputs, labels, weights = map(np.concatenate, zip(batch(0), batch(1), strict=True))
    model.fit(inputs, labels, 6, sample_weight=weights, shuffle=False, verbose=0)
    assert model.jit_compile == jit_compile
    assert_close(state(model), state(tape_loop(build(kind), [0, 1])), UPDATES)


@every_optimizer
def test_a_keras_file_goes_on_where_it_stopped(tmp_path, kind):
    model = tape_loop(build(kind), [0, 1])
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert_close(state(tape_loop(loaded, [2])), state(tape_loop(model, [2])), EXACT)


def test_a_weights_file_goes_on_where_it_stopped(tmp_path):
    model, loaded = tape_loop(build("Adam"), [0, 1]), build("Adam")
    model.save_weights(tmp_path / "model.weights.h5")
    loaded.load_weights(tmp_path / "model.weights.h5")
    assert_close(state(loaded), state(model), EXACT)


def test_a_tensorflow_checkpoint_goes_on_where_it_stopped(tmp_path):
    model, loaded = tape_loop(build("Adam"), [0, 1]), build("Adam")
    path = tf.train.Checkpoint(model=model).write(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(model=loaded).read(path).assert_consumed()
    assert_close(state(loaded), state(model), EXACT)


def test_weights_saved_with_stock_layers_load(tmp_path):
    def model(layers):
        return keras.Sequential(
            [keras.Input([3]), layers.BatchNormalization(), layers.Dropout(0.5)]
        )

    stock, ours = model(keras.layers), model(compat)
    stock(np.arange(6.0).reshape(2, 3), training=True)
    stock.save_weights(tmp_path / "stock.weights.h5")
    ours.load_weights(tmp_path / "stock.weights.h5")
    np.testing.assert_array_equal(ours.get_weights(), stock.get_weights())


def test_batch_norm_remembers_whether_it_is_fused():
    config = compat.BatchNormalization(fused=False).get_config()
    assert compat.BatchNormalization.from_config(config).fused is False
