"""The blocks of a lifted network as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfparity.emitting.recipes import parameters, plainer, recipe_of
from tfparity.graph.original import Recipe
from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.stored import Gates, Part, Stored, Transposed
from tfparity.graph.simplify.values import Input, Literal, Op, Value, with_bodies
from tfparity.model.blocks import Block, Layer, Unknown
from tfparity.model.idioms.columns import contents
from tfparity.tasks.inspecting.formulas import MOST_SHOWN, formula


@dataclass
class WeightInfo:
    variables: list[str]
    shape: list[int]  # after the steps
    steps: list[str]  # from the saved arrays to Keras's weight


@dataclass
class BlockInfo:
    name: str
    kind: str  # a layer, or "generic"
    inputs: list[str]  # other blocks, or tensors that are fed; `name[1]` is a second result
    shapes: list[list[int | None] | None]  # of its results
    ops: list[str]  # the nodes of the graph that it stands for
    settings: dict[str, Any] = field(default_factory=dict)  # those that are not Keras's defaults
    arguments: dict[str, Any] = field(default_factory=dict)  # of the call
    weights: dict[str, WeightInfo] = field(default_factory=dict)
    formula: list[str] = field(default_factory=list)  # of a generic block, over `x` or `x1`, `x2`
    tables: dict[str, list[Any]] = field(default_factory=dict)  # too long for the formula
    only_in_training: bool = False


class Describer:
    """Blocks are given in running order. A node that several of them work out goes to the first."""

    def __init__(self, graph: Simplified) -> None:
        self._graph = graph
        self.names: dict[Value, str] = {}
        self.placed: set[str] = set()

    def describe(self, block: Block, name: str) -> BlockInfo:
        layer = block.layer
        results = [*layer.outputs] if layer and layer.outputs else [*block.outputs]
        for i, value in enumerate(results):
            self.names |= {value: f"{name}[{i}]" if results[1:] else name} if value else {}
        nodes = sorted({n for op in block.ops for n in self._graph.origins(op)} - self.placed)
        self.placed.update(nodes)
        shapes = [None if x is None or x.shape is None else list(x.shape) for x in results]
        if layer is None:
            return self._generic(block, BlockInfo(name, "generic", [], shapes, nodes))
        info = BlockInfo(name, layer.kind, self._plain(list(layer.inputs)), shapes, nodes)
        info.settings = self._settings(recipe_of(layer))
        info.arguments = {key: self._plain(value) for key, value in layer.arguments.items()}
        info.weights = {key: _weight(stored) for key, stored in layer.weights.items()}
        return info

    def _generic(self, block: Block, info: BlockInfo) -> BlockInfo:
        inputs = [x for x in block.inputs if x.shape != () or isinstance(x, Op)]
        letters = {x: f"x{i}" if inputs[1:] else "x" for i, x in enumerate(inputs, 1)}
        info.inputs, info.formula = self._plain(inputs), formula(block.ops, block.outputs, letters)
        floats = [stored for stored in block.stored if "float" in stored.dtype]
        info.weights = {s.name: _weight(s) for s in floats if s.kind != "constant"}
        for op in with_bodies(block.ops):
            for table in op.inputs[1:2] if op.type == "Lookup" else ():
                keys = contents(table)
                if isinstance(table, Stored) and keys is not None and keys.size > MOST_SHOWN:
                    info.tables[table.name] = self._plain(keys)
        return info

    def _settings(self, recipe: Recipe) -> dict[str, Any]:
        usual = {} if recipe.kind.startswith("ops.") else parameters(recipe.kind)
        settings = (
            {k: self._plain(value) for k, value in plainer(recipe).items()}
            if usual
            else {**(recipe.settings or {})}
        )
        return {
            key: value
            for key, value in settings.items()
            if key not in usual or not _is_usual(value, usual[key])
        }

    def _plain(self, value: Any) -> Any:
        match value:
            case Layer():
                return {"kind": value.kind, "settings": self._settings(recipe_of(value))}
            case Recipe(kind, settings):
                return {"kind": kind, "settings": self._plain(settings or {})}
            case Unknown(tensor, complement):
                return {"fed_to": tensor, "complement": complement}
            case Op() | Input() | Stored():
                return self.names.get(value, value.name)
            case Literal(known):
                return self._plain(known)
            case np.ndarray() | np.generic():
                return self._plain(value.tolist())
            case bytes():
                return value.decode(errors="backslashreplace")
            case Mapping():
                return {key: self._plain(each) for key, each in value.items()}
            case Sequence() if not isinstance(value, str):
                return [self._plain(each) for each in value]
        return value


def _is_usual(value: Any, default: Any) -> bool:
    if isinstance(default, tuple):
        return value == list(default) or {*default} == {
            str(value) if type(value) in (list, dict) else value
        }
    return bool(value == default)


def _weight(stored: Stored) -> WeightInfo:
    steps = [f"join along axis {stored.axis}"] if stored.names[1:] else []
    for step in stored.steps:
        match step:
            case Part(axis, start, stop):
                steps.append(f"take {start}:{stop} of axis {axis}")
            case Transposed(order):
                steps.append(f"transpose to {list(order)}")
            case Gates(order, offsets):
                added = f" and add {list(offsets)}" if offsets else ""
                steps.append(f"take the gates {list(order)}{added}")
            case _:
                steps.append(f"reshape to {list(step.shape)}")
    return WeightInfo(list(stored.names), list(stored.shape), steps)
