"""When candidates are tried, and which is kept. The clock is a pretended one."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from tests.training.plain import assert_same_weights, first_program, images, seeded, stack
from tfparity import Trainer
from tfparity._internals import functions
from tfparity.data.examples import scaled
from tfparity.data.loading import comparison_data
from tfparity.pairs.catalogue import PAIRS
from tfparity.training import forms, race
from tfparity.training.epochs import feed_of
from tfparity.training.forms import Candidate
from tfparity.training.graphs.traced import Traced
from tfparity.training.steps import Steps


@pytest.fixture
def winner(monkeypatch):
    """Of a job in which each runner is its seconds per step, and the plain one takes 0.01."""
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(race, "time", clock)
    step = Traced(list, [tf.TensorSpec([])])
    step.seconds = 0.0

    def run(job_steps, seconds, *, by_clock=True):
        tried = []

        def candidate(name):
            return Candidate(name, 0.3, lambda: tried.append(name) or seconds[name])

        def several(runner, steps):
            clock.now += runner * steps
            return steps

        chooser = race.Race(
            step, 0.01, lambda: [*map(candidate, seconds)], float, by_clock=by_clock
        )
        chooser.saw(5)
        chooser.saw(0.01)
        while chooser.is_due(job_steps, 0, 256):
            chooser.try_next(list, lambda _: [], several)
        return chooser.name, tried

    return run


def test_a_longer_job_tries_more_and_keeps_the_fastest(winner):
    seconds = {"absent": None, "good": 0.008, "slow": 0.02, "best": 0.005, "same": 0.005}
    assert winner(20, seconds) == ("plain", [])
    assert winner(100, seconds) == ("good", ["absent", "good"])
    assert winner(10**5, seconds) == ("best", list(seconds))
    assert winner(10**5, {"slow": 0.02}) == ("plain", ["slow"])


def test_without_a_clock_the_first_that_matches_is_kept(winner):
    seconds = {"slow": 0.02, "best": 0.005}
    assert winner(255, seconds, by_clock=False) == ("plain", [])
    assert winner(256, seconds, by_clock=False) == ("slow", ["slow"])


def test_under_op_determinism_no_clock_is_asked(monkeypatch):
    monkeypatch.setattr(functions, "is_op_determinism_enabled", lambda: True)
    monkeypatch.setattr(race.Race, "_wins", None)
    trainer = Trainer(stack())
    trainer.fit(*images(rows=32), batch_size=2, epochs=16)
    assert first_program(trainer).race.name == "compiled"


def test_the_trials_of_a_real_race_leave_no_trace(monkeypatch):
    x, y = images(rows=64)
    plain, raced = seeded(stack), seeded(stack)
    plain.fit(x, y, batch_size=4, shuffle=False, verbose=0)
    for name, value in {"SECONDS_TO_START": -1e3, "ROUND_SECONDS": 1e-3}.items():
        monkeypatch.setattr(race, name, value)
    trainer = Trainer(raced)
    trainer.train((x, y), np.arange(64), 4)
    assert first_program(trainer).race.is_over
    assert int(raced.optimizer.iterations) == 16
    assert_same_weights(raced, plain)


@pytest.mark.parametrize("name", ["mlp_dropout", "attention"])
def test_a_pair_without_convolutions_is_compiled_first(name):
    data = comparison_data(PAIRS[name])
    model = PAIRS[name].tf2(**data.arguments)
    layout = feed_of((scaled(data.train.inputs), data.train.labels)).layout(4)
    plain = forms.plain_form(Steps(model, None, "train", True).trace(layout), model)
    first = forms.candidates(plain, model)[0]
    assert (first.name, first.make() is None) == ("compiled", False)
