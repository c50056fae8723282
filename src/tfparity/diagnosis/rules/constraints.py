"""Propose the constraint that TF1 applies to a weight after each step, or that it has none."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import keras

from tfparity.checking.findings import at_weight, show
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.mending import (
    Proposal,
    with_constraints,
)
from tfparity.diagnosis.rules.evidence import factor_between, small_step
from tfparity.graph.flow import Node, ops
from tfparity.graph.training import on_new_weight

BOUNDS = ops("Minimum Maximum ClipByValue")


def later_writes(evidence: Evidence, index: int) -> list[Node]:
    """TF1 applies a constraint by assigning the weight once more."""
    runner, reading = evidence.rig.old.runner, evidence.stepper.reading
    name = evidence.rig.setup.pairing.links[index].parts[0]
    step = runner.flow.needed(reading.old_ops)
    writes = [n for n in runner.flow.in_order(step) if name in runner.written_by(n)]
    return [node for node in writes if node is not evidence.stepper.trained[name].write]


def _constraining(evidence: Evidence, index: int) -> list[Node]:
    """The ops that TF1 applies to the weight once it is stepped."""
    flow, name = evidence.rig.old.runner.flow, evidence.rig.setup.pairing.links[index].parts[0]
    own = {each.write.name for each in evidence.stepper.trained.values()}
    later = flow.upstream((node.name for node in later_writes(evidence, index)), own) - own
    trained = evidence.stepper.trained[name]
    nodes = flow.in_order(later or on_new_weight(flow, trained.gradient, trained.write))
    return nodes if any(node.op in BOUNDS | ops("Sum GreaterEqual Relu") for node in nodes) else []


def constraints(evidence: Evidence, step: Step) -> Iterator[Proposal]:
    rig, failing = evidence.rig, evidence.failing(step, "update")
    weight, again = rig.port.weights[failing[0]], _constraining(evidence, failing[0])
    given = type(weight.constraint).__name__
    if weight.constraint and not again:
        cause = f"LAYER has the constraint {given}, unlike TF1's weight"
        fix = "remove it, unless the TF1 script ran it after each step"
        finding = at_weight(rig, "update", failing[0], cause, fix)
        yield Proposal(finding, with_constraints([(weight, None)]), failing[:1])
    for spelling, constraint in _stock_constraints(evidence, again) if again else ():
        theirs = f"has {given}, which acts otherwise" if weight.constraint else "has none"
        cause = f"TF1 applies a constraint to the {weight.name} after each step, LAYER {theirs}"
        finding = at_weight(rig, "update", failing[0], cause, f"give it `{spelling}`")
        yield Proposal(finding, with_constraints([(weight, constraint)]), failing[:1])


def decay_afterwards(evidence: Evidence) -> Iterator[Proposal]:
    """With no gradient, only a decay moves a weight."""
    rig, step = evidence.rig, small_step(evidence, 0.0)
    failing = evidence.failing(step, "update") if step else []
    if not step or not failing or not later_writes(evidence, failing[0]):
        return
    if factor := factor_between(step.tf1.weights[failing[0]], step.port.weights[failing[0]]):
        factor, weights = round(factor, 7), [rig.port.weights[index] for index in failing]
        cause = f"TF1 decays the {weights[0].name} of LAYER by a further {factor} after each step"
        others = f", and {len(failing) - 1} more weights," * (len(failing) > 1)
        fix = f"give it{others} the constraint `lambda w: {factor} * w`"
        decays = with_constraints([(weight, lambda w: factor * w) for weight in weights])
        yield Proposal(at_weight(rig, "update", failing[0], cause, fix), decays, failing)


def _stock_constraints(evidence: Evidence, nodes: list[Node]) -> Iterator[tuple[str, Any]]:
    flow = evidence.rig.old.runner.flow
    kinds = {node.op for node in nodes}
    bounds = [n for n in nodes if n.op in BOUNDS]
    numbers = sorted(
        {
            v
            for n in bounds
            for v in map(flow.scalar, n.inputs)
            if v is not None and math.isfinite(v)
        }
    )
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
    elif len(numbers) == 2:
        spelling = f"lambda w: keras.ops.clip(w, {show(numbers[0])}, {show(numbers[1])})"
        yield spelling, lambda w: keras.ops.clip(w, *numbers)
    else:
        yield "NonNeg()", keras.constraints.NonNeg()
