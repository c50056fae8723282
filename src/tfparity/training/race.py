"""Choose the form of a step by trial, where the job repays that, among those that match."""

import math
import time
from collections.abc import Callable
from functools import partial

import tensorflow as tf

from tfparity.memory import return_free_heap
from tfparity.training import process, trial
from tfparity.training.forms import GAIN_OF_COMPILING, Candidate, Form
from tfparity.training.graphs.traced import Columns, Traced

# To rewrite and compile a step takes about as long as so many traces of it, on any machine.
SECONDS_TO_START, TRACES_IN_A_TRIAL = 0.15, 5
STEPS_IN_A_TRIAL = 10
LATER_SHARE = 0.1  # of a job's time, for all candidates after the first
ROUNDS, ROUND_SECONDS = 3, 0.02
CLEAR_WIN, HOPELESS = 0.95, 2  # as multiples of the time of the best


class Race[Runner]:
    """`best` runs the fastest form so far, or without a clock the first candidate that matches."""

    def __init__(
        self,
        step: Traced,
        plain: Runner,
        entrants: Callable[[], list[Candidate]],
        runner: Callable[[Form], Runner],
        *,
        by_clock: bool,
    ) -> None:
        self._step, self._entrants, self._runner, self.by_clock = step, entrants, runner, by_clock
        self.best, self.name = plain, "plain"
        self.seconds = math.inf  # for one step of the best
        self.is_over = False
        self.failures: dict[str, str] = {}  # the candidates that could not be built or compiled
        self._waiting: list[Candidate] | None = None
        self._warm = False
        self._spent_later: float | None = None  # once the first candidate has been tried

    def saw(self, seconds: float) -> None:
        """A step of the best took so long. The first, which also prepares the graph, is ignored."""
        self.seconds = min(self.seconds, seconds) if self._warm else self.seconds
        self._warm = True

    def is_due(self, job_steps: float, head_start: float, fewest_steps: float) -> bool:
        """Whether a job of this length repays trying the next candidate.

        Args:
            job_steps: Those done so far count too, since a script may go on calling.
            head_start: The seconds by which a plain step beats Keras's, which a trial may use up.
            fewest_steps: The shortest such job, where there is no clock to tell.
        """
        if self.is_over or not self.by_clock:
            return not self.is_over and job_steps >= fewest_steps
        if self.seconds == math.inf:
            return False
        cost = SECONDS_TO_START + TRACES_IN_A_TRIAL * self._step.seconds
        cost += STEPS_IN_A_TRIAL * self.seconds
        if self._spent_later is not None:
            return self._spent_later + cost <= LATER_SHARE * job_steps * self.seconds
        gain = self._waiting[0].gain if self._waiting else GAIN_OF_COMPILING
        if cost > job_steps * (gain * self.seconds + head_start) or not self._candidates():
            return False
        return cost <= job_steps * (self._candidates()[0].gain * self.seconds + head_start)

    def try_next(
        self,
        plain: trial.Run,
        once: Callable[[Runner], Columns | None],
        several: Callable[[Runner, int], int],
    ) -> None:
        """`plain` and `once` take a step on one batch. `several` returns how many it took."""
        started, waiting = time.perf_counter(), self._candidates()
        if not waiting:
            return
        candidate = waiting.pop(0)
        expected = trial.Expected(self._step, plain)  # an error of the plain step is the user's
        try:
            form = candidate.make()
            runner = self._runner(form) if form else None
            matches = runner is not None and expected.is_met_by(partial(once, runner))
        except Exception as error:  # no flaw of a candidate may cost the user a training
            self.failures[candidate.name], form, matches = repr(error), None, False
        del expected  # it holds a copy of the variables
        if matches and runner is not None:
            if not self.by_clock:
                waiting.clear()
            if not self.by_clock or self._wins(runner, several):
                self.best, self.name = runner, candidate.name
        if self._spent_later is not None:
            self._spent_later += time.perf_counter() - started
        elif form:
            self._spent_later = 0.0
        self.is_over = not waiting
        return_free_heap()  # or what each compiler has freed would add up

    def _candidates(self) -> list[Candidate]:
        if self._waiting is None:
            self._waiting = self._entrants()
            self.is_over = not self._waiting
        return self._waiting

    def _wins(self, challenger: Runner, several: Callable[[Runner, int], int]) -> bool:
        """They take turns, since a machine's speed drifts."""
        steps = math.ceil(ROUND_SECONDS / self.seconds)
        times: list[list[float]] = [[], []]
        try:
            with trial.undone(self._step):
                for _ in range(ROUNDS):
                    for runner, seen in zip([self.best, challenger], times, strict=True):
                        started = time.perf_counter()
                        done = several(runner, steps)
                        process.wait_for_device()
                        seen.append((time.perf_counter() - started) / done if done else math.inf)
                    if min(times[1]) > HOPELESS * min(times[0]):
                        break
        except tf.errors.OpError:  # of a later batch, which will raise it again in its turn
            return False
        old, new = map(min, times)
        if wins := new < CLEAR_WIN * old:
            self.seconds = new
        return wins
