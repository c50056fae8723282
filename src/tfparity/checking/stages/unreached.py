"""The gaps of an update: what either side's step may do, and no trial was sure to make it do."""

import math
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from tfparity.checking.ledger.duties import SMALLEST
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.runs import Runs
from tfparity.checking.stages.stepping import Stepper
from tfparity.checking.verdict import Gap
from tfparity.graph.flow import Flow, Node
from tfparity.graph.taps import CLIPS, COMPARISONS

BY_EYE = "compare the two sides by eye, and --accept it"


class Limit(NamedTuple):
    """A constant with which a step compares, or at which it clips, what follows from the data."""

    node: Node
    value: float | None  # None if it is no constant
    reached: bool  # it follows the gradients, which the trials make tiny and huge


def unreached(evidence: Evidence, runs: Runs) -> Iterator[Gap]:
    training = evidence.rig.old.training
    if training is None:
        return
    if runs.untried:
        untried = textwrap.shorten(", ".join(map(str, runs.untried)), 80, placeholder=" and more")
        what = f"the update may change at steps {untried}, which were not tried"
        yield Gap("update", training.targets[0], what, BY_EYE)
    if evidence.rig.port.model.run_eagerly:
        what = (
            "the port runs eagerly, but its step was traced once, which hides state kept in Python"
        )
        yield Gap("update", "run_eagerly", what, "compile it without `run_eagerly`")
    old, port = _old_limits(evidence), _port_limits(evidence)
    sides = {"TF1": _without(old, port), "the port": _without(port, old)}
    # Scaled gradients would show a jump that only one side makes, but not two that are near.
    both = all(any(each.reached for each in own) for own in sides.values())
    for side, own in sides.items():
        for value, node in {e.value: e.node for e in own if both or not e.reached}.items():
            verb = "clips at" if node.op in CLIPS else "tests for"
            limit = f"{value:g}, which the other side does not" if value else "a computed limit"
            what = f"in its step, {side} {verb} {limit}. No trial was sure to come near it"
            yield Gap("update", node.name, what, BY_EYE)


def _without(limits: list[Limit], others: list[Limit]) -> list[Limit]:
    values = {f"{other.value:.6g}" for other in others if other.value}
    return [each for each in limits if not each.value or f"{each.value:.6g}" not in values]


def _old_limits(evidence: Evidence) -> list[Limit]:
    stepper, optimizers, runner = evidence.stepper, evidence.optimizers, evidence.rig.old.runner
    reading, flow = stepper.reading, runner.flow
    writes = [name for name in flow.needed(reading.old_ops) if runner.written_by(flow[name])]
    irregular = [name for name in optimizers.numbers if name not in optimizers.pairs.old_clocks]
    audited = [*evidence.rig.setup.outputs, *stepper.losses]
    gradients = [each.gradient for each in stepper.trained.values() if each.gradient]
    nodes = flow.upstream(writes) & flow.downstream([*reading.data, *irregular])
    nodes -= flow.upstream(audited)
    return _limits(stepper, flow, nodes, gradients)


def _port_limits(evidence: Evidence) -> list[Limit]:
    stepper, trace, flow = evidence.stepper, evidence.stepper.trace, evidence.stepper.trace.flow
    metrics = {trace.node_of(each.value) for each in evidence.rig.port.model.metrics_variables}
    clocks = {trace.node_of(variable) for variable, _ in evidence.optimizers.pairs.port_clocks}
    writes = {node.name: name for node, name in trace.writes if name not in metrics}
    numbers = {trace.node_of(each) for each in stepper.variables if each.shape.rank == 0}
    irregular = (numbers - clocks).intersection(writes.values())
    audited = [*trace.returned, *(trace.losses if stepper.losses else ())]
    nodes = flow.upstream(writes) & flow.downstream([*trace.inputs, *filter(None, irregular)])
    nodes -= flow.upstream(audited)
    return _limits(stepper, flow, nodes, trace.gradient_tensors)


def _limits(stepper: Stepper, flow: Flow, names: set[str], gradients: list[str]) -> list[Limit]:
    steered, before = stepper.reading.shares_gradients, flow.upstream(gradients)
    after = flow.downstream(gradients) - before if steered else set()
    # A huge gradient shows a clip's limit. A test on the way back repeats one of the loss.
    settled = dict.fromkeys(CLIPS, after) | dict.fromkeys(COMPARISONS, before)
    found = []
    for node in flow.in_order(names):
        if node.op in settled and not (stepper.losses and node.name in settled[node.op]):
            arrays = (flow.constant(tensor) for tensor in node.inputs)
            numbers = [a for a in arrays if a is not None and a.size == 1 and a.dtype.kind in "if"]
            values = [float(str(number.flat[0])) for number in numbers]
            limits = [value for value in values if SMALLEST < abs(value) < math.inf]
            found += [Limit(node, limit, node.name in after) for limit in limits]
            if node.op in CLIPS and not values and not steered:
                found.append(Limit(node, None, reached=False))
    return found
