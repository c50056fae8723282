"""Variables that follow from the number of steps alone: counters, and powers of a rate.

They are known by the values that they take, so a hand-written one is found on either side.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Clock:
    """It ticks at every `period`-th step, by adding `pace` or by multiplying with `ratio`."""

    start: float
    pace: float = 0.0
    ratio: float = 1.0
    period: int = 1
    phase: int = 0
    cycle: int = 0  # the steps after which it starts again, if it does

    def at(self, steps: Any) -> Any:
        """For a count, or an array of them."""
        ticks = ((steps % self.cycle if self.cycle else steps) + self.phase) // self.period
        return self.start * self.ratio**ticks + self.pace * ticks

    @property
    def is_power(self) -> bool:
        """Whether it is like Adam's, which hold the rate to the power of the coming step."""
        return self.period == 1 and self.start == self.ratio < 1


def fit_clock(values: Sequence[float]) -> Clock | None:
    """`values` are those after 0, 1, 2, ... steps. None if they never change, or follow no rule."""
    ticks = [step for step in range(1, len(values)) if values[step] != values[step - 1]]
    if not ticks:
        return None
    start, second = values[0], values[ticks[0]]
    period = ticks[1] - ticks[0] if len(ticks) > 1 else ticks[0]
    phase, cycle = period - ticks[0], next((t for t in ticks if values[t] == start), 0)
    clocks = [Clock(start, second - start, 1.0, period, phase, cycle)]
    if start and 0 < (ratio := second / start) < 1:
        ratio = start if math.isclose(ratio, start, rel_tol=1e-6) else ratio
        clocks.insert(0, Clock(start, 0.0, ratio, period, phase))
    steps = range(len(values))
    fitting = (c for c in clocks if np.allclose([c.at(n) for n in steps], values, 1e-5, 1e-30))
    return next(fitting, None)
