"""Propose causes for an update that differs. Each fix is tried before its cause is named."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from tfparity import compat
from tfparity.checking.findings import at_weight
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.runs import BROKEN
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.mending import (
    Proposal,
    mends,
    replaced,
    with_settings,
)
from tfparity.diagnosis.old_optimizer import OldOptimizer, old_optimizer
from tfparity.diagnosis.rules.constraints import constraints, decay_afterwards
from tfparity.diagnosis.rules.evidence import at_update
from tfparity.diagnosis.rules.groups import factor_on_some, several_optimizers
from tfparity.diagnosis.rules.optimizer_rules import other_rule
from tfparity.diagnosis.rules.optimizer_settings import differences, estimates, guesses
from tfparity.diagnosis.rules.rates import Change
from tfparity.ports.port import is_library_object

MOST_TRIED, FEW_TRIED = 16, 2  # each costs a trace of the port; the second is for a large one
FAMILIES = {"Momentum": "SGD", "AdamW": "Adam", "AdamWeightDecay": "Adam", "RMSProp": "RMSprop"}


def guarded(evidence: Evidence, step: Step) -> Finding | None:
    """Only a gradient that is not finite parts the two, and TF1's weights stay finite."""
    if {taken.run for taken in evidence.steps if taken.step.failing("update")} != {BROKEN}:
        return None
    cause = (
        "TF1 guards its step against gradients that are not finite; the port does not do so alike"
    )
    return at_update(evidence, cause, "zero them, or skip the step, as TF1 does")


def confirmed(evidence: Evidence, step: Step) -> Finding | None:
    if evidence.group.optimizer is None:
        return None
    most = FEW_TRIED if evidence.rig.old.large else MOST_TRIED
    proposals = itertools.islice(_proposals(evidence, step), most)
    return next((each.finding for each in proposals if mends(evidence, each)), None)


def _proposals(evidence: Evidence, step: Step) -> Iterator[Proposal]:
    if not evidence.stepper.reading.shares_gradients:
        changes = itertools.chain(estimates(evidence, step), guesses(evidence))
        yield from (_changed(evidence, [change]) for change in changes)
        return
    old, port = old_optimizer(evidence, evidence.group), evidence.group.optimizer
    yield from several_optimizers(evidence, step)
    if old and _family(port) not in (None, _family(old.optimizer)):
        cause = f"TF1's optimizer is {old.name}, the port's is {type(port).__name__}"
        yield _other_class(evidence, old, cause, None, None)
        return
    known = differences(evidence, old)
    # A setting may differ and do no harm, as when the port's `train_step` clips by itself.
    yield from (
        _changed(evidence, [one]) for one in known if known[1:] and not evidence.rig.old.large
    )
    if known:
        yield _changed(evidence, known)
    yield from constraints(evidence, step)
    other_class = old and type(port) is not type(old.optimizer)
    if old and other_class and is_library_object(port):
        yield _other_class(evidence, old, *other_rule(evidence, step, old), known)
    for change in estimates(evidence, step):
        yield _changed(
            evidence, [change, *(c for c in known if c.settings.keys() != change.settings.keys())]
        )
    yield from factor_on_some(evidence)
    yield from decay_afterwards(evidence)
    if old and other_class and not is_library_object(port):
        yield _other_class(evidence, old, *other_rule(evidence, step, old), known)
    if old is None or not evidence.group.trained.settings:  # it has no kernel that names them
        yield from (_changed(evidence, [change, *known]) for change in guesses(evidence))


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
