"""The writes of a graph that no train op runs. The graph does not say whether its script did."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from tfparity.graph.assignments import WHOLE_WRITES
from tfparity.graph.flow import ADDS, COPIES, RESHAPES, VARIABLES, Flow, Node, node_name
from tfparity.graph.runner import GraphRunner
from tfparity.graph.training import Trained, Training, describe_step, last_ops, slots_read
from tfparity.graph.weights import Weight

# An "update" changes a variable by what it holds or by the data. The other kinds are no part of a
# step, though a port's step may also move a "copy", such as a target network.
type Kind = Literal[
    "update", "copy", "setter", "reset", "train op", "frozen layer's update", "unused update"
]
REPLACES = WHOLE_WRITES | {"ScatterUpdate", "ResourceScatterUpdate"}
LINEAR = COPIES | RESHAPES | ADDS | {"Sub"}


@dataclass(frozen=True)
class Write:
    node: Node
    variable: str
    kind: Kind
    reads_data: bool


def writes_beside(
    runner: GraphRunner, run: Iterable[str], data: Iterable[str], weights: Sequence[Weight]
) -> list[Write]:
    """The writes that are not `run`, to variables that those ops read. Initializers are left out.

    `data` are the inputs and the labels.
    """
    flow, step = runner.flow, runner.flow.needed(run)
    of_data, rewritten = flow.downstream(data), runner.written_when(step)
    waiting = defaultdict(list)
    for node in flow.nodes.values():
        for name in runner.written_by(node)[:1]:
            if node.name not in step and node.name != f"{name}/Assign":
                waiting[name].append(node)

    found, statistics = [], _idle_statistics(weights, rewritten)
    queue = [name for name in waiting if name in step]
    for name in queue:
        for node in waiting[name]:
            behind = [flow[other] for other in flow.upstream(node.inputs[1:])]
            kind = _kind(runner, node, flow[name], behind, reads_data=node.name in of_data)
            if kind == "copy" and name in rewritten and flow[name] in behind:
                kind = "update"  # a trained weight is pulled towards another, as to where it began
            kind = "frozen layer's update" if kind == "update" and name in statistics else kind
            found.append(Write(node, name, kind, node.name in of_data))
            if kind == "update":  # what it reads matters too, such as a count for each centre
                queue += [n.name for n in behind if n.name in waiting and n.name not in queue]
    order = {name: number for number, name in enumerate(flow.nodes)}
    return sorted(found, key=lambda write: order[write.node.name])


def _kind(
    runner: GraphRunner, write: Node, variable: Node, behind: list[Node], *, reads_data: bool
) -> Kind:
    if "Apply" in write.op:
        return "train op"
    if reads_data:
        return "update"
    read = {node for node in behind if node.op in VARIABLES}
    if not read and any(node.op.startswith("Placeholder") for node in behind):
        return "setter"
    if not read and write.op in REPLACES:
        return "reset"
    copied = runner.flow.origin(write.inputs[-1], COPIES | RESHAPES).op in VARIABLES
    alike = [node for node in read - {variable} if node.declared_shape == variable.declared_shape]
    blended = bool(alike and variable.declared_shape) and _is_linear(runner.flow, behind)
    return "copy" if (copied and write.op in REPLACES) or blended else "update"


def _is_linear(flow: Flow, behind: list[Node]) -> bool:
    """Whether the arrays among these nodes are only scaled and added."""
    arrays = {node.name for node in behind if node.op in VARIABLES and node.declared_shape}
    for node in flow.in_order(node.name for node in behind):
        count = sum(parent.name in arrays for parent in flow.parents(node))
        if count and not (node.op in LINEAR or (node.op == "Mul" and count == 1)):
            return False
        if count:
            arrays.add(node.name)
    return True


def _idle_statistics(weights: Sequence[Weight], rewritten: set[str]) -> set[str]:
    """Moving statistics that another call of their layer updates, or whose layer is frozen."""

    def layer(weight: Weight) -> str:
        return weight.name.rpartition("/")[0]

    scales = [weight for weight in weights if weight.role in ("gamma", "beta") and layer(weight)]
    frozen = {layer(weight) for weight in scales if rewritten.isdisjoint(weight.parts)}
    return {
        part
        for weight in weights
        for part in weight.parts
        if weight.role in ("mean", "variance") and (part in rewritten or layer(weight) in frozen)
    }


def training_by_hand(
    runner: GraphRunner, inputs: Sequence[str], outputs: Sequence[str], weights: Sequence[Weight]
) -> Training | None:
    """A step that learns from the data with no call of `tf.gradients`, such as the delta rule."""
    flow, forward = runner.flow, runner.flow.upstream(outputs)
    learning = {part for w in weights if w.role not in ("mean", "variance") for part in w.parts}
    kernels = {part for weight in weights if weight.anchor for part in weight.parts}
    after = {node.name for node in flow.walk(inputs, flow.dependants)} - flow.needed(outputs)
    writes = defaultdict(list)
    for node in flow.in_order(after):
        for name in runner.written_by(node):
            if node.name != f"{name}/Assign":
                writes[name].append(node)
    if kernels.isdisjoint(writes):
        return None
    slots = slots_read(runner, writes, forward, set(map(node_name, outputs)))
    variables = {
        name: Trained("", None, slots[name], "hand-written", {}, {}, nodes[0])
        for name, nodes in writes.items()
        if name in learning
    }
    own = [name for weight in variables for name in (weight, *slots[weight])]
    targets = last_ops(runner, (node.name for name in own for node in writes[name]))
    return describe_step(runner, None, targets, variables, forward)
