"""Rules for an optimizer of another kind, or with other settings."""

import math
from collections.abc import Iterator

import numpy as np

from tfparity.checking.findings import at_weight, show
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.settings import differing_settings, settings_finding
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.rules import sparse
from tfparity.diagnosis.rules.evidence import UNKNOWN, at_update, constants_near, factor_between
from tfparity.weights.optimizer_state import rate_at

KINDS = {
    "SGD": "GradientDescent", "Momentum": "Momentum", "Adam": "Adam", "AdamW": "Adam",
    "RMSprop": "RMSProp", "RMSProp": "RMSProp", "Adagrad": "Adagrad", "Adadelta": "Adadelta",
    "Ftrl": "Ftrl", "Nadam": "Nadam", "Adamax": "AdaMax", "Lion": "Lion", "Lamb": "Lamb",
}  # fmt: skip
ASSIGNS = ("Assign", "AssignVariableOp")


def kind(evidence: Evidence, step: Step) -> Finding | None:
    optimizer, ours = evidence.optimizers.optimizer, evidence.main.optimizer
    theirs = next((KINDS[c.__name__] for c in type(optimizer).__mro__ if c.__name__ in KINDS), None)
    if (
        theirs in (None, ours)
        or ours == "hand-written"
        or (ours, theirs) == ("Momentum", "GradientDescent")
    ):
        return None
    if ours == "GradientDescent" or ours not in KINDS.values():
        fix = (
            "use `keras.optimizers.SGD`"
            if ours == "GradientDescent"
            else "write TF1's rule as an optimizer"
        )
    else:
        fix = f"use `tfparity.compat.{ours}`"
    return at_update(
        evidence, f"TF1's optimizer is {ours}, the port's is {type(optimizer).__name__}", fix
    )


def setting(evidence: Evidence, step: Step) -> Finding | None:
    differing = differing_settings(evidence)
    # RMSProp's start outweighs its epsilon, and one class mends both.
    if not differing or (list(differing) == ["epsilon"] and slot_start(evidence, step)):
        return None
    return settings_finding(evidence, differing)


def _slot_starts(evidence: Evidence) -> Iterator[tuple[float, float]]:
    """TF1's and the port's first value of each slot of one weight."""
    optimizers = evidence.optimizers
    optimizers.stepper.restore(optimizers.fresh)
    for index, rules in list(optimizers.rules.items())[:1]:
        names = optimizers.tf1_slots[evidence.rig.setup.pairing.links[index].parts[0]]
        for variable, rule in zip(optimizers.slots[index], rules, strict=True):
            if rule and names[rule.source] in optimizers.initial:
                ours = optimizers.initial[names[rule.source]]
                yield float(ours.flat[0]), float(np.asarray(variable).flat[0])


def slot_start(evidence: Evidence, step: Step) -> Finding | None:
    name = evidence.main.optimizer
    for starts in _slot_starts(evidence):
        if math.isclose(*starts, rel_tol=1e-5):
            continue
        ours, theirs = map(show, starts)
        if name == "RMSProp":
            cause = f"TF1's RMSProp starts its mean square at {ours}, the port's at {theirs}"
            return at_update(evidence, cause, "use `tfparity.compat.RMSProp`", "rmsprop-start")
        cause = f"TF1's {name} starts its accumulator at {ours}, the port's at {theirs}"
        return at_update(evidence, cause, f"pass `initial_accumulator_value={ours}`")
    return None


def constraint(evidence: Evidence, step: Step) -> Finding | None:
    rig, flow = evidence.rig, evidence.rig.old.runner.flow
    for index in evidence.failing(step, "update"):
        given, name = rig.port.weights[index].constraint, rig.setup.pairing.links[index].parts[0]
        trained = evidence.stepper.trained.get(name)
        later = flow.walk([trained.write.name], flow.dependants) if trained else []
        # TF1 applies a constraint by assigning the weight once more.
        again = [n for n in later if n.op in ASSIGNS and name in rig.old.runner.written_by(n)]
        again = [node for node in again if trained and node is not trained.write]
        if again:
            theirs = f"has {type(given).__name__} with other settings" if given else "has none"
            cause = f"TF1 applies a constraint to {name} after each step, LAYER {theirs}"
            numbers = ", ".join(map(show, constants_near(flow, again))) or "none"
            fix = f"give it the constraint of {again[0].name}, whose constants are {numbers}"
            return at_weight(rig, "update", index, cause, fix)
        if given:
            cause = f"LAYER has the constraint {type(given).__name__}, unlike TF1's weight"
            fix = "remove it, unless the TF1 script ran it after each step"
            return at_weight(rig, "update", index, cause, fix)
    return None


def weight_decay(evidence: Evidence, step: Step) -> Finding | None:
    """Keras takes `weight_decay` times the rate off a weight. TF1's AdamW leaves the rate out."""
    optimizer = evidence.optimizers.optimizer
    given = optimizer.weight_decay or 0.0
    for index in evidence.failing(step, "update"):
        ours, theirs = evidence.changes(step, index)
        weight = evidence.rig.setup.pairing.links[index].value(step.state)
        if surplus := factor_between(theirs - ours, weight):
            wanted = float(f"{given + surplus / rate_at(optimizer, 0):.3g}")
            wanted = wanted if abs(wanted) > 0.01 * given else 0.0
            cause = f"TF1 decays LAYER as weight_decay {show(wanted)} would, not {show(given)}"
            fix = f"pass `weight_decay={show(wanted)}`, for the weights that TF1 decays"
            return at_weight(evidence.rig, "update", index, cause, fix)
    if given:
        cause = f"the port's optimizer applies weight_decay {show(given)}, and TF1's steps differ"
        return at_update(evidence, cause, "match TF1's decay and the weights that it spares")
    return None


def extra_step(evidence: Evidence, step: Step) -> Finding | None:
    optimizer = evidence.optimizers.optimizer
    if steps := optimizer.gradient_accumulation_steps:
        cause = f"the port's optimizer accumulates gradients over {steps} steps, TF1's applies each"
        return at_update(evidence, cause, "remove `gradient_accumulation_steps`")
    epsilon = getattr(optimizer, "epsilon", 0)
    if evidence.main.optimizer == "Adagrad" and epsilon and not sparse.rows(evidence, step):
        cause = f"TF1's Adagrad has no epsilon, the port's has {show(epsilon)}"
        return at_update(evidence, cause, "pass `epsilon=0.0`", "adagrad-epsilon")
    return None


def unknown(evidence: Evidence, step: Step) -> Finding:

    failing = evidence.failing(step, "update")
    cause = f"{UNKNOWN}: on the same gradients, {evidence.run_of(step)}, the steps differ"
    fix = "compare the update rules, and what is done to gradients before them"
    if failing and len(failing) < len(step.measures["update"]) / 2:
        return at_weight(evidence.rig, "update", failing[0], f"{cause} for LAYER", fix)
    return at_update(evidence, cause, fix)
