"""Copy a traced step into a new graph, with some groups of its ops computed in another way.

The gradients are ops of the step by then. So a rewrite only has to give the same values as the ops
that it replaces, whatever the step goes on to do with them.
"""

import heapq
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

import tensorflow as tf

from tfparity._internals import functions
from tfparity.training.graphs.traced import SHAPE_OPS, Columns, Traced, awaited, is_given


class Values:
    """What each tensor of the old graph is in the graph that is being traced."""

    def __init__(self, outer: Values | None = None) -> None:
        self._outer = outer
        self._tensors: dict[str, tf.Tensor] = {}
        self._copies: dict[tf.Operation, tf.Operation] = {}

    @classmethod
    def at_start(cls, step: Traced, given: Iterable[tuple[tf.Tensor, tf.Tensor]]) -> Values:
        return cls.of(step.graph, [*step.captures, *given])

    @classmethod
    def of(cls, graph: tf.Graph, given: Iterable[tuple[tf.Tensor, tf.Tensor]]) -> Values:
        functions.share_functions(graph, tf.compat.v1.get_default_graph())
        values = cls()
        for old, new in given:
            values[old] = new
        return values

    def __setitem__(self, old: tf.Tensor, new: tf.Tensor) -> None:
        new.set_shape(old.shape)
        self._tensors[old.name] = new

    def __getitem__(self, old: tf.Tensor) -> tf.Tensor:
        if old.name not in self._tensors:
            if old.op.type == "Const":
                self.copy(old.op)
            elif old.op.type in SHAPE_OPS and is_given(old.op):
                self[old] = tf.constant(old.op.inputs[old.value_index].shape.as_list(), old.dtype)
            elif self._outer:
                return self._outer[old]
        return self._tensors[old.name]

    def like(
        self, op: tf.Operation, inputs: Columns, kind: str = "", more: dict[str, Any] | None = None
    ) -> tf.Operation:
        """An op of the same kind, or of `kind` with `more` attributes, on other inputs."""
        attributes = {name: value for name, value in op.node_def.attr.items() if name != "_class"}
        before = [self._copies[each] for each in op.control_inputs if each in self._copies]
        dtypes = [out.dtype for out in op.outputs]
        with tf.device(op.device) if op.device else nullcontext(), tf.control_dependencies(before):
            return tf.compat.v1.get_default_graph().create_op(
                kind or op.type, inputs, dtypes, name=op.name, attrs=attributes | (more or {})
            )

    def copy(self, op: tf.Operation) -> None:
        self._copies[op] = self.like(op, [self[tensor] for tensor in op.inputs])
        for old, new in zip(op.outputs, self._copies[op].outputs, strict=True):
            self[old] = new
        if is_foldable(copy := self._copies[op]):
            for old, new in zip(op.outputs, copy.outputs, strict=True):
                if (value := functions.constant_value(new)) is not None:
                    self[old] = tf.constant(value, old.dtype)


def is_foldable(op: tf.Operation) -> bool:
    """Whether it is arithmetic on sizes. Done beforehand, it makes more shapes known."""
    if not op.inputs or not all(tensor.dtype in (tf.int32, tf.int64) for tensor in op.outputs):
        return False
    small = all(tensor.shape.rank in (0, 1) for tensor in [*op.inputs, *op.outputs])
    constant = all(tensor.op.type == "Const" for tensor in op.inputs)
    return bool(op.outputs) and small and constant and not op.op_def.is_stateful


@dataclass(frozen=True, eq=False)
class Rewrite:
    ops: Collection[tf.Operation]
    build: Callable[[Values], None]  # sets every result of `ops` that another op reads
    after: Collection[tf.Operation] = ()  # beyond those that `ops` wait for


def replay(
    step: Traced, values: Values, ops: Collection[tf.Operation], rewrites: Sequence[Rewrite] = ()
) -> None:
    """Add these ops of `step` to the graph that is being traced."""
    owners = {op: rewrite for rewrite in rewrites for op in rewrite.ops}
    order: TopologicalSorter[Rewrite | tf.Operation] = TopologicalSorter()
    places: dict[Rewrite | tf.Operation, int] = {}
    for op in filter(ops.__contains__, step.ops):
        unit = owners.get(op, op)
        places.setdefault(unit, len(places))
        before = [*awaited(op), *(unit.after if op in owners else ())]
        units = (owners.get(each, each) for each in before if each in ops)
        order.add(unit, *(other for other in units if other is not unit))
    order.prepare()
    ready: list[tuple[int, Rewrite | tf.Operation]] = []
    # As near to the old order as can be, which keeps a layer's ops together.
    while order.is_active():
        for unit in order.get_ready():
            heapq.heappush(ready, (places[unit], unit))
        _, unit = heapq.heappop(ready)
        if isinstance(unit, Rewrite):
            unit.build(values)
        else:
            values.copy(unit)
        order.done(unit)


def folded(step: Traced) -> Traced:
    return _replayed(step, []) if any(map(is_foldable, step.ops)) else step


def rewritten(step: Traced, rewrites: Sequence[Rewrite]) -> Traced:
    return _replayed(step, rewrites) if rewrites else step


def _replayed(step: Traced, rewrites: Sequence[Rewrite]) -> Traced:
    def function(columns: Columns) -> Columns:
        values = Values.at_start(step, zip(step.inputs, columns, strict=True))
        replay(step, values, step.ops, rewrites)
        return [values[tensor] for tensor in step.graph.outputs]

    return Traced(function, step.specs)
