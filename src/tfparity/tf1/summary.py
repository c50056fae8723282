"""Describe a TF1 model: what a port of it has to match."""

import itertools
import math
import re
from dataclasses import dataclass, field
from typing import Any

from tfparity.errors import InputError
from tfparity.tf1 import endpoints, training
from tfparity.tf1.files import Tf1Model, read_model
from tfparity.tf1.flow import ADDS, COPIES, RESHAPES, Flow, Node
from tfparity.tf1.noise import RANDOM
from tfparity.tf1.program import Program
from tfparity.tf1.weights import ACTIVATIONS, FUSED_CELLS, Weight, epsilon_at, graph_weights

KINDS = {
    "Conv2D": "convolution",
    "Conv3D": "3-D convolution",
    "DepthwiseConv2dNative": "depthwise convolution",
    "Conv2DBackpropInput": "transposed convolution",
}
PLAIN_LAYERS = re.compile(r"(Max|Avg)Pool(3D)?|Resize\w+|LRN|Pad|MirrorPad")
ATTRIBUTES = ("strides", "ksize", "padding", "dilations", "data_format", "alpha", "align_corners")
USUAL = {"dilations": [1, 1, 1, 1], "data_format": "NHWC"}


@dataclass
class TensorInfo:
    name: str
    dtype: str
    shape: list[int | None] | None
    note: str = ""


@dataclass
class LayerInfo:
    name: str
    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, list[int]] = field(default_factory=dict)


@dataclass
class OptimizerInfo:
    name: str
    settings: dict[str, Any]
    slots: list[str]
    steps: int
    steps_basis: str


@dataclass
class Summary:
    kind: str
    tensorflow: str  # the version that wrote it, if recorded
    variables: dict[str, list[int]]
    moving_averages: dict[str, str]  # each averaged variable's shadow
    inputs: list[TensorInfo] = field(default_factory=list)
    labels: list[TensorInfo] = field(default_factory=list)
    outputs: list[TensorInfo] = field(default_factory=list)  # the likeliest first
    modes: list[TensorInfo] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    layers: list[LayerInfo] = field(default_factory=list)
    optimizers: list[OptimizerInfo] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)  # ops of the network that will never be run

    @property
    def parameters(self) -> int:
        shapes = [shape for layer in self.layers for shape in layer.weights.values()]
        return sum(map(math.prod, shapes or self.variables.values()))


def inspect(tf1_model: Any) -> Summary:
    """Describe a checkpoint, frozen graph, SavedModel or live `Session`."""
    model = read_model(tf1_model)
    variables = {name: list(value.shape) for name, value in model.values.items()}
    summary = Summary(model.kind, model.version, variables, training.shadows(model.values))
    if model.graph_def is not None:
        program = Program(model)
        try:
            _describe_graph(summary, model, program)
        finally:
            program.close()
    return summary


def _describe_graph(summary: Summary, model: Tf1Model, program: Program) -> None:
    flow, trainings = program.flow, training.find_trainings(program)
    summary.losses = [each.loss for each in trainings if each.loss]
    ends = endpoints.find_endpoints(program, next(iter(summary.losses), None))

    def info(tensor: str, note: str = "") -> TensorInfo:
        return TensorInfo(tensor, program.dtype(tensor).name, program.shape(tensor), note)

    for tensor in ends.inputs:
        summary.inputs.append(info(tensor))
        if decoded := endpoints.front_end(program, tensor):
            summary.inputs.append(info(decoded, "after decoding; pass it with --input"))
    summary.inputs += [info(t, "in training") for t in ends.loss_inputs if t not in ends.inputs]
    summary.labels = [info(tensor) for tensor in ends.labels]
    summary.outputs = [info(tensor, flow.origin(tensor).op) for tensor in ends.outputs]
    fetches = [*ends.outputs, *summary.losses, *(t for each in trainings for t in each.targets)]
    for tensor in endpoints.placeholders(program, fetches)[1]:
        node = flow[tensor]
        default = flow.constant(node.inputs[0]) if node.inputs else None
        notes = ["sets dropout"] * endpoints.sets_dropout(flow, node)
        notes += [] if default is None else [f"default {default}"]
        summary.modes.append(info(tensor, ", ".join(notes)))
    weights, _ = graph_weights(flow, model.values, ends.inputs, ends.outputs)
    summary.layers = _layers(flow, [w for w in weights if w.required], ends)
    summary.optimizers = [_optimizer(program, each) for each in trainings]
    summary.refused = endpoints.refusals(program)


def _attributes(node: Node) -> dict[str, Any]:
    found = {name: node.setting(name) for name in ATTRIBUTES if name in node.attr}
    return {name: value for name, value in found.items() if USUAL.get(name) != value}


def _layers(flow: Flow, weights: list[Weight], ends: endpoints.Endpoints) -> list[LayerInfo]:
    """A kernel starts a layer, and so does the first weight of a normalization."""
    placed: list[tuple[int, LayerInfo]] = []
    by_kernel: dict[str, LayerInfo] = {}
    norms: dict[frozenset[str], LayerInfo] = {}
    last: dict[int, Node] = {}
    for weight in weights:
        use = weight.uses[0] if weight.uses else flow[weight.parts[0]]
        epsilon = epsilon_at(flow, use) if not weight.anchor and weight.role != "bias" else None
        layer = norms.get(weight.parents) if epsilon else None
        if weight.role == "bias":
            layer = next((by_kernel[p] for p in sorted(weight.parents) if p in by_kernel), None)
        if layer is None:
            kind = "layer norm" if epsilon else _kind(flow, weight, use)
            layer = LayerInfo(weight.name.rpartition("/")[0] or weight.name, kind, _attributes(use))
            placed.append((weight.position, layer))
            if epsilon:
                layer.settings["epsilon"], norms[weight.parents] = epsilon, layer
            by_kernel[weight.name] = layer
        layer.weights[weight.name] = list(weight.shape)
        if weight.role == "mean" and epsilon:
            layer.kind = "batch norm"
            layer.settings |= _momentum(flow, weight)
        last[id(layer)] = use
    for _, layer in placed:
        layer.settings |= _following(flow, last[id(layer)], recurrent="cell" in layer.kind)

    live = flow.upstream(ends.outputs) & flow.downstream(ends.inputs)
    for node in flow.in_order(flow.upstream(ends.outputs)):
        if node.name in live and PLAIN_LAYERS.fullmatch(node.op):
            placed.append((flow.position[node.name], LayerInfo(node.name, node.op, _attributes(node))))
        elif RANDOM.get(node.op) == "uniform":
            placed.append((flow.position[node.name], _dropout(flow, node)))
    return [layer for _, layer in sorted(placed, key=lambda item: item[0])]


def _kind(flow: Flow, weight: Weight, use: Node) -> str:
    if weight.role != "kernel":
        return "embedding" if weight.role == "table" else weight.role.replace("other", "weight")
    if use.op in FUSED_CELLS or flow.in_loop(use) or re.search("lstm|gru|rnn_cell", weight.name):
        return next((f"{n.upper()} cell" for n in ("lstm", "gru") if n in weight.name), "RNN cell")
    return KINDS.get(use.op, "dense")


def _following(flow: Flow, use: Node, *, recurrent: bool) -> dict[str, Any]:
    """The activation right after a layer, or what a cell adds to its forget gate."""
    passed = COPIES | RESHAPES | {"Merge", "Split"}

    def on(node: Node) -> list[Node]:
        return flow.children(node) if node is use or node.op in passed else []

    for node in itertools.islice(flow.walk([use.name], on), 1, 12):
        if recurrent and node.op in ADDS and (bias := flow.scalar(node.inputs[1])) is not None:
            return {"forget_bias": bias}
        if not recurrent and node.op in ACTIVATIONS:
            return {"activation": node.op.lower(), **_attributes(node)}
    return {}


def _momentum(flow: Flow, mean: Weight) -> dict[str, Any]:
    for write in flow.children(flow[mean.parts[0]]):
        if write.op.startswith("AssignSub") and (step := flow.origin(write.inputs[1])).op == "Mul":
            near = itertools.islice(flow.walk(step.inputs[1:], flow.parents), 8)
            rates = [r for n in near if (r := flow.scalar(n.output)) is not None and 0 < r < 1]
            if rates:  # graphs hold the momentum, or one minus it
                return {"momentum": round(max(rates[0], 1 - rates[0]), 7)}
    return {}


def _dropout(flow: Flow, noise: Node) -> LayerInfo:
    layer = LayerInfo(noise.name.partition("/random_uniform")[0], "dropout")
    for node in itertools.islice(flow.walk([noise.name], flow.children), 8):
        if node.op == "GreaterEqual" and (rate := flow.scalar(node.inputs[1])) is not None:
            layer.settings["rate"] = rate
        elif node.op == "Floor" and (keep := flow.scalar(flow[node.inputs[0]].inputs[0])):
            layer.settings["rate"] = round(1 - keep, 7)
    return layer


def _optimizer(program: Program, found: training.Training) -> OptimizerInfo:
    main, values = found.main, program.model.values
    try:
        numbers = training.read_settings(program, main, {}, values)
    except InputError:  # a rate that follows a step count which was not saved
        numbers = {}
    settings: dict[str, Any] = {**main.settings, **numbers, **main.flags}
    if "learning_rate" in numbers and program.flow.scalar(main.settings["learning_rate"]) is None:
        settings["schedule"] = main.settings["learning_rate"]
    if clipping := training.clipping(program.flow, main.gradient, main.write):
        settings[clipping[0]] = clipping[1]
    counter = training.global_step(found, values)
    powers = {n: beta for n, beta in training.adam_powers(found, numbers).items() if n in values}
    steps = training.steps_taken(values, int(values[counter]) if counter else None, powers)
    return OptimizerInfo(main.optimizer, settings, [s.rpartition("/")[2] for s in main.slots], *steps)
