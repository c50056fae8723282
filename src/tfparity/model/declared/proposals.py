"""Place each layer of a Keras 2 model on the values of its simplified graph."""

import re
from contextlib import suppress
from copy import replace
from typing import Any

from tfparity.graph.flow import RESHAPES
from tfparity.graph.original import LayerCall, Original
from tfparity.graph.runner import GraphRunner
from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Op, Value
from tfparity.model.blocks import Layer
from tfparity.model.declared.settings import Untranslatable, translated

RECURRENT = re.compile(r"(Simple)?RNN|LSTM|GRU|Bidirectional|ConvLSTM\dD")
FLEETING = RESHAPES | {"Identity", "Transpose"}


def edges(runner: GraphRunner) -> set[str]:
    """The ends of layers that simplifying would drop, or merge with the next layer's ops."""
    flow, calls = runner.flow, runner.model.calls
    known = (call for call in calls if _translates(call))
    ends = (tensor for call in known for tensor in (*call.inputs, *call.outputs))
    return {tensor for tensor in ends if tensor and tensor in flow and flow[tensor].op in FLEETING}


def _translates(call: LayerCall) -> bool:
    with suppress(Untranslatable):
        return bool(translated(call.kind, call.config))
    return False


def proposals(model: Original, graph: Simplified) -> dict[Value, Layer]:
    """By the first of each layer's results."""
    found: dict[Value, Layer] = {}
    for call in model.calls:
        try:
            layer = _placed(call, graph)
        except Untranslatable:
            continue
        results = [value for value in layer.outputs if value is not None]
        if isinstance(results[0], Op) and results[0] not in layer.inputs:
            found.setdefault(results[0], layer if layer.outputs[1:] else replace(layer, outputs=()))
    return found


def _placed(call: LayerCall, graph: Simplified) -> Layer:
    layer, paths = translated(call.kind, call.config), dict(call.weights)
    if layer.kind == "TimeDistributed" and layer.settings["layer"].kind == "Dense":
        layer = layer.settings["layer"]  # which acts on the last axis anyway
        paths = {path.removeprefix("layer."): name for path, name in paths.items()}
    if "Separable" not in str(call.config.get("layer", call.kind)):
        paths = {path.replace("depthwise_kernel", "kernel"): name for path, name in paths.items()}
    weights = {path: graph.value(f"{name}:0") for path, name in paths.items()}
    stored = {path: value for path, value in weights.items() if isinstance(value, Stored)}
    if "constants" in call.arguments or len(stored) < len(weights):
        raise Untranslatable
    inputs = list(map(graph.value, call.inputs))
    masks = [graph.value(mask) if mask else None for mask in call.masks]
    arguments = {key: _argument(key, value, graph) for key, value in call.arguments.items()}
    if RECURRENT.fullmatch(layer.kind):
        arguments = {"initial_state": inputs[1:], "mask": masks[0]} | arguments
        inputs = inputs[:1]
    elif layer.kind == "MultiHeadAttention":
        arguments |= zip(("value", "key"), inputs[1:], strict=False)
        arguments |= zip(("query_mask", "value_mask", "key_mask"), masks, strict=False)
        inputs = inputs[:1]
    elif layer.kind == "GlobalAveragePooling1D":
        arguments.setdefault("mask", masks[0])
    elif layer.kind.endswith("Attention") and any(masks):
        arguments.setdefault("mask", masks[:2])
    return replace(
        layer,
        inputs=inputs,
        weights=stored,
        arguments={key: value for key, value in arguments.items() if value not in (None, [])},
        outputs=[graph.value(tensor) if tensor else None for tensor in call.outputs],
    )


def _argument(key: str, value: Any, graph: Simplified) -> Any:
    if not (isinstance(value, list) and value and isinstance(value[0], str)):
        return value
    values = list(map(graph.value, value))
    return values if values[1:] or key == "initial_state" else values[0]
