"""The plain eager loop that the trainer must equal."""

from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from tfparity.reference.loop import batches, run_epoch

from tfparity import Trainer
from tfparity.training import forms, program

ROWS, BATCH = 43, 16  # two whole batches and a short one


def mostly_slow(cases, *quick):
    """All but the `quick` cases run only with `-m slow`."""
    return [pytest.param(case, marks=[pytest.mark.slow] * (case not in quick)) for case in cases]


def images(side=12, channels=2, rows=ROWS):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, side, side, channels)).astype("float32")
    return x, random.integers(0, 3, rows)


def compiled(model, optimizer=None):
    """SGD by default: its step is the gradient, so a wrong one shows, and rounding stays small."""
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer or keras.optimizers.SGD(0.1), loss, metrics=["accuracy"])
    return model


def stack(*middle, optimizer=None, shape=(12, 12, 2)):
    ends = [keras.layers.Flatten(), keras.layers.Dense(3)]
    return compiled(keras.Sequential([keras.Input(shape), *middle, *ends]), optimizer)


def seeded(build):
    keras.utils.set_random_seed(0)
    return build()


def assert_same_weights(model, expected):
    for ours, theirs in zip(model.weights, expected.weights, strict=True):
        np.testing.assert_allclose(
            ours.numpy(), theirs.numpy(), rtol=1e-5, atol=2e-6, equal_nan=False, err_msg=ours.path
        )


def only(*names):
    """The trainer has no other candidates than these."""

    def named(*arguments):
        return [each for each in forms.candidates(*arguments) if not names or each.name in names]

    return mock.patch.object(program, "candidates", named)


def first_program(trainer, kind="train"):
    return next(iter(trainer._steps[kind].programs.values()))


def op_types(program):
    step = program.race.best.form.step
    return [op.type for op in [*step.ops, *step.inner_ops]]


def assert_trains_like_plain_loop(build, x, y, *weights, form=None):
    """Returns the program that ran the whole batches. It must have taken any given `form`."""
    order = np.random.default_rng(1).permutation(len(y))
    plain, model = seeded(build), seeded(build)
    before = [weight.numpy() for weight in model.trainable_weights]

    def step(batch):
        plain.train_step((batch[0], *batch[1]))

    expected = run_epoch(plain, step, batches(x, (y, *weights), order, BATCH))
    trainer = Trainer(model, repeatable=True)
    with only(form) if form and form != "plain" else only():
        logs = trainer.train((x, y, *weights), order, BATCH)
    assert not first_program(trainer).race.failures
    assert form in (None, first_program(trainer).race.name)

    assert_same_weights(model, plain)
    assert any((a != b.numpy()).any() for a, b in zip(before, model.trainable_weights, strict=True))
    assert int(model.optimizer.iterations) == -(-len(y) // BATCH)
    np.testing.assert_allclose([logs[name] for name in expected], list(expected.values()), 1e-5)

    scores = trainer.evaluate((x, y, *weights), BATCH)
    plain.reset_metrics()
    expected = plain.test_step(tf.nest.map_structure(tf.constant, (x, y, *weights)))
    np.testing.assert_allclose(scores["accuracy"], expected["accuracy"], rtol=1e-5)
    return first_program(trainer)
