"""Propose causes for an update that differs. Each fix is tried before its cause is named."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import keras

from tfparity import compat
from tfparity.checking.findings import at_weight, show
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.mending import Proposal, mends, replaced, with_constraints, with_settings
from tfparity.diagnosis.old_optimizer import OldOptimizer, old_optimizer
from tfparity.diagnosis.rules.evidence import UNKNOWN, at_update, constants_near
from tfparity.diagnosis.rules.optimizer_rules import other_rule
from tfparity.diagnosis.rules.optimizer_settings import differences, estimates, guesses
from tfparity.diagnosis.rules.rates import Change
from tfparity.graph.flow import Node, node_name
from tfparity.weights.optimizer_state import rate_at

MOST_TRIED, FEW_TRIED = 14, 2  # each costs a trace of the port; the second is for a large one
FAMILIES = {"Momentum": "SGD", "AdamW": "Adam", "AdamWeightDecay": "Adam", "RMSProp": "RMSprop"}


def confirmed(evidence: Evidence, step: Step) -> Finding | None:
    if not evidence.stepper.reading.shares_gradients or evidence.group.optimizer is None:
        return None
    most = FEW_TRIED if evidence.rig.old.large else MOST_TRIED
    proposals = itertools.islice(_proposals(evidence, step), most)
    return next((each.finding for each in proposals if mends(evidence, each)), None)


def _proposals(evidence: Evidence, step: Step) -> Iterator[Proposal]:
    old, port = old_optimizer(evidence, evidence.group), evidence.group.optimizer
    yield from _several_optimizers(evidence, step)
    if old and _family(port) not in (None, _family(old.optimizer)):
        cause = f"TF1's optimizer is {old.name}, the port's is {type(port).__name__}"
        yield _other_class(evidence, old, cause, None, None)
        return
    known = differences(evidence, old)
    if known:
        yield _changed(evidence, known)
    yield from _constraints(evidence, step)
    if old and type(port) is not type(old.optimizer):
        yield _other_class(evidence, old, *other_rule(evidence, step, old), known)
    for change in estimates(evidence, step):
        yield _changed(
            evidence, [change, *(c for c in known if c.settings.keys() != change.settings.keys())]
        )
    if old is None:
        for change in guesses(evidence, _constants(evidence)):
            yield _changed(evidence, [change, *known])


def _family(optimizer: Any) -> str | None:
    """None for a rule of the user's own."""
    homes = ("keras.", "tfparity.compat.")
    names = [c.__name__ for c in type(optimizer).__mro__ if c.__module__.startswith(homes)]
    name = names[0].removeprefix("Keras2")
    return None if name.endswith("Optimizer") else FAMILIES.get(name, name)


def _changed(evidence: Evidence, changes: Sequence[Change]) -> Proposal:
    settings = {name: value for change in changes for name, value in change.settings.items()}
    cause = "; ".join(change.cause for change in changes)
    fix = "; ".join(change.fix for change in changes)
    slug = next((change.difference for change in changes if change.difference), None)
    group = evidence.group
    finding = at_update(evidence, cause, fix, slug)
    if len(evidence.stepper.reading.optimizers) > 1:
        cause = f"for the weights of LAYER, {cause}"
        finding = at_weight(
            evidence.rig, "update", evidence.in_flow_order(group.indices)[0], cause, fix, slug
        )
    return Proposal(finding, with_settings(group.optimizer, settings), group.indices)


def _other_class(
    evidence: Evidence,
    old: OldOptimizer,
    cause: str,
    slug: str | None,
    index: int | None,
    known: Sequence[Change] = (),
) -> Proposal:
    fix = f"use `{_class_name(old.optimizer)}`"
    # A default that differs goes with the class.
    others = [change for change in known if change.settings.keys() != {"epsilon"}]
    cause, fix = (
        "; ".join([cause, *(c.cause for c in others)]),
        "; ".join([fix, *(c.fix for c in others)]),
    )
    finding = at_update(evidence, cause, fix, slug)
    if index is not None:
        finding = at_weight(evidence.rig, "update", index, cause, fix, slug)
    return Proposal(
        finding, replaced(evidence.group.optimizer, old.optimizer), evidence.group.indices
    )


def _class_name(optimizer: Any) -> str:
    name = type(optimizer).__name__
    ours = getattr(compat, name, None) is type(optimizer)
    return f"tfparity.compat.{name}" if ours else f"keras.optimizers.{name}"


def _several_optimizers(evidence: Evidence, step: Step) -> Iterator[Proposal]:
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


def _later_writes(evidence: Evidence, index: int) -> list[Node]:
    """TF1 applies a constraint by assigning the weight once more."""
    runner, reading = evidence.rig.old.runner, evidence.stepper.reading
    name = evidence.rig.setup.pairing.links[index].parts[0]
    assert evidence.rig.old.training is not None
    step = runner.flow.needed(
        [*evidence.rig.old.training.targets, *itertools.chain(*reading.afterwards)]
    )
    writes = [n for n in runner.flow.in_order(step) if name in runner.written_by(n)]
    return [node for node in writes if node is not evidence.stepper.trained[name].write]


def _constraints(evidence: Evidence, step: Step) -> Iterator[Proposal]:
    rig, failing = evidence.rig, evidence.failing(step, "update")
    weight, again = rig.port.weights[failing[0]], _later_writes(evidence, failing[0])
    given = type(weight.constraint).__name__
    if weight.constraint and not again:
        cause = f"LAYER has the constraint {given}, unlike TF1's weight"
        fix = "remove it, unless the TF1 script ran it after each step"
        finding = at_weight(rig, "update", failing[0], cause, fix)
        yield Proposal(finding, with_constraints([(weight, None)]), failing[:1])
    for spelling, constraint in _stock_constraints(evidence, again, weight) if again else ():
        theirs = f"has {given}, which acts otherwise" if weight.constraint else "has none"
        cause = f"TF1 applies a constraint to the {weight.name} after each step, LAYER {theirs}"
        finding = at_weight(rig, "update", failing[0], cause, f"give it `{spelling}`")
        yield Proposal(finding, with_constraints([(weight, constraint)]), failing[:1])


def _stock_constraints(
    evidence: Evidence, writes: list[Node], weight: Any
) -> Iterator[tuple[str, Any]]:
    flow = evidence.rig.old.runner.flow
    own = {each.write.name for each in evidence.stepper.trained.values()}
    nodes = flow.in_order(flow.upstream((node.name for node in writes), own) - own)
    kinds = {node.op for node in nodes}
    bounds = [n for n in nodes if n.op in ("Minimum", "Maximum", "ClipByValue")]
    numbers = sorted({v for n in bounds for v in map(flow.scalar, n.inputs) if v is not None})
    if "Sum" in kinds:
        axes = next(flow.constant(node.inputs[1]) for node in nodes if node.op == "Sum")
        axis = 0 if axes is None else axes.ravel().tolist()
        suffix = "" if axis in (0, [0]) else f"axis={axis}"
        for limit in numbers[-1:]:
            yield (
                f"MaxNorm({', '.join(filter(None, [show(limit), suffix]))})",
                keras.constraints.MaxNorm(limit, axis),
            )
        for low, high in itertools.combinations(numbers[-2:], 2):
            spelling = ", ".join(filter(None, [show(low), show(high), suffix]))
            yield f"MinMaxNorm({spelling})", keras.constraints.MinMaxNorm(low, high, axis=axis)
        yield f"UnitNorm({suffix})", keras.constraints.UnitNorm(axis)
    elif len(numbers) == 2 and math.isfinite(numbers[1]):
        spelling = f"lambda w: keras.ops.clip(w, {show(numbers[0])}, {show(numbers[1])})"
        yield spelling, lambda w: keras.ops.clip(w, *numbers)
    else:
        yield "NonNeg()", keras.constraints.NonNeg()


def _constants(evidence: Evidence) -> list[float]:
    """The numbers in TF1's update of one weight."""
    flow, trained, state = (
        evidence.rig.old.runner.flow,
        evidence.group.trained,
        evidence.rig.old.state,
    )
    gradients = {node_name(each.gradient) for each in evidence.stepper.trained.values()}
    names = flow.upstream([trained.write.name], gradients)
    held = [
        float(str(state[n]))
        for n in names
        if n in state and not state[n].shape and state[n].dtype.kind == "f"
    ]
    return sorted({*held, *filter(None, (flow.scalar(f"{name}:0") for name in names))})


def unknown(evidence: Evidence, step: Step) -> Finding:
    """Say where the steps part, and what each side does there."""
    failing, (run, number, _) = evidence.failing(step, "update"), evidence.taken(step)
    when = f"{run} (step {number + 1:,})"
    if not evidence.stepper.reading.shares_gradients:
        own = "TF1's train op" if not evidence.group.trained.gradient else "the port's train_step"
        cause = f"{UNKNOWN}: {own} has a hand-written update, and {when} the steps differ"
        return at_update(evidence, cause, "compare the losses and the update rules")
    cause = f"{UNKNOWN}: on the same gradients, {when}, the steps differ"
    if step.steering.gradients > 1:
        cause += " once the gradients are large, as with other clipping"
    fix = "compare the update rules, and what is done to gradients before them"
    if again := _later_writes(evidence, failing[0]):
        numbers = (
            ", ".join(map(show, constants_near(evidence.rig.old.runner.flow, again))) or "none"
        )
        cause += (
            f" for LAYER, which TF1 also writes in {again[0].name}, as a constraint or a decay does"
        )
        return at_weight(
            evidence.rig,
            "update",
            failing[0],
            cause,
            f"compare that write, whose constants are {numbers}",
        )
    if len(failing) < len(step.measures["update"]) / 2:
        return at_weight(evidence.rig, "update", failing[0], f"{cause} for LAYER", fix)
    return at_update(evidence, cause, fix)
