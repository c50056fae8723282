"""Propose that TF1 steps some weights otherwise than the rest."""

from collections.abc import Iterator

import keras

from tfparity.checking.findings import at_weight, show
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.mending import (
    Proposal,
    replaced,
    twin_of,
)
from tfparity.diagnosis.old_optimizer import old_optimizer
from tfparity.diagnosis.rules.evidence import factor_between, small_step
from tfparity.ports.port import is_library_object
from tfparity.weights.optimizer_state import rate_at, schedule_of


def several_optimizers(evidence: Evidence, step: Step) -> Iterator[Proposal]:
    port, weights = evidence.group.optimizer, evidence.rig.port.weights
    groups = [group for group in evidence.schedule.groups if group.optimizer is port]
    olds = [old for group in groups if (old := old_optimizer(evidence, group))]
    kinds = {(old.name, show(rate_at(old.optimizer, 0))): None for old in olds}
    if len(olds) != len(groups) or len(kinds) < 2:
        return
    chosen = {
        id(weights[i]): old.optimizer
        for g, old in zip(groups, olds, strict=True)
        for i in g.indices
    }
    several = keras.optimizers.MultiOptimizer(
        lambda weight: chosen.get(id(weight), olds[0].optimizer)
    )
    one_kind = len({name for name, _ in kinds}) == 1
    words = [rate if one_kind else f"{name} at {rate}" for name, rate in kinds]
    own = olds[next(i for i, group in enumerate(groups) if group is evidence.group)]
    own_rate = show(rate_at(own.optimizer, 0))
    things = "learning rates" if one_kind else "optimizers"
    cause = (
        f"TF1 uses the {things} {' and '.join(sorted(words))}: "
        f"{own_rate if one_kind else own.name} for LAYER, and the port has one optimizer for all"
    )
    fix = "give each group of weights its own optimizer, with `keras.optimizers.MultiOptimizer`"
    finding = at_weight(evidence.rig, "update", evidence.failing(step, "update")[0], cause, fix)
    yield Proposal(finding, replaced(port, several), [i for group in groups for i in group.indices])


def factor_on_some(evidence: Evidence) -> Iterator[Proposal]:
    """As when the biases learn twice as fast."""
    group, step = evidence.group, small_step(evidence, 1.0)
    if not step or not (failing := evidence.failing(step, "update")):
        return
    port, factor = group.optimizer, factor_between(*evidence.changes(step, failing[0]))
    if not factor or len(failing) == len(group.indices) or not is_library_object(port):
        return
    factor, odd = float(f"{factor:.3g}"), {id(evidence.rig.port.weights[i]) for i in failing}
    schedule, rate = schedule_of(port), rate_at(port, 0)
    faster = twin_of(port, {"learning_rate": rate * factor})
    usual = twin_of(port, {})
    several = keras.optimizers.MultiOptimizer(lambda w: faster if id(w) in odd else usual)
    name = evidence.rig.port.weights[failing[0]].name
    cause = f"TF1's step for the {name} of LAYER is {show(factor)} times the port's"
    fix = f"scale its learning rate by {show(factor)}, with `keras.optimizers.MultiOptimizer`"
    if not schedule:
        finding = at_weight(evidence.rig, "update", failing[0], cause, fix)
        yield Proposal(finding, replaced(port, several), group.indices)
