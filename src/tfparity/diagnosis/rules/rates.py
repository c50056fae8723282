"""Another learning rate, or another schedule."""

import math
from typing import Any, NamedTuple

import keras
import numpy as np

from tfparity.checking.findings import show
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.schedule import HORIZON
from tfparity.diagnosis.old_optimizer import OldOptimizer, OldRate
from tfparity.weights.optimizer_state import rate_at, schedule_of


class Change(NamedTuple):
    """Other settings for the port's optimizer, and how to say so."""

    settings: dict[str, Any]
    cause: str
    fix: str
    difference: str | None = None


def other_rate(evidence: Evidence, old: OldOptimizer | None) -> Change | None:
    group, schedule = evidence.group, evidence.schedule
    tensor, rates = schedule.rate_tensor(group), schedule.rates(group)
    rate: Any = tensor and OldRate(schedule, tensor)
    spelling = old and old.schedule
    if not rates and old:
        rate, spelling = _whole_rate(old, group.optimizer)
        steps = [0, *np.geomspace(1, HORIZON, 22).astype(int).tolist()]
        olds = [float(rate(step)) if callable(rate) else rate for step in steps]
        rates = {
            n: (each, rate_at(group.optimizer, n)) for n, each in zip(steps, olds, strict=True)
        }
    negligible = 1e-6 * max((ours for ours, _ in rates.values()), default=0)
    differing = (n for n in rates if not math.isclose(*rates[n], rel_tol=1e-4, abs_tol=negligible))
    if (step := next(differing, None)) is None:
        return None

    ours, theirs = map(show, rates[step])
    steady = len({ours for ours, _ in rates.values()}) == 1
    settings = {"learning_rate": rates[step][0] if steady else rate}
    if steady and not schedule_of(group.optimizer):
        cause = f"TF1 uses learning rate {ours}, the port uses {theirs}"
        return Change(settings, cause, f"pass `learning_rate={ours}`")
    cause = f"the learning rate at step {step} is {ours} in TF1 and {theirs} in the port"
    assert evidence.rig.old.training is not None
    counter, pace = evidence.optimizers.counter(evidence.rig.old.training)
    if counter and pace != 1 and tensor and counter in schedule.flow.upstream([tensor]):
        cause += f": TF1's decay follows {counter}, which a step advances by {pace:g}"
        fix = f"divide the decay steps by {pace:g}" if pace else f"use the constant rate {ours}"
        return Change(settings, cause, fix, "decay-step-count")
    if steady:
        return Change(settings, cause, f"use the constant rate {ours}")
    return Change(
        settings,
        cause,
        f"use the schedule `{spelling}`"
        if spelling
        else f"use the schedule that {tensor} computes",
    )


def _whole_rate(old: OldOptimizer, port: Any) -> tuple[Any, str | None]:
    """Keras 2.2's `decay` is a schedule, unless the port's optimizer has that argument too."""
    rate, decay = rate_at(old.optimizer, 0), getattr(old.optimizer, "decay", 0)
    if decay and not hasattr(port, "decay") and not old.schedule:
        spelling = f"InverseTimeDecay({show(rate)}, 1, {show(decay)})"
        return keras.optimizers.schedules.InverseTimeDecay(rate, 1, decay), spelling
    return schedule_of(old.optimizer) or rate, old.schedule
