"""The static shapes of an op's results, from TensorFlow's own shape functions."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfparity.graph.simplify import definitions
from tfparity.graph.simplify.values import Literal, Op, Shape, Value

type Spec = tuple[str, Shape]


def merged(shape: Shape, other: Shape) -> Shape:
    """What is known of a value that has both shapes."""
    if shape is None or other is None or len(shape) != len(other):
        return other if shape is None else shape
    return tuple(b if a is None else a for a, b in zip(shape, other, strict=True))


def common(shape: Shape, other: Shape) -> Shape:
    """What is known of a value that has either shape."""
    if shape is None or other is None or len(shape) != len(other):
        return None
    return tuple(a if a == b else None for a, b in zip(shape, other, strict=True))


def _outline(value: Value) -> Hashable:
    """All that a shape function can use of a value."""
    match value:
        case Literal():
            return value
        case Op("Pack", parts, {"axis": 0}, dtype="int32" | "int64", shape=[_]):
            return "Pack", tuple(map(_outline, parts))
    return value.dtype, value.shape


class Inference:
    """Asks once for each kind of question, so that repeated blocks cost nothing."""

    def __init__(self) -> None:
        self._graph = tf.Graph()
        self._tensors: dict[Hashable, Any] = {}
        self._answers: dict[Hashable, list[Spec]] = {}

    def results(self, kind: str, inputs: Sequence[Value], attrs: Mapping[str, Any]) -> list[Spec]:
        key = (kind, *map(_outline, inputs), *attrs.items())
        if key not in self._answers:
            dtypes = definitions.result_types(kind, [value.dtype for value in inputs], attrs)
            try:
                with self._graph.as_default():
                    tensors = [self._tensor(value) for value in inputs]
                    outputs = definitions.create(self._graph, kind, tensors, attrs)
                shapes = [definitions.shape_of(each.shape.as_proto()) for each in outputs]
            except ValueError, TypeError, tf.errors.OpError:  # it wants a reference, or is retired
                shapes = [None] * len(dtypes)
            self._answers[key] = list(zip(dtypes, shapes, strict=True))
        return self._answers[key]

    def _tensor(self, value: Value) -> Any:
        key = _outline(value)
        if key not in self._tensors:
            match value:
                case Literal():
                    tensor = tf.constant(value.value, value.dtype)
                case Op("Pack", parts) if key != (value.dtype, value.shape):
                    tensor = tf.stack([self._tensor(part) for part in parts])
                case _:
                    tensor = tf.compat.v1.placeholder(value.dtype, value.shape)
            self._tensors[key] = tensor
        return self._tensors[key]
