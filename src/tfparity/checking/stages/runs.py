"""The steps that are tried. Each run aims at something that real training meets late or rarely."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfparity.checking.samples.batches import Batch
from tfparity.checking.stages.optimizers import Optimizers
from tfparity.checking.stages.schedule import HORIZON, Schedule
from tfparity.checking.stages.stepping import AS_IT_IS, Steering
from tfparity.graph.flow import ops
from tfparity.graph.runner import State

FRESH, SAVED, LATER = "from a fresh optimizer", "from the saved state", "later in training"
INFLATED, FADED = "with large weights", "with faded slots"
BROKEN = "on gradients that are not finite"
# Powers of two scale exactly. Small weights round less, and so show a small step sharply.
SMALL, LARGE = 2.0**-10, 2.0**10
MOST_TURNS, FEW_TURNS = 24, 3  # the second is for a model whose step is costly
MANY_NUMBERS = 200_000  # in a batch
GUARDS = ops("IsNan IsInf IsFinite")


class Trial(NamedTuple):
    batch: Batch
    steering: Steering = AS_IT_IS
    whole: bool = True  # whether the loss and the gradients are compared, or only the update


@dataclass
class Run:
    """Steps in a row. Each side keeps its own slots, which see the same gradients."""

    name: str
    state: State
    trials: list[Trial]
    first_step: int = 0


class Runs:
    def __init__(self, optimizers: Optimizers, schedule: Schedule) -> None:
        self.optimizers, self.schedule, self.rig = optimizers, schedule, optimizers.rig
        self.reading = optimizers.stepper.reading
        numbers = sum(array.size for array in self.rig.batch(0).inputs)
        self.costly = self.rig.old.large or numbers > MANY_NUMBERS

    def __iter__(self) -> Iterator[Run]:
        """Each run puts the port's optimizers in their state as it begins."""
        rig, optimizers, changed = self.rig, self.optimizers, self.rig.revealing_state
        # From zero, a moving variance shows exactly what one batch adds to it.
        zeroed = {
            part: np.zeros_like(changed[part])
            for weight in rig.old.weights
            for part in weight.parts
            if weight.role in ("mean", "variance") and part in optimizers.stepper.old.moving
        }
        for aim in self._aims:
            yield Run(
                FRESH, optimizers.start_fresh(changed | zeroed), self._rising_and_falling(aim)
            )

        count = rig.options.steps or (1 if self.costly else 3)
        trials = [Trial(rig.batch(4 + i, "uniform")) for i in range(count)]
        yield Run(SAVED, optimizers.resume(), trials)
        if rig.old.training:
            yield from self._at_extremes()
            yield from self._later()

    @property
    def _aims(self) -> list[int | None]:
        """A wild step of one objective would spoil the gradients of the next."""
        return list(range(len(self.reading.objectives))) if self.reading.in_turn else [None]

    def _probes(self, aim: int | None, *factors: tuple[float, float]) -> list[Trial]:
        steerings = (Steering(*each, aim) for each in factors)
        return [Trial(self.rig.batch(i), each, whole=False) for i, each in enumerate(steerings)]

    def _rising_and_falling(self, aim: int | None) -> list[Trial]:
        """Tiny gradients reveal an epsilon, and huge ones clipping. Small ones after those reveal
        what is remembered, as by `amsgrad`."""
        steps = [("normal", 1e-4), ("outliers", 1e-2), ("uniform", 1.0), ("normal", 1e2)]
        scales = [1e4, 1e6, 1e8, *[1e-4] * 5]
        if self.costly:
            steps, scales = [("normal", 1e-4), ("uniform", 1.0), ("outliers", 1e3)], [1e6, 1e-4]
        if aim is not None:
            steps = [(style, min(scale, 1.0)) for style, scale in steps[: 1 if aim else None]]
            scales = [1.0, 1e2, *scales]
        whole = [Trial(self.rig.batch(i, s), Steering(scale)) for i, (s, scale) in enumerate(steps)]
        if self.rig.old.training is None:
            return whole
        return whole + self._probes(aim, *((scale, SMALL) for scale in scales))

    def _at_extremes(self) -> Iterator[Run]:
        """Large weights of either sign meet a constraint, and show a decay beside the step."""
        changed, optimizers = self.rig.revealing_state, self.optimizers
        if not self.reading.shares_gradients:  # nothing stands between its gradient and its update
            parts = [
                p for i in self.reading.steerable for p in self.rig.setup.pairing.links[i].parts
            ]
            for factor in (8.0, -LARGE):
                scaled = {
                    p: changed[p] * np.float32(factor) for p in parts if p in optimizers.old_slots
                }
                batch = self.rig.batch(0, "outliers")
                yield Run(INFLATED, optimizers.start_fresh(changed | scaled), [Trial(batch)])
            return
        for aim in self._aims:
            for factor in (LARGE, -LARGE) if self.costly else (LARGE, -LARGE, LARGE**2):
                yield Run(INFLATED, optimizers.start_fresh(changed), self._probes(aim, (1, factor)))
            scales = [1e-6] if self.costly else [1e-8, 1e-6, 1e-4]
            trials = self._probes(aim, *((scale, SMALL) for scale in scales))
            yield Run(FADED, optimizers.start_faded(changed), trials)
            for scale in (math.nan, math.inf) if self._guards_gradients else ():
                yield Run(BROKEN, optimizers.start_fresh(changed), self._probes(aim, (scale, 1)))

    @property
    def _guards_gradients(self) -> bool:
        """Whether TF1 may survive a gradient that is not finite."""
        flow = self.rig.old.runner.flow
        after = flow.downstream(each.gradient for each in self.optimizers.stepper.trained.values())
        return any(flow[name].op in GUARDS for name in after & flow.needed(self.reading.old_ops))

    @property
    def _turns(self) -> list[int]:
        """Those that nothing else covers come first."""
        schedule = self.schedule
        tests = [turn for turn in schedule.turns(tests_only=True) if turn not in schedule.tabled]
        return (
            tests if self.costly else list(dict.fromkeys(tests + schedule.turns(tests_only=False)))
        )

    @property
    def untried(self) -> list[int]:
        """Steps at which either side may act otherwise, and for which there was no time."""
        tests = set(self.schedule.turns(tests_only=True)) - self.schedule.tabled
        return sorted(tests - set(self._turns[: FEW_TURNS if self.costly else MOST_TURNS]))

    def _later(self) -> Iterator[Run]:
        spread = [HORIZON // 10] if self.costly else [30, 1000, 30_000, HORIZON // 10]
        plans = {step: [SMALL, LARGE] for step in spread}
        plans |= {step: [SMALL] * 2 for step in self.schedule.suspects}
        turns = self._turns[: FEW_TURNS if self.costly else MOST_TURNS]
        plans |= {turn - 2: [SMALL] * 4 for turn in turns}
        whole = self.schedule.reaches_loss
        for step, factors in sorted(plans.items()):
            for aim in self._aims:
                trials = self._probes(aim, *((1.0, factor) for factor in factors))
                yield self._late(step, trials)
            if whole:
                yield self._late(step, [Trial(self.rig.batch(i)) for i in range(len(factors))])

    def _late(self, step: int, trials: list[Trial]) -> Run:
        return Run(LATER, self.optimizers.start_fresh(self.rig.revealing_state, step), trials, step)
