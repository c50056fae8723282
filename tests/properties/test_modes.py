"""Session = eager = traced = XLA = `fit` = the compiled trainer."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from tfparity.compat_v1 import loop as tf1_loop
from tfparity.reference import loop

import tfparity
from tests.properties.bounds import VALUES, assert_close
from tests.properties.strategies import plain_layout
from tests.properties.twins import assert_same_scores, tensors, twins_for

BATCH = 3


def joined(batches):
    return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *batches)


def traced(model):
    step = tf.function(model.train_step)

    def train(batches):
        inputs, labels = joined(batches)
        data = loop.batches(inputs, labels, np.arange(len(labels)), BATCH)
        return loop.run_epoch(model, step, data)

    return train


def xla(model):
    step = tf.function(model.train_step, jit_compile=True)

    def train(batches):
        batches = [tensors(batch) for batch in batches]
        if not isinstance(batches[0][0], dict):
            return loop.run_epoch(model, step, batches)
        # XLA has no strings, so a table is encoded beforehand.
        encoded = [(model.encode(columns), labels) for columns, labels in batches]
        with mock.patch.object(model.encode, "call", lambda features: features):
            return loop.run_epoch(model, step, encoded)

    return train


def fit(model, run_eagerly=False):
    model.train_function = None  # or `fit` would reuse that of another mode

    def train(batches):
        model.run_eagerly = run_eagerly
        try:
            history = model.fit(*tensors(joined(batches)), BATCH, shuffle=False, verbose=0).history
        finally:
            model.run_eagerly = False
        return {name: values[0] for name, values in history.items()}

    return train


def fit_eagerly(model):
    return fit(model, run_eagerly=True)


def trainer(model, repeatable=False):
    compiled = tfparity.Trainer(model, repeatable=repeatable)

    def train(batches):
        inputs, labels = joined(batches)
        return compiled.train((inputs, labels), np.arange(len(labels)), BATCH)

    return train


def repeatable_trainer(model):
    """As `tfparity train` runs it: in its fastest form, which a short job would not repay."""
    return trainer(model, repeatable=True)


# Each case traces a step of its own, so the quick suite takes each mode in one precision.
@pytest.mark.parametrize(
    ("mode", "dtype"),
    [
        (traced, "float64"),
        (xla, "float32"),
        (fit, "float32"),
        (fit_eagerly, "float64"),
        (trainer, "float64"),
        pytest.param(traced, "float32", marks=pytest.mark.slow),
        pytest.param(xla, "float64", marks=pytest.mark.slow),
        pytest.param(fit, "float64", marks=pytest.mark.slow),
        pytest.param(fit_eagerly, "float32", marks=pytest.mark.slow),
        pytest.param(repeatable_trainer, "float32", marks=pytest.mark.slow),
    ],
    indirect=["dtype"],
)
def test_training(pair, dtype, device, mode):
    twins = twins_for(pair, plain_layout(pair), device)
    train = mode(twins.tf2.model)
    for texture in ("smooth", "ties"):
        state, batches = twins.first_decided(rows=(BATCH,) * 3, texture=texture)
        twins.assert_same_training(state, batches, train)


def test_evaluate_and_predict_with_a_short_last_batch(pair, device):
    twins = twins_for(pair, plain_layout(pair), device)
    state, batches = twins.first_decided(rows=(BATCH, 1))
    twins.tf1.restore(state)
    twins.tf2.restore(state)
    session, classifier, model = twins.tf1.session, twins.tf1.model, twins.tf2.model
    inputs, labels = joined(batches)

    scores = model.evaluate(*tensors((inputs, labels)), BATCH, verbose=0, return_dict=True)
    assert_same_scores(scores, tf1_loop.run_epoch(session, classifier, batches, training=False))
    assert_close(
        {"probabilities": model.predict(tensors(inputs), verbose=0)},
        {"probabilities": tf1_loop.predict(session, classifier, inputs)},
        VALUES,
    )
