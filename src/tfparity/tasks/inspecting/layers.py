"""The short list of layers in `--json`: the blocks with weights or windows, in TF1's words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tfparity.graph.simplify.literals import integers
from tfparity.graph.simplify.stored import Gates
from tfparity.graph.simplify.values import Literal, Op
from tfparity.model.blocks import Block, Layer
from tfparity.model.training.regime import Regime

WORDS = {
    "Dense": "dense", "Embedding": "embedding", "EmbeddingColumn": "embedding",
    "Conv1D": "1-D convolution", "Conv2D": "convolution", "Conv3D": "3-D convolution",
    "DepthwiseConv2D": "depthwise convolution", "Conv2DTranspose": "transposed convolution",
    "SeparableConv2D": "separable convolution", "BatchNormalization": "batch norm",
    "LayerNormalization": "layer norm", "GroupNormalization": "layer norm", "Dropout": "dropout",
    "LSTM": "LSTM cell", "GRU": "GRU cell", "SimpleRNN": "RNN cell",
}  # fmt: skip
KEYS = {
    "pool_size": "ksize", "strides": "strides", "padding": "padding", "dilation_rate": "dilations",
    "epsilon": "epsilon", "momentum": "momentum", "rate": "rate",
}  # fmt: skip
WINDOWS = ("MaxPool", "AvgPool", "Resize", "LRN", "Pad", "MirrorPad")
ACTIVATIONS = ("Activation", "LeakyReLU")


@dataclass
class LayerInfo:
    name: str
    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, list[int]] = field(default_factory=dict)  # as they were saved


def list_layers(
    blocks: Sequence[Block], shapes: Mapping[str, list[int]], regime: Regime
) -> list[LayerInfo]:
    """`shapes` has those of the arrays that are weights. A layer is listed at its first call."""
    after = {b.inputs[0]: b for b in blocks if b.layer and b.layer.kind in ACTIVATIONS}
    penalties = {p.weight.name: p.l2 for each in regime.objectives for p in each.penalties if p.l2}
    found, seen = [], set[str]()
    for block in blocks:
        own = block.layer.weights.values() if block.layer else block.stored
        names = [name for stored in own for name in stored.names if name in shapes]
        weights = {name: shapes[name] for name in names if name not in seen}
        seen.update(weights)
        inner = block.layer and block.layer.settings.get("layer", block.layer)
        kind = inner.kind.removeprefix("compat.") if inner else "weight"
        window = next((op for op in block.ops if op.type.startswith(WINDOWS)), None)
        if not (weights or window or "Dropout" in kind):
            continue
        info = LayerInfo(
            block.name, window.type if window and not weights else WORDS.get(kind, kind)
        )
        info.weights, info.settings = weights, _settings(block, inner, window)
        if weights and (following := after.get(block.outputs[0])) and following.layer:
            info.settings["activation"] = (
                following.ops[-1].type
                if not following.ops[1:]
                else following.layer.settings.get("activation", "LeakyRelu")
            )
            slope = following.layer.settings.get("negative_slope")
            info.settings |= {} if slope is None else {"alpha": slope}
        if l2 := next((penalties[name] for name in weights if name in penalties), None):
            info.settings["penalty"] = f"{2 * l2:g} * l2_loss"
        found.append(info)
    return found


def _settings(block: Block, layer: Layer | None, window: Op | None) -> dict[str, Any]:
    if window and "ksize" not in window.attrs:
        amounts = [
            x.value for x in window.inputs[1:] if isinstance(x, Literal) and "Pad" in window.type
        ]
        return {**window.attrs, **({"paddings": amounts[0]} if amounts else {})}
    found: dict[str, Any] = {}
    for key, value in layer.settings.items() if layer else ():
        if key in ("pool_size", "strides", "dilation_rate"):
            value = list(value) if isinstance(value, Sequence) else [value]
            value = None if key == "dilation_rate" and set(value) == {1} else value
        if key in KEYS and isinstance(value, list | str | float):
            found[KEYS[key]] = value.upper() if isinstance(value, str) else value
    if layer and layer.settings.get("data_format") == "channels_first":
        found["data_format"] = "NCHW"
    if layer and layer.kind in ("LayerNormalization", "GroupNormalization"):
        axes = [op.inputs[1] for op in block.ops if op.type == "Mean"]
        found |= {"axes": [*(integers(axes[0]) or ())]} if axes else {}
    steps = [
        step
        for each in (block.layer.weights.values() if block.layer else ())
        for step in each.steps
    ]
    offsets = [step.offsets for step in steps if isinstance(step, Gates) and step.offsets]
    return found | ({"forget_bias": offsets[0][1]} if offsets else {})
