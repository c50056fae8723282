"""Rules for gradients that differ although the loss agrees."""

import numpy as np

from tfparity.checking.measure import norm
from tfparity.checking.report import Finding
from tfparity.checking.rules.evidence import UNKNOWN, Evidence, at_weight
from tfparity.checking.stepping import Step
from tfparity.tf1.flow import Array, Flow


def _failing(evidence: Evidence, step: Step) -> list[int]:
    return evidence.in_flow_order(step.failing("gradients"))


def _factor(y: Array, x: Array) -> float | None:
    """The number c for which y = c x, if there is one."""
    factor = float(np.vdot(x, y) / np.vdot(x, x)) if x.any() else 0.0
    return factor if factor and x.size > 1 and norm(y - factor * x) < 0.01 * norm(y) else None


def frozen(evidence: Evidence, step: Step) -> Finding | None:
    sides = evidence.sides
    for index in _failing(evidence, step):
        name = sides.pairing.links[index].originals[0].name
        if index not in step.tf1.gradients:
            cause = f"TF1 does not train {name} (it is frozen), but LAYER is trainable"
            return at_weight(sides, "gradients", index, cause, "pass `trainable=False`")
        if not sides.weights[index].trainable:
            cause = f"TF1 trains {name}, but LAYER is frozen (trainable=False)"
            return at_weight(sides, "gradients", index, cause, "make it trainable")
    return None


def _stops(flow: Flow, loss: str) -> list[str]:
    """Where a gradient is stopped, leaving out those that `moments` and the losses put in."""
    nodes = flow.in_order(flow.upstream([loss]))
    return [
        node.name
        for node in nodes
        if node.op == "StopGradient"
        and not any(n.op == "SquaredDifference" for n in flow.children(node))
        and any(flow[n].op in ("ReadVariableOp", "VariableV2") for n in flow.upstream([node.name]))
    ]


def stopped(evidence: Evidence, step: Step) -> Finding | None:
    sides, trace, failing = evidence.sides, evidence.stepper.trace, _failing(evidence, step)
    ours, theirs = (
        _stops(sides.program.flow, evidence.stepper.loss),
        _stops(trace.flow, str(trace.loss)),
    )
    if len(ours) > len(theirs):
        cause = f"TF1 stops the gradient at {ours[0]}, after LAYER; the port lets it through"
        return at_weight(
            sides, "gradients", failing[-1], cause, "apply `keras.ops.stop_gradient` there"
        )
    missing = [index for index in failing if index not in step.port.gradients]
    if len(theirs) > len(ours) or missing:
        how = "a stop_gradient after it cuts" if theirs else "`train_step` leaves out"
        cause = f"TF1 trains LAYER, but {how} its gradient in the port"
        return at_weight(
            sides, "gradients", (missing or failing)[-1], cause, "let the gradient reach it"
        )
    return None


def penalty(evidence: Evidence, step: Step) -> Finding | None:
    """A penalty too small to show in the loss."""
    for index in _failing(evidence, step):
        weight = evidence.sides.pairing.links[index].value(step.state)
        if factor := _factor(step.tf1.gradients[index] - step.port.gradients[index], weight):
            cause = f"TF1's gradient for LAYER has {factor:+.3g} times the weight more: the L2 penalty differs"
            fix = f"change the L2 coefficient by {factor / 2:+.3g}"
            return at_weight(evidence.sides, "gradients", index, cause, fix, "l2-penalty")
    return None


def scaled(evidence: Evidence, step: Step) -> Finding | None:
    index = _failing(evidence, step)[-1]
    if factor := _factor(step.tf1.gradients[index], step.port.gradients[index]):
        cause = f"TF1's gradient for LAYER is {factor:.4g} times the port's"
        return at_weight(
            evidence.sides, "gradients", index, cause, "scale the gradient as TF1 does"
        )
    return None


def unknown(evidence: Evidence, step: Step) -> Finding:
    cause = (
        f"{UNKNOWN}: the loss agrees, but going back from it the gradients first differ at LAYER"
    )
    fix = "look for a custom or stopped gradient between it and the next layer"
    return at_weight(evidence.sides, "gradients", _failing(evidence, step)[-1], cause, fix)
