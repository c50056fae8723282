"""Rules for a penalty on the weights that differs."""

import math

import numpy as np

from tfparity.checking.findings import at_weight, show
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.rules.evidence import at_loss, factor_between


def in_loss(evidence: Evidence, step: Step) -> Finding | None:
    rig, ours, theirs = evidence.rig, step.tf1.penalty, step.port.penalty
    if math.isclose(ours, theirs, rel_tol=1e-4):
        return None
    cause = f"the weight penalty (regularization) is {ours:.5g} in TF1 and {theirs:.5g} in the port"
    regularized = evidence.in_flow_order(i for i, w in enumerate(rig.port.weights) if w.regularizer)
    if regularized and not theirs:
        cause += ": `train_step` leaves out `model.losses`"
        return at_loss(evidence, cause, "add them, or call `compute_loss`", "penalties-left-out")

    blamed = evidence.failing(step, "gradients")
    doubled = [index for index in blamed if _is_doubled(evidence, step, index)]
    lacking = [
        i for i in blamed if not rig.port.weights[i].regularizer and _surplus(evidence, step, i)
    ]
    if doubled or math.isclose(2 * ours, theirs, rel_tol=1e-4):
        blamed = doubled or regularized
        l2 = _coefficient(evidence, blamed[0]) if blamed else 0.0
        cause += ": TF1's L2 penalty includes a factor of one half"
        fix = f"pass `L2({show(l2 / 2)})`, not {show(l2)}" if l2 else "halve the coefficient"
    elif lacking:
        name = rig.port.weights[lacking[0]].name
        wanted = show(float(f"{(_surplus(evidence, step, lacking[0]) or 0) / 2:.3g}"))
        cause += f": TF1 has an L2 penalty on the {name} of LAYER, the port none"
        return at_weight(rig, "loss", lacking[0], cause, f"give it `L2({wanted})`", "l2-penalty")
    elif not theirs:
        fix = "give the layers TF1's regularizers, with half its L2 coefficient"
    elif not ours:
        fix = "remove the regularizers"
    else:
        fix = (
            f"scale the coefficients by {ours / theirs:.4g}, or penalize the weights that TF1 does"
        )
    if blamed and math.isclose(step.tf1.loss - ours, step.port.loss - theirs, rel_tol=1e-4):
        return at_weight(rig, "loss", blamed[0], cause, fix, "l2-penalty")
    return at_loss(evidence, cause, fix, "l2-penalty")


def _coefficient(evidence: Evidence, index: int) -> float:
    return float(getattr(evidence.rig.port.weights[index].regularizer, "l2", 0.0))


def _surplus(evidence: Evidence, step: Step, index: int) -> float | None:
    """How many times the weight TF1's gradient has more than the port's."""
    if index not in step.tf1.gradients or index not in step.port.gradients:
        return None
    weight = evidence.rig.setup.pairing.links[index].value(step.state)
    return factor_between(step.tf1.gradients[index] - step.port.gradients[index], weight)


def _is_doubled(evidence: Evidence, step: Step, index: int) -> bool:
    surplus = _surplus(evidence, step, index)
    return bool(surplus and np.isclose(-surplus, _coefficient(evidence, index), 0.01, 0))


def in_gradient(evidence: Evidence, step: Step) -> Finding | None:
    """A penalty that the loss does not show."""
    for index in evidence.failing(step, "gradients"):
        if surplus := _surplus(evidence, step, index):
            cause = (
                f"TF1's gradient for LAYER has {surplus:+.3g} times the weight more: "
                "the L2 penalty differs"
            )
            fix = f"change the L2 coefficient by {surplus / 2:+.3g}"
            return at_weight(evidence.rig, "gradients", index, cause, fix, "l2-penalty")
    return None
