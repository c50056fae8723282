"""Group a TF1 graph's weights and ops into the layers that its author wrote."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tfparity.graph.endpoints import Endpoints
from tfparity.graph.flow import ADDS, COPIES, RESHAPES, Flow, Node
from tfparity.graph.noise import RANDOM
from tfparity.graph.weights import ACTIVATIONS, FUSED_CELLS, Weight, epsilon_at, root_near

KINDS = {
    "Conv2D": "convolution",
    "Conv3D": "3-D convolution",
    "DepthwiseConv2dNative": "depthwise convolution",
    "Conv2DBackpropInput": "transposed convolution",
}
WITHOUT_WEIGHTS = re.compile(r"(Max|Avg)Pool(3D)?|Resize\w+|LRN|Pad|MirrorPad")
NORM_ROLES = ("gamma", "beta", "mean", "variance")
PER_AXIS = ("ksize", "strides", "dilations")
LRN_SETTINGS = ("depth_radius", "bias", "alpha", "beta")  # a leaky ReLU has an alpha too
ATTRIBUTES = (
    *PER_AXIS,
    "padding",
    "data_format",
    "align_corners",
    "mode",
    "forget_bias",
    *LRN_SETTINGS,
)


@dataclass
class LayerInfo:
    name: str
    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, list[int]] = field(default_factory=dict)


def find_layers(
    flow: Flow, weights: list[Weight], ends: Endpoints, losses: list[str]
) -> list[LayerInfo]:
    """The layers on the way to the outputs, in the order of the data flow."""
    live = flow.upstream(ends.outputs)
    placed, in_loss = [], flow.upstream(losses)
    groups = _groups(_learnt(flow, weights))
    scopes = Counter(_scope(group[0]) for group in groups)
    for group in groups:
        scope = _scope(group[0])
        layer = _layer(flow, scope if scope and scopes[scope] == 1 else group[0].name, group, live)
        layer.settings |= _penalty(flow, group[0], in_loss)
        placed.append((group[0].position, layer))
    data = flow.downstream(ends.inputs)
    for node in flow.in_order(live):
        if node.name in data and WITHOUT_WEIGHTS.fullmatch(node.op):
            layer = LayerInfo(node.name, node.op, _attributes(node))
            if "Pad" in node.op and (paddings := flow.constant(node.inputs[1])) is not None:
                layer.settings["paddings"] = paddings.tolist()
            placed.append((flow.position[node.name], layer))
        elif node.op in RANDOM:
            placed.append((flow.position[node.name], _noise(flow, node)))
    return [layer for _, layer in sorted(placed, key=lambda item: item[0])]


def _use(flow: Flow, weight: Weight) -> Node:
    return weight.uses[0] if weight.uses else flow[weight.parts[0]]


def _learnt(flow: Flow, weights: list[Weight]) -> list[Weight]:
    """Leave out constants that are arithmetic, such as the pixels' mean.

    Some ways of freezing a graph leave no trace of which constants were variables, but for the
    kernels. Then the others count by their place.
    """
    required = [weight for weight in weights if weight.required]
    if not all(weight.anchor and flow[weight.parts[0]].op == "Const" for weight in required):
        return required
    kernels = {weight.name for weight in required}
    return [
        weight
        for weight in weights
        if weight.required or (weight.role in ("bias", *NORM_ROLES) and weight.parents & kernels)
    ]


def _groups(weights: list[Weight]) -> list[list[Weight]]:
    """A bias joins the kernel before it, and the weights of one normalization stay together."""
    groups: dict[object, list[Weight]] = {}
    kernel_at = {use: weight.name for weight in weights if weight.anchor for use in weight.uses}
    for weight in weights:
        key: object = weight.name
        if weight.role in NORM_ROLES:
            key = weight.parents
            if weight.role in [other.role for other in groups.get(key, ())]:
                groups[weight] = groups.pop(key)  # that normalization is complete
        elif weight.role == "bias" and len(weight.shape) == 1:
            fused = kernel_at.get(weight.uses[0])
            kernels = [fused] if fused in groups else sorted(weight.parents & groups.keys())
            key = next((name for name in kernels if _takes(groups[name][0], weight)), key)
        elif weight.name.endswith("/recurrent_kernel"):
            key = weight.name.removesuffix("recurrent_kernel") + "kernel"
        groups.setdefault(key, []).append(weight)
    return list(groups.values())


def _takes(kernel: Weight, bias: Weight) -> bool:
    """A kernel that is used again, transposed, has a bias of another size there."""
    return len(kernel.shape) > 2 or bias.shape[0] == kernel.shape[0 if kernel.transposed else -1]


def _scope(weight: Weight) -> str:
    return weight.name.rpartition("/")[0]


def _layer(flow: Flow, name: str, group: list[Weight], live: set[str]) -> LayerInfo:
    first, use = group[0], _use(flow, group[0])
    layer = LayerInfo(name, _kind(flow, first, use), _attributes(use))
    if use.op == "Conv2D" and len(first.shape) == 3:  # `conv1d` adds an axis of height 1
        layer.kind, layer.settings["strides"] = "1-D convolution", layer.settings["strides"][1:]
    layer.weights = {weight.name: list(weight.shape) for weight in group}
    norm_uses = [_use(flow, weight) for weight in group if weight.role in NORM_ROLES]
    if epsilon := next(filter(None, (epsilon_at(flow, node) for node in norm_uses)), None):
        means = [weight for weight in group if weight.role == "mean"]
        layer.kind = "batch norm" if means else "layer norm"
        layer.settings["epsilon"] = epsilon
        layer.settings |= _momentum(flow, means[0]) if means else _axes(flow, use)
    last = _use(flow, group[-1])
    if last.op == "Sub":  # `tf.nn.batch_normalization` ends in x * scale + (beta - mean * scale)
        last = next((node for node in flow.children(last) if node.op in ADDS), last)
    layer.settings |= _following(flow, last, live, recurrent=layer.kind.endswith("cell"))
    return layer


def _kind(flow: Flow, weight: Weight, use: Node) -> str:
    if weight.role != "kernel":
        return {"table": "embedding", "bias": "offset", "gamma": "scale"}.get(weight.role, "weight")
    if use.op in FUSED_CELLS or flow.in_loop(use) or re.search("lstm|gru|rnn_cell", weight.name):
        return next((f"{n.upper()} cell" for n in ("lstm", "gru") if n in weight.name), "RNN cell")
    return KINDS.get(use.op, "dense")


def _attributes(node: Node) -> dict[str, Any]:
    """An op's settings as Keras takes them: for the spatial axes only, and without defaults."""
    found = {name: node.setting(name) for name in ATTRIBUTES if name in node.attr}
    channels_first = found.get("data_format", "").startswith("NC")
    for name in found.keys() & PER_AXIS:
        found[name] = found[name][2:] if channels_first else found[name][1:-1]
    if not channels_first:
        found.pop("data_format", None)
    if set(found.get("dilations", [1])) == {1}:
        found.pop("dilations", None)
    return found


def _near(nodes: Iterator[Node]) -> Iterator[Node]:
    return itertools.islice(nodes, 12)


def _following(flow: Flow, use: Node, live: set[str], *, recurrent: bool) -> dict[str, Any]:
    """The activation right after a layer, or what a cell adds to its forget gate."""
    passed = COPIES | RESHAPES | {"Merge", "Split"}

    def onwards(node: Node) -> list[Node]:
        children = flow.children(node) if node is use or node.op in passed else []
        return [child for child in children if child.name in live]

    for node in _near(flow.walk([child.name for child in onwards(use)], onwards)):
        if recurrent and node.op in ADDS and (bias := flow.scalar(node.inputs[1])) is not None:
            return {"forget_bias": bias}
        if not recurrent and node.op in ACTIVATIONS:
            gated = [reader for reader in flow.children(node) if reader.op == "Mul"]
            if node.op == "Sigmoid" and any(node.inputs[0] in reader.inputs for reader in gated):
                return {"activation": "Swish"}
            return {"activation": node.op, **_attributes(node)}
    return {}


def _copies_of(flow: Flow, weight: Weight) -> Iterator[Node]:
    """The weight's node, those that hand it on, and those that read it."""
    start = flow[weight.parts[0]]
    return flow.walk(
        [start.name], lambda n: flow.children(n) if n is start or n.op in COPIES else []
    )


def _momentum(flow: Flow, mean: Weight) -> dict[str, float]:
    for write in _copies_of(flow, mean):
        if write.op.startswith("AssignSub") and (step := flow.origin(write.inputs[1])).op == "Mul":
            numbers = (flow.scalar(n.output) for n in _near(flow.walk(step.inputs, flow.parents)))
            if rate := next((n for n in numbers if n and 0 < n < 1), None):
                # Graphs hold the momentum, or one minus it.
                return {"momentum": round(max(rate, 1 - rate), 7)}
    return {}


def _axes(flow: Flow, use: Node) -> dict[str, list[int]]:
    """The axes of a normalization's statistics, which tell layer norm from instance norm."""
    root = root_near(flow, use)
    for node in _near(flow.walk([root.name] if root else [], flow.parents)):
        if node.op == "Mean" and (axes := flow.constant(node.inputs[1])) is not None:
            return {"axes": axes.ravel().tolist()}
    return {}


def _penalty(flow: Flow, weight: Weight, in_loss: set[str]) -> dict[str, str]:
    for node in _copies_of(flow, weight):
        if node.op == "L2Loss" and node.name in in_loss:
            factor = _factor(flow, node, in_loss)
            return {"penalty": "l2_loss" if math.isnan(factor) else f"{factor:g} * l2_loss"}
    return {}


def _factor(flow: Flow, term: Node, in_loss: set[str]) -> float:
    """The product of the constants by which a term is multiplied on its way to the loss.

    NaN if a factor is fed or computed.
    """
    factor = 1.0
    for node in flow.walk(
        [term.name], lambda n: [c for c in flow.children(n) if c.name in in_loss]
    ):
        if node.op in ("Mul", "RealDiv"):
            number = next(filter(None, map(flow.scalar, node.inputs)), math.nan)
            factor *= number if node.op == "Mul" else 1 / number
    return factor


def _noise(flow: Flow, source: Node) -> LayerInfo:
    layer = LayerInfo(source.name.partition("/random_")[0], f"{RANDOM[source.op]} noise")
    for node in _near(flow.walk([source.name], flow.children)):
        if RANDOM[source.op] == "uniform" and node.op in ("GreaterEqual", "Floor"):
            layer.kind = "dropout"
            if node.op == "GreaterEqual" and (rate := flow.scalar(node.inputs[1])) is not None:
                layer.settings["rate"] = rate
            elif node.op == "Floor" and (keep := flow.scalar(flow[node.inputs[0]].inputs[0])):
                layer.settings["rate"] = round(1 - keep, 7)
            break
    return layer
