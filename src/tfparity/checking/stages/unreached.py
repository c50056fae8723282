"""The gaps of an update: what either side's step may do, and no trial was sure to make it do."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfparity.checking.ledger.duties import LARGEST, SMALLEST
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.runs import Runs
from tfparity.checking.verdict import Gap
from tfparity.graph.flow import Flow, Node, ops
from tfparity.graph.timing import COMPARISONS

CLIPS = ops("Minimum Maximum ClipByValue")
LIMITS = CLIPS | COMPARISONS
BY_EYE = "compare the two sides by eye, and --accept it"


class Limit(NamedTuple):
    """A constant with which a step compares, or at which it clips, what follows from the data."""

    node: Node
    value: float
    reached: bool  # it follows the gradients, which the trials make tiny and huge


def unreached(evidence: Evidence, runs: Runs) -> Iterator[Gap]:
    training = evidence.rig.old.training
    if training is None:
        return
    if untried := ", ".join(map(str, runs.untried)):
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
            what = (
                f"in its step, {side} {'clips at' if node.op in CLIPS else 'tests for'} {value:g}. "
                "The other side has no such limit, and no trial was sure to come near it"
            )
            yield Gap("update", node.name, what, BY_EYE)


def _without(limits: list[Limit], others: list[Limit]) -> list[Limit]:
    values = {other.value for other in others}
    return [k for k in limits if not any(math.isclose(k.value, v, rel_tol=1e-6) for v in values)]


def _old_limits(evidence: Evidence) -> list[Limit]:
    stepper, optimizers, runner = evidence.stepper, evidence.optimizers, evidence.rig.old.runner
    reading, flow = stepper.reading, runner.flow
    writes = [name for name in flow.needed(reading.old_ops) if runner.written_by(flow[name])]
    irregular = [name for name in optimizers.numbers if name not in optimizers.pairs.old_clocks]
    audited = [*evidence.rig.setup.outputs, *stepper.losses]
    gradients = [each.gradient for each in stepper.trained.values() if each.gradient]
    nodes = flow.upstream(writes) & flow.downstream([*reading.data, *irregular])
    nodes -= flow.upstream(audited)
    return _limits(flow, nodes, gradients, steered=reading.shares_gradients)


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
    return _limits(flow, nodes, trace.gradient_tensors, steered=stepper.reading.shares_gradients)


def _limits(
    flow: Flow, names: Iterable[str], gradients: list[str], *, steered: bool
) -> list[Limit]:
    before = flow.upstream(gradients)
    after = flow.downstream(gradients) - before if steered else set()
    found = []
    for node in flow.in_order(names):
        # A huge gradient shows a clip's limit. A test on the way back repeats a forward one.
        if node.name not in (after if node.op in CLIPS else before) and node.op in LIMITS:
            reached = node.name in after
            arrays = (flow.constant(tensor) for tensor in node.inputs)
            numbers = [a for a in arrays if a is not None and a.size == 1 and a.dtype.kind in "if"]
            values = (float(str(number.flat[0])) for number in numbers)
            found += [Limit(node, v, reached) for v in values if SMALLEST < abs(v) < LARGEST]
    return found
