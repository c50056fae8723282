"""Give a graph that was saved in training mode an inference mode as well.

In that mode batch norm reads its moving statistics, and each mask or noise is its mean.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.graph.editing import Editor, data_inputs
from tfparity.graph.flow import ADDS, COPIES, RESHAPES, Array, Flow, Node, node_name, ops
from tfparity.graph.noise import RANDOM
from tfparity.graph.runner import GraphRunner
from tfparity.graph.weights import FUSED_NORMS

SWITCH = "derived/training:0"
LINEAR = COPIES | RESHAPES | ADDS | ops("Sub Mul RealDiv")
KEEPS_BELOW = {"Less": True, "LessEqual": True, "Greater": False, "GreaterEqual": False}
NO_DRAW = -1.0  # stands for a uniform number, and tells a mask to be its mean


@dataclass(frozen=True)
class Statistic:
    """A batch's mean or variance, and the variable that averages it."""

    tensor: str
    variable: str
    write: str


@dataclass(frozen=True)
class InferenceForm:
    """What a run in inference is given."""

    feeds: dict[str, Array] = field(default_factory=dict)
    draws: dict[str, float] = field(default_factory=dict)  # for random ops, in place of noise


def statistics(runner: GraphRunner, outputs: Sequence[str]) -> list[Statistic]:
    """Those that the outputs take from the batch, while they never read the variable."""
    flow, found = runner.flow, []
    read = flow.upstream(outputs)
    holes = [name for name in read if flow[name].op.startswith("Placeholder")]
    forward = read & flow.downstream(holes)
    writes = [(node, name) for node in flow.nodes.values() for name in runner.written_by(node)]
    for write, variable in writes:
        if "Assign" not in write.op or variable not in runner.model.values or write.caller:
            continue
        before = list(
            flow.walk(
                write.inputs[1:], lambda n: flow.parents(n) if n.op in LINEAR else [], forward
            )
        )
        between = [write, *(node for node in before if node.name not in forward)]
        tensors = {t for node in between for t in node.inputs if node_name(t) in forward}
        if len(tensors) != 1 or not flow.fetchable(flow[tensor := tensors.pop()]):
            continue
        fused = flow[tensor].op in FUSED_NORMS and not tensor.endswith(":0")
        shape, size = runner.shape(tensor), runner.model.values[variable].size
        averages = flow[variable] in before and tf.TensorShape(shape).num_elements() == size
        if fused or (averages and variable not in read):
            found.append(Statistic(tensor, _debiased(flow, variable, writes), write.name))
    return found


def _debiased(flow: Flow, variable: str, writes: list[tuple[Node, str]]) -> str:
    """With `zero_debias`, a variable of its own takes the average, and the other is set from it."""
    if not variable.endswith("/biased"):
        return variable
    after = flow.downstream([variable])
    return next((v for node, v in writes if node.name in after and v != variable), variable)


def random_ops(flow: Flow, outputs: Iterable[str]) -> list[Node]:
    nodes = flow.in_order(flow.upstream(outputs))
    return [node for node in nodes if node.op in RANDOM and not node.caller]


def masks_of(flow: Flow, site: Node, live: set[str]) -> list[Node]:
    """The ops that make a mask of a random op's uniform numbers."""

    def onward(node: Node) -> list[Node]:
        return flow.children(node) if node is site or node.op in COPIES | ADDS | {"Mul"} else []

    near = flow.nearby(site, onward, 6) if RANDOM[site.op] == "uniform" else []
    return [n for n in near if n.name in live and (n.op == "Floor" or n.op in KEEPS_BELOW)]


def derive(
    runner: GraphRunner, outputs: Sequence[str], moving: list[Statistic], silent: list[Node]
) -> tuple[Any, InferenceForm]:
    """A copy of the runner's graph that has both modes. Every tensor keeps its name."""
    graph_def = tf.compat.v1.GraphDef()
    graph_def.CopyFrom(runner.graph_def)
    rewriter, form = _Rewriter(runner, graph_def), InferenceForm()
    if moving:
        rewriter.use_moving(moving)
        form.feeds[SWITCH] = np.asarray(False)
    live = runner.flow.upstream(outputs)
    for site in silent:
        masks = masks_of(runner.flow, site, live)
        mean = 0.5 if RANDOM[site.op] == "uniform" else 0.0
        form.draws[site.name] = NO_DRAW if masks else mean
        for mask in masks:
            rewriter.use_mean(site, mask, live)
    return graph_def, form


class _Rewriter:
    def __init__(self, runner: GraphRunner, graph_def: Any) -> None:
        self.runner, self.flow = runner, runner.flow
        self.editor = Editor(graph_def.node, in_function=False)
        self.nodes = {node.name: node for node in graph_def.node}

    def use_moving(self, found: list[Statistic]) -> None:
        self.editor.constant(node_name(SWITCH), True, tf.bool)
        by_node: dict[str, dict[str, Statistic]] = {}
        for statistic in found:
            outputs = by_node.setdefault(node_name(statistic.tensor), {})
            outputs.setdefault(statistic.tensor.rpartition(":")[2], statistic)
        moved = {}
        for name, outputs in by_node.items():
            node = self.nodes[name]
            if node.op in FUSED_NORMS and outputs.keys() == {"1", "2"}:
                moved[name] = self._switch_fused(node, outputs["1"], outputs["2"])
            elif outputs.keys() == {"0"}:
                self._switch_statistic(node, outputs["0"])
        # Of a fused norm's outputs only the first is switched.
        for node in self.editor.nodes:
            for i, tensor in enumerate(node.input):
                name, _, index = tensor.partition(":")
                if name in moved and index not in ("", "0"):
                    node.input[i] = f"{moved[name]}:{index}"

    def _switch_fused(self, node: Any, mean: Statistic, variance: Statistic) -> str:
        training, inference = (self.editor.displace(node, m) for m in ("training", "inference"))
        inference.attr["is_training"].b = False
        inference.input[3:5] = [
            self._read(s, f"{node.name}/{s.tensor[-1]}") for s in (mean, variance)
        ]
        self._merge(node, self.editor.output(inference), self.editor.output(training))
        return str(training.name)

    def _switch_statistic(self, node: Any, statistic: Statistic) -> None:
        editor, name = self.editor, f"{node.name}/inference"
        shape = editor.constant(f"{name}/shape", self.runner.shape(statistic.tensor), tf.int32)
        dtype = self.runner.dtype(statistic.tensor)
        moving = editor.add(name, "Reshape", [self._read(statistic, name), shape], T=dtype)
        self._merge(node, moving, editor.output(editor.displace(node, "training")))

    def _read(self, statistic: Statistic, scope: str) -> str:
        """A copy of the variable, made before an update that the forward pass itself may run."""
        variable, name = self.flow[statistic.variable], f"{scope}/moving"
        dtype = variable.attr["dtype"]
        self.nodes[statistic.write].input.append(f"^{name}")
        if variable.op == "VarHandleOp":
            return self.editor.add(name, "ReadVariableOp", [variable.output], dtype=dtype)
        return self.editor.add(name, "Snapshot", [variable.output], T=dtype)

    def _merge(self, node: Any, inference: str, training: str) -> None:
        dtype = self.runner.dtype(f"{node.name}:0")
        for i, tensor in enumerate((inference, training)):
            self.editor.add(f"{node.name}/mode_{i}", "Switch", [tensor, SWITCH], T=dtype)
        sides = [f"{node.name}/mode_{i}:{i}" for i in range(2)]
        self.editor.replace(node, "Merge", sides, T=dtype, N=tf.compat.v1.AttrValue(i=2))

    def use_mean(self, site: Node, mask: Node, live: set[str]) -> None:
        """A flag cannot be fed into a loop, so the random op's own value says which mode it is."""
        flow, editor, dtype = self.flow, self.editor, self.runner.dtype(site.output)
        noisy = flow.downstream([site.name])

        def add(name: str, op: str, *inputs: str) -> str:
            return editor.add(f"{mask.name}/inference/{name}", op, inputs, T=dtype)

        zero, one = (
            editor.constant(f"{mask.name}/inference/{i}", i, dtype, site.output) for i in (0, 1)
        )
        silenced = add("silenced", "Less", site.output, zero)
        test = flow.origin(mask.inputs[0]) if mask.op == "Floor" else mask
        index = next(i for i, tensor in enumerate(test.inputs) if node_name(tensor) not in noisy)
        share = test.inputs[index]
        if mask.op == "Floor":
            means = {mask.name: share}
        else:
            if KEEPS_BELOW[mask.op] != (index == 1):
                share = add("share", "Sub", one, share)
            means = {}
            for i, reader in enumerate(n for n in flow.children(mask) if n.name in live):
                if reader.op == "Cast":
                    means[reader.name] = share
                elif reader.op.startswith("Select"):
                    _, kept, dropped = data_inputs(self.nodes[reader.name])
                    gain = add(f"gain_{i}", "Mul", add(f"span_{i}", "Sub", kept, dropped), share)
                    means[reader.name] = add(f"mean_{i}", "AddV2", gain, dropped)
        for name, mean in means.items():
            drawn = editor.output(editor.displace(self.nodes[name], "training"))
            editor.replace(self.nodes[name], "SelectV2", [silenced, mean, drawn], T=dtype)
