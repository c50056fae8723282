"""The rule for gradients that are clipped otherwise."""

import math

from tfparity.checking.findings import show
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.rules.evidence import at_update
from tfparity.graph import training
from tfparity.ports.tracing import Trace

CLIPS = {
    "global_clipnorm": "all gradients by their global norm",
    "clipnorm": "each gradient by its own norm",
    "clipvalue": "gradients by value",
}


def _clips_by_hand(trace: Trace) -> bool:
    after_loss = trace.flow.nodes.keys() - trace.flow.upstream([str(trace.loss)])
    return any("clip_by" in name and "gradient_tape" not in name for name in after_loss)


def _describe_clip(clip: tuple[str, float | None] | None) -> str:
    return f"clips {CLIPS[clip[0]]} at {show(clip[1])}" if clip else "does not clip gradients"


def gradients(evidence: Evidence, step: Step) -> Finding | None:
    main, optimizer = evidence.main, evidence.optimizers.optimizer
    ours = training.clipping(evidence.rig.old.runner.flow, main.gradient, main.write)
    given = [(name, getattr(optimizer, name)) for name in CLIPS if getattr(optimizer, name)]
    theirs = given[0] if given else None
    if (
        ours
        and theirs
        and ours[0] == theirs[0]
        and math.isclose(ours[1] or 0, theirs[1], rel_tol=1e-5)
    ):
        return None
    by_hand = theirs is None and _clips_by_hand(evidence.stepper.trace)
    if by_hand and evidence.steps[0][1].failing("update"):
        return None  # that step's gradients were too small to be clipped
    if not (ours or theirs or by_hand):
        return None
    port = "clips otherwise in its train_step" if by_hand else _describe_clip(theirs)
    fix = "remove the clipping"
    if ours:
        fix = f"pass `{ours[0]}={show(ours[1])}` to the optimizer, and clip nowhere else"
    cause = f"TF1 {_describe_clip(ours)}, the port {port}"
    return at_update(evidence, cause, fix, "gradient-clipping")
