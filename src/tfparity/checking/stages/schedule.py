"""Compare the two learning rates over a long training, without training for long."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from tfparity.checking.rig import Rig
from tfparity.graph.flow import VARIABLES, Array
from tfparity.graph.runner import State
from tfparity.weights.optimizer_state import rate_at, schedule_of

HORIZON = 10_000_000  # steps up to which the learning rates are compared
MOST_STEPS = 24  # that are really taken, where a rate cannot be read


class Schedule:
    """`counter` is TF1's global step, and `state_at` gives its state after so many steps."""

    def __init__(
        self,
        rig: Rig,
        feeds: Mapping[str, Array],
        counter: str | None,
        pace: int,
        state_at: Callable[[int], State],
    ) -> None:
        self.rig, self.feeds, self.counter, self.state_at = rig, feeds, counter, state_at
        self.pace = max(pace, 1)
        self.optimizer, self.flow = rig.port.model.optimizer, rig.old.runner.flow
        settings = rig.old.training.main.settings if rig.old.training else {}
        self.tensor = settings.get("learning_rate")
        if self.tensor and not self.flow.fetchable(self.flow[self.tensor]):
            self.tensor = None

    @cached_property
    def rates(self) -> dict[int, tuple[float, float]]:
        """TF1's and the port's rate, by step. It is empty if TF1's cannot be read."""
        if self.tensor is None:
            return {}
        steps, inputs = {0}, self.flow.upstream([self.tensor])
        if schedule_of(self.optimizer) or self.counter in inputs:
            spread = np.geomspace(8, HORIZON, 30).astype(int).tolist()
            turns = {turn + shift for turn in self._turns(inputs) for shift in (-1, 0, 1, 2)}
            steps |= {*range(8), *spread, *turns}
        return {n: (self._tf1_rate(n), rate_at(self.optimizer, n)) for n in sorted(steps) if n >= 0}

    def _tf1_rate(self, step: int) -> float:
        assert self.tensor is not None
        values = self.rig.old.runner.run([self.tensor], self.feeds, self.state_at(step))
        return float(values[self.tensor])

    def _turns(self, tf1_nodes: Iterable[str]) -> set[int]:
        """A schedule turns at the numbers that it is made of."""
        constants = [self.flow.constant(name) for name in tf1_nodes]
        ours = [n for value in constants for n in _whole_numbers(value)]
        schedule = schedule_of(self.optimizer)
        settings = vars(schedule).values() if schedule else ()
        theirs = [n for value in settings for n in _whole_numbers(value)]
        return {*theirs, *(number // self.pace for number in ours)}

    @cached_property
    def mismatch(self) -> int | None:
        """The first step at which the two schedules have another shape."""
        if not self.rates:
            return None
        tf1_top, port_top = (max(side) or 1 for side in zip(*self.rates.values(), strict=True))
        for step, (ours, theirs) in self.rates.items():
            if not math.isclose(ours / tf1_top, theirs / port_top, rel_tol=1e-3, abs_tol=1e-6):
                return step
        return None

    @cached_property
    def steepest_change(self) -> int | None:
        """The step after which TF1's rate changes most."""
        changes = {
            step: abs(rate - self.rates[step + 1][0])
            for step, (rate, _) in self.rates.items()
            if step + 1 in self.rates and rate != self.rates[step + 1][0]
        }
        return max(changes, key=lambda step: changes[step], default=None)

    def steps_to_take(self) -> list[int]:
        """Late steps, if time matters in a way that `rates` does not cover.

        That is so for a hand-written optimizer, a second rate, or a loss that reads the step.
        """
        training, flow = self.rig.old.training, self.flow
        if training is None:
            return []
        writes = [each.write.name for each in training.variables.values()]
        covered = {flow.origin(self.tensor).name} if self.tensor else set()
        inputs = flow.upstream(writes, covered)
        timed = flow.downstream([self.counter], covered) & inputs if self.counter in inputs else ()
        if not timed and (self.tensor or not schedule_of(self.optimizer)):
            return []
        weights = {name for name in inputs if flow[name].op in VARIABLES} - {self.counter}
        clocks = set(timed) - flow.downstream(weights)
        turns = self._turns(flow.upstream(clocks))
        most = 3 if self.rig.old.large else MOST_STEPS
        spread = [HORIZON // 10, 1000, 30_000, 30]
        near = [turn + shift for shift in (1, 0, -1) for turn in sorted(turns) if turn > 2]
        return sorted(list(dict.fromkeys([*spread, *near]))[:most])


def _whole_numbers(value: Any) -> list[int]:
    if not isinstance(value, int | float | list | tuple | np.ndarray):
        return []
    numbers = [n for n in np.ravel(value)[:50] if isinstance(n, np.integer | np.floating)]
    return [int(number) for number in numbers if 1 <= number < HORIZON]
