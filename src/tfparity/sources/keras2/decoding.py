"""Keras's JSON as plain data, with nothing left in it that could name a module or hold code."""

import json
from graphlib import CycleError, TopologicalSorter
from typing import Any

from tfparity.errors import InputError

MOST_LAYERS = 20_000


def decode(text: str | bytes, where: Any) -> Any:
    try:
        return json.loads(text, object_hook=_plain)
    except (ValueError, RecursionError, KeyError, TypeError) as error:
        raise InputError(f"{where} is truncated, corrupt or not Keras's JSON ({error})") from None


def _plain(item: dict[str, Any]) -> Any:
    match item:
        case {"type": "ndarray", "value": value}:
            return value
        case {"class_name": "__tuple__" | "TensorShape"}:
            items = item.get("items", item.get("config"))
            items = items["value"] if isinstance(items, dict) else items
            return None if items is None else tuple(items)
        case {"class_name": "__tensor__" | "__numpy__" | "__bytes__"}:
            return item.get("config", item)["value"]
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "__slice__", "config": config}:
            return slice(config["start"], config["stop"], config["step"])
        case {"class_name": "__lambda__"}:
            return "<lambda>"
        case {"class_name": "function", "config": name}:
            return name
        case {"class_name": "Lambda", "config": {"name": name} as config}:
            is_named = config.get("function_type") == "function"
            kept = {key: config.get(key) for key in ("arguments", "batch_input_shape", "dtype")}
            kept |= {"named": str(config["function"]) if is_named else None}
            item["config"] = {"name": name, "has_mask": bool(config.get("mask")), **kept}
    if "class_name" in item:
        if ">" in str(item.get("registered_name")):
            item["class_name"] = item["registered_name"]
        for key in ("module", "registered_name", "shared_object_id", "__passive_serialization__"):
            item.pop(key, None)
    return item


def is_network(config: Any) -> bool:
    """A subclass of `Model` that only wires up layers is saved as one that is functional."""
    match config:
        case {"class_name": "Sequential", "config": list() | {"layers": list()}}:
            return True
        case {"class_name": str(), "config": {"layers": list(), "input_layers": _}}:
            return True
    return False


def require_buildable(layers: list[Any]) -> None:
    """Keras would wait for ever on a call whose input never comes."""
    if len(layers) > MOST_LAYERS:
        raise InputError(f"the model is too large: the limit is {MOST_LAYERS:,} layers")
    firsts = {layer["name"]: int(is_network(layer) and _has_own_call(layer)) for layer in layers}
    calls: dict[tuple[str, int], set[tuple[str, int]]] = {}
    for layer in layers:
        name, nodes = layer["name"], layer["inbound_nodes"]
        for index, node in enumerate(nodes, firsts[name]):
            earlier = {(name, index - 1)} if index > firsts[name] else set()
            calls[name, index] = _references(node, firsts) | earlier
        if layer["class_name"] == "InputLayer":
            calls[name, 0] = set()
    try:
        order = list(TopologicalSorter(calls).static_order())
    except CycleError as error:
        raise InputError(f"the file is corrupt: {error.args[1][0][0]} depends on itself") from None
    if unknown := [name for name, index in order if (name, index) not in calls]:
        raise InputError(
            f"the file is corrupt: it reads a call of {unknown[0]} that it never makes"
        )


def _has_own_call(network: Any) -> bool:
    """Keras counts a nested model's own inputs as its first call, if it knows their shape."""
    if network["class_name"] != "Sequential":
        return True
    first = network["config"]["layers"][0]
    return _has_own_call(first) if is_network(first) else "batch_input_shape" in first["config"]


def _references(node: Any, names: Any) -> set[tuple[str, int]]:
    match node:
        case [str(name), int(index), int(), *arguments] if name in names:
            return {(name, index)} | _references(arguments, names)
        case list() | tuple() | dict():
            parts = node.values() if isinstance(node, dict) else node
            return {found for part in parts for found in _references(part, names)}
    return set()
