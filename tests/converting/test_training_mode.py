"""Graphs that were saved with a constant `training=True` keep their moving statistics."""

import keras
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from keras import layers

from tests.checking.graphs import compiled, data, dense, descend, entropy, first_finding, network
from tests.corpus.cases import SAVED
from tfparity import check, compat, convert


def port():
    def fused():
        return compat.BatchNormalization(momentum=0.9, scale=False)

    return keras.Sequential(
        [
            keras.Input([6, 6, 2]),
            layers.Conv2D(4, 3, padding="same", use_bias=False),
            fused(),
            layers.ReLU(),
            layers.Conv2D(3, 1, activation="relu"),
            fused(),
            layers.Flatten(),
            layers.Dense(8, use_bias=False),
            layers.BatchNormalization(momentum=0.9),
            layers.Activation("tanh"),
            layers.Dropout(0.25),
            layers.Dense(3),
        ]
    )


@pytest.mark.parametrize("ema", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("trains", [False, True])
def test_the_written_file_predicts_as_tensorflow_1_15_did(ema, trains, tmp_path, device):
    model = compiled(port(), keras.optimizers.SGD(0.05)) if trains else port()
    report = convert(SAVED / "training_mode", model, tmp_path / "new.keras", ema=ema)
    assert report.equivalent, str(report)
    assert "training" in report.checked["forward"]
    assert any("the moving statistics and no dropout" in guess for guess in report.guesses)
    assert len(report.left_out) == len(model.weights), "each weight, or else its average"
    record = np.load(SAVED / "training_mode.npz")
    predicted = keras.saving.load_model(report.written)(record["images"])
    np.testing.assert_allclose(predicted, record["averaged" if ema else "plain"], atol=2e-5)


@keras.saving.register_keras_serializable("tests")
class BatchOnly(layers.BatchNormalization):
    def call(self, x, training=None):
        return super().call(x, training=True)


def trained(session, *, updates):
    """With statistics of names of its own, which only the updates give away."""
    x = dense(data(4), 6)
    batch = tf.nn.moments(x, [0])
    kept = [tf.Variable(start([6]), False, name="pop") for start in (tf.zeros, tf.ones)]
    writes = [v.assign_sub(0.01 * (v - new)) for v, new in zip(kept, batch, strict=True)]
    offset = tf.Variable(tf.zeros([6]))
    loss = entropy(dense(tf.nn.batch_normalization(x, *batch, offset, None, 1e-3), 3))
    with tf.control_dependencies(writes if updates else []):
        step = descend(loss)
    session.run(tf.global_variables_initializer())
    session.run(step, {"x:0": np.arange(12).reshape(3, 4), "y:0": [0, 1, 1]})
    return session.run(kept)


def test_statistics_that_no_mode_reads_are_carried_all_the_same(tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        saved = trained(session, updates=True)
        report = convert(
            session,
            lambda: network(BatchOnly(scale=False), activation=None),
            tmp_path / "new.keras",
        )
    assert report.equivalent, str(report)
    assert any("with the batch's statistics" in guess for guess in report.guesses)
    norm = keras.saving.load_model(report.written).layers[1]
    np.testing.assert_array_equal([norm.moving_mean.numpy(), norm.moving_variance.numpy()], saved)


def test_statistics_that_training_never_updated_are_worthless():
    with tf.Graph().as_default(), tf.Session() as session:
        trained(session, updates=False)
        right, wrong = (
            check(session, lambda norm=norm: network(norm(scale=False), activation=None))
            for norm in (BatchOnly, layers.BatchNormalization)
        )
    assert right.equivalent, str(right)
    assert any("never updated" in guess for guess in wrong.guesses)
    assert "training=True" in first_finding(wrong).fix
