"""Follow a step's loops turn by turn, for their counters and lists alone.

TensorFlow passes values into and out of a loop in lists, and its gradients add many more. Where the
number of turns is fixed, this finds which value each read of a list gets, and no list is left.
"""

import operator
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Final, NamedTuple

import numpy as np
import tensorflow as tf

from tfparity._internals import functions
from tfparity.training.graphs.traced import Traced

MOST_TURNS = 2048  # the work here grows with their square
LOOPS = ("While", "StatelessWhile")
LIST_READS = ("TensorListGetItem", "TensorListPopBack", "TensorListStack")
ON_COUNTERS: dict[str, Any] = {
    "AddV2": operator.add, "Sub": operator.sub, "Less": operator.lt, "LessEqual": operator.le,
    "Greater": operator.gt, "GreaterEqual": operator.ge, "LogicalAnd": operator.and_,
}  # fmt: skip

type Key = tuple[tf.Operation, int]  # a tensor, which itself cannot be hashed


class UnknownLoopError(Exception):
    """The step uses a loop or a list in a way that is not followed here."""


class Row(NamedTuple):
    """Of a tensor outside the loops, a row. Of one in a loop, its value in a turn."""

    source: Key
    place: int


ZEROS: Final = "zeros"
ELEMENT_SHAPE: Final = "element shape"
# A list is a Python list of these. A value that is not followed is None.
type Item = Row | np.ndarray | np.generic | str


def key_of(tensor: tf.Tensor) -> Key:
    return tensor.op, tensor.value_index


@dataclass
class Turns:
    """What is known of one loop."""

    body: Any
    count: int = 0
    seen: dict[Key, list[Any]] = field(default_factory=lambda: defaultdict(list))  # in each turn


class Unrolled:
    def __init__(self, step: Traced) -> None:
        self.loops: dict[tf.Operation, Turns] = {}
        self.known: dict[Key, Any] = {}
        self.stacked: dict[tf.Operation, list[Item]] = {}  # what a read outside the loops gets
        self.read: set[Key] = set()  # the tensors that some read gets rows of
        self._constant = cache(_constant)
        for op in step.ops:
            inputs = [self._value(tensor, self.known) for tensor in op.inputs]
            results = self._loop(op, inputs) if op.type in LOOPS else self._run(op, inputs, None)
            self.known |= zip(map(key_of, op.outputs), results, strict=False)
            if op.type in LIST_READS:
                self.stacked[op] = inputs[0] if op.type == "TensorListStack" else results[-1:]
                self._note_reads(self.stacked[op])

    def _loop(self, op: tf.Operation, state: list[Any]) -> list[Any]:
        condition, body = (functions.called_graph(op, name) for name in ("cond", "body"))
        if not len(body.inputs) == len(body.outputs) == len(condition.inputs) == len(state):
            raise UnknownLoopError
        self.loops[op] = turns = Turns(body)
        state = _carried(state)
        in_condition, in_body = _followed(condition), _followed(body)
        while goes_on := self._turn(condition, in_condition, state, Turns(condition))[0]:
            state = self._turn(body, in_body, state, turns)
            turns.count += 1
            if turns.count > MOST_TURNS:
                raise UnknownLoopError
        if goes_on is None or not turns.count:
            raise UnknownLoopError
        for (source, _), items in turns.seen.items():
            if source.type in LIST_READS:
                self._note_reads(items)
        return state

    def _turn(self, graph: Any, ops: list[Any], state: list[Any], turns: Turns) -> list[Any]:
        known = dict(zip(map(key_of, graph.inputs), state, strict=True))
        for op, inputs, outputs in ops:
            values = [known[key] if key in known else self._constant(key) for key in inputs]
            known.update(zip(outputs, self._run(op, values, turns.count), strict=False))
        for key, value in known.items():
            if value is not None and not isinstance(value, list):
                turns.seen[key].append(value)
        return _carried([self._value(tensor, known) for tensor in graph.outputs])

    def _value(self, tensor: tf.Tensor, known: dict[Key, Any]) -> Any:
        key = key_of(tensor)
        return known[key] if key in known else self._constant(key)

    def _note_reads(self, items: list[Item]) -> None:
        self.read |= {item.source for item in items if isinstance(item, Row)}

    def _run(self, op: tf.Operation, inputs: list[Any], turn: int | None) -> list[Any]:
        """The results that are followed. `turn` is None outside the loops."""

        def written(place: int) -> Item:
            value: Item = inputs[place]
            if _is_number(value) or value is ELEMENT_SHAPE:
                return value
            if self._constant(key := key_of(op.inputs[place])) is ZEROS:
                return ZEROS
            if turn is None:
                raise UnknownLoopError
            return Row(key, turn)

        match op.type, inputs:
            case "Identity", [value] if isinstance(value, list) or _is_number(value):
                return [value]
            case kind, _ if kind in ON_COUNTERS and all(map(_is_number, inputs)):
                return [ON_COUNTERS[kind](*inputs)]
            case "EmptyTensorList", _:
                return [[]]
            case "TensorListReserve", [_, size] if _is_number(size):
                return [[ZEROS] * int(size)]
            case "TensorListFromTensor", _ if turn is None and op.inputs[0].shape[0]:
                return [[Row(key_of(op.inputs[0]), row) for row in range(op.inputs[0].shape[0])]]
            case "ZerosLike", [list(items)]:
                return [[ZEROS] * len(items)]
            case "TensorListLength", [list(items)]:
                return [np.int32(len(items))]
            case "TensorListElementShape", _:
                return [ELEMENT_SHAPE]
            case "TensorListPushBack", [list(items), _]:
                return [[*items, written(1)]]
            case "TensorListPopBack", [list(items), _] if items:
                return [items[:-1], items[-1]]
            case "TensorListGetItem", [list(items), at, _] if _is_within(at, items):
                return [items[at]]
            case "TensorListSetItem", [list(items), at, _] if _is_within(at, items):
                return [[*items[:at], written(2), *items[at + 1 :]]]
            case "TensorListStack", [list(), _] if turn is None:
                return []
            case "AddN", [list(first), list(second)] if len(first) == len(second):
                return [list(map(_sum, first, second, strict=True))]
        if is_about_lists(op):
            raise UnknownLoopError
        return []


def is_about_lists(op: tf.Operation) -> bool:
    return any(tensor.dtype == tf.variant for tensor in [*op.inputs, *op.outputs])


def _carried(values: list[Any]) -> list[Any]:
    """From turn to turn, only counters and lists are followed."""
    return [None if isinstance(value, Row | str) else value for value in values]


def _followed(graph: Any) -> list[tuple[tf.Operation, list[Key], list[Key]]]:
    return [
        (op, list(map(key_of, op.inputs)), list(map(key_of, op.outputs)))
        for op in graph.get_operations()
        if op.type not in ("Placeholder", "Const")
        and (is_about_lists(op) or not any(tensor.dtype.is_floating for tensor in op.outputs))
    ]


def _constant(key: Key) -> Any:
    tensor = key[0].outputs[key[1]]
    if tensor.dtype.is_integer:
        return functions.constant_value(tensor)
    if tensor.dtype.is_floating and tensor.op.type in ("Const", "Fill", "ZerosLike"):
        value = 0 if tensor.op.type == "ZerosLike" else tf.get_static_value(tensor)
        return ZEROS if value is not None and not np.any(value) else None
    return None


def _is_number(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def _is_within(place: Any, items: list[Item]) -> bool:
    return _is_number(place) and bool(0 <= place < len(items))


def _sum(first: Item, second: Item) -> Item:
    if first is ZEROS or second is ZEROS:
        return second if first is ZEROS else first
    raise UnknownLoopError
