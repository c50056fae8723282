"""Rules for a penalty on the weights that differs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfparity.checking.findings import at_weight, show
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.rules.evidence import at_loss, factor_between
from tfparity.diagnosis.rules.loss import same
from tfparity.measure import norm
from tfparity.model.opening import simplify
from tfparity.model.training.objectives import split_loss

type Coefficients = tuple[float, float]  # L1 and L2
NONE: Coefficients = (0.0, 0.0)


def in_loss(evidence: Evidence, step: Step) -> Finding | None:
    """The port's regularizers against TF1's penalties, if those account for the difference."""
    rig, ours, theirs = evidence.rig, step.tf1.penalty, step.port.penalty
    if math.isclose(ours, theirs, rel_tol=1e-4):
        return None
    cause = f"the weight penalty (regularization) is {ours:.5g} in TF1 and {theirs:.5g} in the port"
    wanted, weights = _old_penalties(evidence), rig.port.weights
    given = {link.index: _coefficients(weights[link.index].regularizer) for link in rig.setup.links}
    if not theirs and same(_total(evidence, step, given), ours):
        cause += ": `train_step` leaves out `model.losses`"
        return at_loss(evidence, cause, "add them, or call `compute_loss`", "penalties-left-out")
    differing = [i for i in given if not np.allclose(wanted.get(i, NONE), given[i], 1e-5, 0)]
    change = _total(evidence, step, wanted) - _total(evidence, step, given)
    if not differing or not math.isclose(theirs + change, ours, abs_tol=1e-4 * max(ours, theirs)):
        return at_loss(evidence, cause, "penalize the weights as TF1 does", "l2-penalty")

    index = evidence.in_flow_order(differing)[0]
    right, wrong = wanted.get(index, NONE), given[index]
    place = f"the {weights[index].name} of LAYER"
    if wrong[1] and np.allclose(wrong, (right[0], 2 * right[1]), 1e-5, 0):
        cause += ": TF1's L2 penalty includes a factor of one half"
        fix = f"pass `{_spelled(right)}`, not {show(wrong[1])}"
    else:
        cause += f": on {place} TF1 has {_spelled(right)}, the port {_spelled(wrong)}"
        fix = f"give it `{_spelled(right)}`" if any(right) else "remove that regularizer"
    if others := len(differing) - 1:
        fix += f"; {others} more {'differs' if others == 1 else 'differ'}"
    return at_weight(rig, "loss", index, cause, fix, "l2-penalty")


def _old_penalties(evidence: Evidence) -> dict[int, Coefficients]:
    rig, data = evidence.rig, list(dict.fromkeys(evidence.stepper.reading.data))
    graph = simplify(rig.old.runner, data, [evidence.loss], {"training": rig.setup.train_feeds})
    penalties = split_loss(graph, evidence.loss).penalties
    by_name = {name: (each.l1, each.l2) for each in penalties for name in each.weight.names}
    return {k.index: by_name[k.parts[0]] for k in rig.setup.links if k.parts[0] in by_name}


def _coefficients(regularizer: Any) -> Coefficients:
    return float(getattr(regularizer, "l1", 0.0)), float(getattr(regularizer, "l2", 0.0))


def _total(evidence: Evidence, step: Step, penalties: Mapping[int, Coefficients]) -> float:
    links = evidence.rig.setup.pairing.links
    values = ((links[i].gather(step.state), *each) for i, each in penalties.items() if any(each))
    return sum(l1 * float(np.abs(w).sum()) + l2 * norm(w) ** 2 for w, l1, l2 in values)


def _spelled(coefficients: Coefficients) -> str:
    numbers = ", ".join(show(number) for number in coefficients if number)
    kind = "L1" * bool(coefficients[0]) + "L2" * bool(coefficients[1])
    return f"{kind}({numbers})" if kind else "no penalty"


def _surplus(evidence: Evidence, step: Step, index: int) -> float | None:
    """How many times the weight TF1's gradient has more than the port's."""
    if index not in step.tf1.gradients or index not in step.port.gradients:
        return None
    weight = evidence.rig.setup.pairing.links[index].value(step.state)
    return factor_between(step.tf1.gradients[index] - step.port.gradients[index], weight)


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
