"""Work out scalars, integers and shapes. Arrays of floats stay, since they may be weights."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tfparity.graph.simplify.builder import Builder
from tfparity.graph.simplify.literals import (
    INTEGERS,
    LARGEST,
    array_of,
    fits,
    integers,
    literal,
    slices,
)
from tfparity.graph.simplify.stored import Array
from tfparity.graph.simplify.values import Literal, Op, Value

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "RealDiv": np.divide,
    "FloorDiv": np.floor_divide, "FloorMod": np.mod, "Maximum": np.maximum, "Minimum": np.minimum,
    "Pow": np.power, "Neg": np.negative, "Abs": np.abs, "Square": np.square, "Sqrt": np.sqrt,
    "Rsqrt": lambda x: 1 / np.sqrt(x), "Reciprocal": np.reciprocal, "Exp": np.exp, "Log": np.log,
    "Floor": np.floor, "Ceil": np.ceil, "SelectV2": np.where,
    "Less": np.less, "LessEqual": np.less_equal, "Greater": np.greater, "Equal": np.equal,
    "GreaterEqual": np.greater_equal, "NotEqual": np.not_equal, "LogicalNot": np.logical_not,
    "LogicalAnd": np.logical_and, "LogicalOr": np.logical_or,
}  # fmt: skip
ON_SIZES = ("Add", "Sub", "Mul", "FloorDiv", "Maximum", "Minimum", "Cast")
REDUCTIONS = {"Prod": "Mul", "Sum": "Add", "Max": "Maximum", "Min": "Minimum"}


def fold_numbers(builder: Builder, op: Op) -> Value | None:
    """An op on literals alone."""
    given = [x for x in op.inputs if isinstance(x, Literal) and x.dtype != "string"]
    if not given or len(given) < len(op.inputs):
        return None
    try:
        with np.errstate(all="raise"):
            result = _computed(op, *map(array_of, given))
    except ArithmeticError, ValueError, TypeError:  # left for TensorFlow to answer or to refuse
        return None
    if result is None or not fits(result := np.asarray(result)):
        return None
    return literal(result, result.dtype.name)


def _computed(op: Op, *arrays: Array) -> Any:
    match op.type, arrays:
        case kind, _ if kind in ARITHMETIC:
            return ARITHMETIC[kind](*arrays)
        case "Cast", [x]:
            return x.astype(op.attrs["DstT"])
        case "Range", [start, limit, step] if (limit - start) / step <= LARGEST:
            return np.arange(start.item(), limit.item(), step.item(), dtype=start.dtype)
        case "Fill", [shape, x] if np.prod(shape, dtype=float) <= LARGEST:
            return np.full(shape, x)
        case "ZerosLike" | "OnesLike", [x]:
            return np.full_like(x, op.type == "OnesLike")
        case "StopGradient", [x]:
            return x
    return None


def elements(value: Value) -> Array | None:
    """A small array of integers, with a scalar value for each element."""
    if value.dtype not in INTEGERS:
        return None
    if isinstance(value, Literal):
        each = np.frompyfunc(lambda number: Literal(int(number), value.dtype), 1, 1)
        return np.asarray(each(array_of(value)), object)
    if isinstance(value, Op) and value.type == "Pack" and value.attrs["axis"] == 0:
        parts = [part for part in map(elements, value.inputs) if part is not None]
        return np.stack(parts) if len(parts) == len(value.inputs) else None
    return np.asarray(value, object) if value.shape == () else None


def packed(builder: Builder, array: Any, dtype: str = "int32") -> Value:
    """The reverse of `elements`."""
    array = np.asarray(array, object)
    if all(isinstance(each, Literal) for each in array.flat):
        return literal(np.reshape([each.value for each in array.flat], array.shape), dtype)
    if array.ndim == 0:
        return array.item()  # type: ignore[no-any-return]
    return builder.make("Pack", [packed(builder, row, dtype) for row in array])


def fold_shapes(builder: Builder, op: Op) -> Value | None:
    """An op that reads a shape, or that rearranges or computes with the sizes in one."""
    match op:
        case Op("Shape" | "Size", [x], {"out_type": dtype}) if x.shape is not None:
            shape = packed(builder, [builder.size(x, axis) for axis in range(len(x.shape))])
            shape = builder.make("Cast", [shape], {"DstT": dtype})
            return shape if op.type == "Shape" else builder.make("Prod", [shape, literal(0)])
        case Op("Rank", [x]) if x.shape is not None:
            return literal(len(x.shape))
        case Op("Pack", parts, {"axis": 0}) if not all(isinstance(x, Literal) for x in parts):
            return None
    try:
        result = _rearranged(builder, op)
    except IndexError, ValueError:  # left for TensorFlow to refuse
        return None
    if result is None or np.size(result) > LARGEST:
        return None
    source = op.inputs[0].inputs[0] if op.type == "Item" else op.inputs[0]  # type: ignore[union-attr]
    return packed(builder, result, op.attrs.get("DstT", source.dtype))


def _rearranged(builder: Builder, op: Op) -> Any:
    index = None
    if op.type == "Item" and isinstance(op.inputs[0], Op):
        op, index = op.inputs[0], op.attrs["index"]
    arrays = [array for array in map(elements, op.inputs) if array is not None]
    if not arrays or len(arrays) < len(op.inputs):
        return None
    x, attrs, numbers = arrays[0], op.attrs, [integers(each) for each in op.inputs]
    match op.type, numbers[1:]:
        case "Pack", _:
            return np.stack(arrays, attrs["axis"])
        case "ConcatV2", [*_, [axis]]:
            return np.concatenate(arrays[:-1], axis)
        case "Unpack", _ if index is not None:
            return x.take(index, attrs["axis"])
        case "ListDiff", [tuple(gone)] if index == 0 and numbers[0] is not None:
            return [each for each in x if each.value not in gone]
        case "StridedSlice", _ if (where := slices(attrs, *op.inputs[1:])) is not None:
            return x[where]
        case "Slice", [[start], [size]]:
            return x[start : None if size < 0 else start + size]
        case "GatherV2", [_, [axis]] if (
            not attrs["batch_dims"] and type(ids := op.inputs[1]) is Literal
        ):
            return x.take(array_of(ids), axis)
        case "ExpandDims", [[axis]]:
            return np.expand_dims(x, axis)
        case "Reshape", [tuple(shape)]:
            return x.reshape(shape)
        case "Squeeze", _:
            return x.squeeze(attrs["squeeze_dims"] or None)
        case kind, [[0 | -1]] if kind in REDUCTIONS and x.ndim == 1 and (x.size or kind == "Prod"):
            one = [] if x.size else [Literal(1, op.inputs[0].dtype)]
            total = functools.reduce(lambda *ab: builder.make(REDUCTIONS[kind], ab), [*one, *x])
            return [total] if attrs["keep_dims"] else total
        case kind, _ if kind in ON_SIZES and any(array.ndim for array in arrays):
            if attrs.get("DstT", "int32") in INTEGERS:
                each = np.frompyfunc(lambda *ab: builder.make(kind, ab, attrs), len(arrays), 1)
                return each(*arrays)
    return None
