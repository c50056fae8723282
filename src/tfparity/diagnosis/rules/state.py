"""Rules for moving statistics and averages that move differently."""

import numpy as np

from tfparity.checking.findings import at_weight, show
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.rules.evidence import UNKNOWN, factor_between
from tfparity.graph.flow import Array


def _first(
    evidence: Evidence, step: Step, role: str | None = None
) -> tuple[int, Array, Array] | None:
    """A weight of the first layer that differs, with each side's change of it."""
    rig, failing = evidence.rig, evidence.in_flow_order(step.failing("state"))
    for index in failing:
        link = rig.setup.pairing.links[index]
        if rig.port.layer_of(index) is rig.port.layer_of(failing[0]) and role in (
            None,
            link.originals[0].role,
        ):
            return index, *evidence.changes(step, index)
    return None


def averages(evidence: Evidence, step: Step) -> Finding | None:
    if _first(evidence, step):
        return None
    cause = (
        "TF1's moving average of the weights starts at the initial weights; "
        "`use_ema` starts after the first step, or has another decay"
    )
    return Finding(
        "state",
        None,
        cause,
        "use `tf.train.ExponentialMovingAverage` with TF1's decay",
        "weight-averaging",
    )


def not_updated(evidence: Evidence, step: Step) -> Finding | None:
    if not (found := _first(evidence, step)):
        return None
    index, ours, theirs = found
    original = evidence.rig.setup.pairing.links[index].originals[0]
    if not hasattr(evidence.rig.port.layer_of(index), "moving_mean"):
        if ours.any() and theirs.any():
            return None
        one, other = ("TF1's step", "the port's") if ours.any() else ("the port's step", "TF1's")
        cause = f"{one} updates {original.name}, of LAYER, and {other} does not"
        fix = "update it in the port's step" if ours.any() else "remove that update"
        return at_weight(evidence.rig, "state", index, cause, fix)
    if not theirs.any():
        cause, fix = (
            "TF1 updates the moving statistics, LAYER does not",
            "call it with training=True, and leave it trainable",
        )
    elif not ours.any():
        cause = "TF1 never updates the moving statistics (UPDATE_OPS does not run), LAYER does"
        fix = "pass `momentum=1.0` to keep them still, though this was likely the script's fault"
    else:
        return None
    return at_weight(evidence.rig, "state", index, cause, fix, "batch-norm-updates")


def momentum(evidence: Evidence, step: Step) -> Finding | None:
    if not (found := _first(evidence, step, "mean")):
        return None
    index, ours, theirs = found
    factor = float(np.vdot(ours, theirs) / np.vdot(theirs, theirs))
    given = getattr(evidence.rig.port.layer_of(index), "momentum", None)
    if given is None or not np.allclose(ours, factor * theirs, atol=1e-3 * np.abs(ours).max()):
        return None
    wanted = show(round(1 - factor * (1 - given), 5))
    cause = f"TF1 uses momentum (decay) {wanted}, LAYER uses {show(float(given))}"
    return at_weight(
        evidence.rig, "state", index, cause, f"pass `momentum={wanted}`", "batch-norm-defaults"
    )


def variance(evidence: Evidence, step: Step) -> Finding | None:
    found = _first(evidence, step, "variance")
    if not found or _first(evidence, step, "mean"):
        return None
    index, ours, theirs = found
    # What a batch adds is all that is left of the change, once the old value has decayed.
    before = evidence.rig.setup.pairing.links[index].value(step.state)
    decay = (1 - getattr(evidence.rig.port.layer_of(index), "momentum", 0.0)) * before
    factor = factor_between(ours + decay, theirs + decay, 1e-4)
    if factor is None or factor <= 0 or factor == 1:
        return None
    count = 1 / (max(factor, 1 / factor) - 1)  # n - 1
    if abs(count - round(count)) > 1e-5 * count**2 + 1e-3 or count < 0.5:
        return None
    if factor > 1:
        cause = "TF1's fused batch norm stores the variance times n/(n-1), LAYER stores it without"
        fix = "use `tfparity.compat.BatchNormalization(fused=True)`"
    else:
        cause = "LAYER stores the variance times n/(n-1), as a fused kernel does; TF1's is unfused"
        fix = "pass `fused=False`, or use the stock layer"
    return at_weight(evidence.rig, "state", index, cause, fix, "batch-norm-variance")


def unknown(evidence: Evidence, step: Step) -> Finding:
    rig, runner = evidence.rig, evidence.rig.old.runner
    index = evidence.in_flow_order(step.failing("state"))[0]
    name = rig.setup.pairing.links[index].parts[0]
    cause = (
        f"{UNKNOWN}: a training step updates the {rig.port.weights[index].name} of LAYER otherwise"
    )
    fix = f"compare the port's update with TF1's of {name}"
    if any(other.endswith(f"{name}/biased") for other in runner.model.values):
        fix += (
            ", which corrects for the start at zero (`zero_debias`, as in Keras 2.2's batch norm)"
        )
    return at_weight(rig, "state", index, cause, fix)
