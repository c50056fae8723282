"""A raw graph, simplified."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.graph.simplify.builder import Builder, Rule
from tfparity.graph.simplify.definitions import shape_of
from tfparity.graph.simplify.folding import fold_numbers, fold_shapes
from tfparity.graph.simplify.fused import unfuse_cell
from tfparity.graph.simplify.layouts import simplify_layout, simplify_list
from tfparity.graph.simplify.modes import simplify_modes
from tfparity.graph.simplify.partitions import join_partitions
from tfparity.graph.simplify.reading import Reader, constant
from tfparity.graph.simplify.rows import simplify_rows
from tfparity.graph.simplify.scopes import Nodes
from tfparity.graph.simplify.spellings import drop_idle, respell
from tfparity.graph.simplify.stored import Array
from tfparity.graph.simplify.values import Input, Mode, Op, Value, ops_of, with_bodies

MODES: tuple[Mode, Mode] = ("inference", "training")
RULES: list[Rule] = [
    respell, drop_idle, fold_numbers, simplify_modes, simplify_rows, fold_shapes, simplify_layout,
    simplify_list, unfuse_cell, join_partitions,
]  # fmt: skip


class Simplified:
    """Gives the value of any tensor of a raw graph. Nothing in the graph is run.

    `values` are the variables' arrays. The tensors in `inputs` are fed, with the given type and
    shape or else the graph's own; a plain placeholder needs no entry. `feeds` binds tensors in each
    mode. One that is bound in one mode only is, in the other, what the graph makes it.
    Each of the `edges` stays an "Identity", so that no rule joins the ops on its two sides.
    """

    def __init__(
        self,
        graph_def: Any,
        values: Mapping[str, Array],
        inputs: Mapping[str, tf.TensorSpec | None] | None = None,
        feeds: Mapping[Mode, Mapping[str, Any]] | None = None,
        edges: Container[str] = (),
    ) -> None:
        self.builder = Builder(RULES)
        self.make = self.builder.make
        self._inputs, self._feeds, self._edges = inputs or {}, feeds or {}, edges
        self._reader = Reader(self.builder, graph_def, values, self._bound)
        self._replacements: list[tuple[Mapping[Value, Value], dict[Value, Value]]] = []
        for name, spec in self._inputs.items():
            if spec is not None:
                fed = Input(name, spec.dtype.name, shape_of(spec.shape.as_proto()))
                self._reader.root.values[self.nodes.tensor(name)] = fed

    @property
    def nodes(self) -> Nodes:
        return self._reader.root.nodes

    @property
    def visited(self) -> set[str]:
        """The raw nodes that have been read. The others are dead, for what was asked so far."""
        return self._reader.visited

    def _bound(self, name: str, own: Value) -> Value:
        if name in self._inputs:
            own = Input(name, own.dtype, own.shape)
        elif name in self._edges:
            self.builder.name = name.partition(":")[0]
            return self.make("Identity", [own])
        given = [self._feeds.get(mode, {}).get(name) for mode in MODES]
        if given[0] is None and given[1] is None:
            return own
        if isinstance(own, Input) and own.shape is None:  # a rate's placeholder often has no shape
            own = Input(name, own.dtype, np.asarray(given[given[0] is None]).shape)
        dtype = tf.as_dtype(own.dtype).as_numpy_dtype
        both = [
            own if x is None else constant(name, np.asarray(x, dtype), own.dtype) for x in given
        ]
        return self.make("ByMode", both)

    def value(self, tensor: str) -> Value:
        values = self._reader.read(self._reader.root, [self.nodes.tensor(tensor)])
        for redirects, done in self._replacements:
            values = self.builder.substitute(values, done, redirects)
        return values[0]

    def replace(self, equals: Mapping[Value, Value]) -> None:
        """From now on, give each of these values as the equal one that it is mapped to."""
        if equals:
            self._replacements.append((equals, {}))

    def in_mode(self, value: Value, mode: Mode) -> Value:
        """A value with every "ByMode" behind it decided."""
        ops = with_bodies(ops_of([value]))
        chosen: dict[Value, Value]
        chosen = {op: op.inputs[MODES.index(mode)] for op in ops if op.type == "ByMode"}
        return self.builder.substitute([value], {}, chosen)[0]

    def origins(self, op: Op) -> frozenset[str]:
        """The raw nodes that an op stands for, with those of its bodies."""
        return frozenset(name for each in with_bodies([op]) for name in self.builder.origins[each])
