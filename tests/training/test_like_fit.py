"""Random jobs end with the weights and the history that `fit` gives, in each form of the step.

`TFPARITY_JOBS=500 pytest -m slow tests/training/test_like_fit.py` runs more of them, and
`TFPARITY_JOBS=500:600` others.
"""

import os
from itertools import count
from unittest import mock

import numpy as np
import pytest

from tests.training.random_jobs import make_job
from tfparity import Trainer
from tfparity.training import forms, program

QUICK_JOBS = 3
SEEDS = [
    pytest.param(seed, marks=[pytest.mark.slow] * (seed >= QUICK_JOBS))
    for seed in range(*map(int, os.environ.get("TFPARITY_JOBS", "16").split(":")))
]


def in_turn(seed):
    """Each job begins with another of its candidates, however short it is."""

    calls = count()  # to save time, most jobs validate with the plain step

    def rotated(*arguments):
        found = forms.candidates(*arguments) if next(calls) == 0 or seed % 4 == 0 else []
        return found[seed % 2 :] + found[: seed % 2]

    return mock.patch.multiple(program, candidates=rotated, FEWEST_STEPS_WITHOUT_CLOCK=1)


def diverges(history):
    """Such a job magnifies the last bit of a weight, so that `fit` does not agree with itself."""
    losses = np.array([history[name] for name in ("loss", "own") if name in history])
    return not (losses[:, -1] <= 10 * losses[:, 0]).all()


@pytest.mark.filterwarnings("ignore:Your input ran out of data")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_job(seed, record_property):
    theirs, ours = make_job(seed), make_job(seed)
    expected = theirs.model.fit(**theirs.arguments)
    if diverges(expected.history):
        pytest.skip("the drawn job diverges under `fit` itself")
    trainer = Trainer(ours.model, repeatable=seed % 5 > 0)
    with in_turn(seed):
        history = trainer.fit(**ours.arguments)
    races = [each.race for each in trainer._steps["train"].programs.values()]
    record_property("forms", [race.name for race in races])
    assert not any(race.failures for race in races)

    assert (history.epoch, history.keys()) == (expected.epoch, expected.history.keys())
    for name, values in expected.history.items():
        np.testing.assert_allclose(history[name], values, rtol=1e-4, atol=1e-6, err_msg=name)
    state, expected_state = (
        [*j.model.variables, *j.model.optimizer.variables] for j in (ours, theirs)
    )
    for found, wanted in zip(state, expected_state, strict=True):
        np.testing.assert_allclose(
            found.numpy(), wanted.numpy(), rtol=1e-4, atol=1e-5, equal_nan=False, err_msg=found.path
        )
