"""Where no rule names the cause: say at which step the updates part, and what each side has."""

from collections.abc import Iterable

import numpy as np

from tfparity.checking.findings import at_weight, show
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.rules.constraints import later_writes
from tfparity.diagnosis.rules.evidence import UNKNOWN, at_update, constants_near, update_constants
from tfparity.graph.training import clipping


def unknown_update(evidence: Evidence, step: Step) -> Finding:
    failing, (run, number, _) = evidence.failing(step, "update"), evidence.taken(step)
    when, rig, group = f"{run} (step {number + 1:,})", evidence.rig, evidence.group
    if not evidence.stepper.reading.shares_gradients:
        own = "the port's train_step" if group.trained.gradient else "TF1's train op"
        cause = f"{UNKNOWN}: {own} has a hand-written update, and {when} the steps differ"
        return at_update(evidence, cause, "compare the losses and the update rules")
    cause = f"{UNKNOWN}: on the same gradients, {when}, the steps differ"
    cause += " once the gradients are large" * (step.steering.gradients > 1)
    flow = rig.old.runner.flow
    if again := later_writes(evidence, failing[0]):
        cause += f" for LAYER, which TF1 also writes in {again[0].name}, as a constraint or a decay"
        fix = f"compare that write, whose constants are {_listed(constants_near(flow, again))}"
        return at_weight(rig, "update", failing[0], f"{cause} does", fix)

    clip = clipping(flow, group.trained.gradient, group.trained.write)
    old = f"{group.trained.optimizer}, with the constants {_listed(update_constants(evidence))}"
    old += f", after {clip[0]} {show(clip[1])}" if clip else ""
    theirs = type(group.optimizer).__name__ if group.optimizer else "its train_step"
    fix = f"compare TF1's update ({old}) with the port's ({theirs}), and any clipping before them"
    if len(failing) < len(step.measures["update"]) / 2:
        return at_weight(rig, "update", failing[0], f"{cause} for LAYER", fix)
    return at_update(evidence, cause + _scheduled(evidence, number), fix)


def _listed(numbers: Iterable[float]) -> str:
    return ", ".join(map(show, list(numbers)[:12])) or "none"


def _scheduled(evidence: Evidence, step: int) -> str:
    """A setting of TF1's optimizer, other than the rate, that has changed by this step."""
    flow, schedule = evidence.rig.old.runner.flow, evidence.schedule
    for name, tensor in evidence.group.trained.settings.items():
        timed = not flow.upstream([tensor]).isdisjoint(evidence.optimizers.pairs.old_clocks)
        if name != "learning_rate" and timed and flow.fetchable(flow[tensor]):
            first, now = (np.float32(schedule.old_rate(tensor, n)) for n in (0, step))
            if first != now:
                return f". TF1 has a schedule on {name}: {first:g} at first, and {now:g} there"
    return ""
