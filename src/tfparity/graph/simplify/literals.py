"""Small constants and shapes, as values and as NumPy arrays."""

from typing import Any

import numpy as np

from tfparity.graph.simplify.stored import Array
from tfparity.graph.simplify.values import Literal, Value

LARGEST = 64  # elements of a literal; a larger array is `Stored`
INTEGERS = ("int32", "int64")


def fits(array: Array) -> bool:
    """Floats in an array may be weights, and an empty matrix has no spelling as tuples."""
    plain = array.dtype.kind in "iubSO" and (array.size > 0 or array.ndim == 1)
    return array.ndim == 0 or (plain and array.size <= LARGEST)


def literal(array: Any, dtype: str = "int32") -> Literal:
    array = np.asarray(array, object if dtype == "string" else dtype)
    if array.dtype.kind == "f":
        return Literal(float(str(array[()])), dtype)
    return Literal(_nested(array.tolist()), dtype)


def _nested(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode()
    return tuple(map(_nested, value)) if isinstance(value, list) else value


def array_of(value: Literal) -> Array:
    return np.asarray(value.value, object if value.dtype == "string" else value.dtype)


def integers(value: Value) -> tuple[int, ...] | None:
    """The numbers of a literal that is one integer or a list of them."""
    if isinstance(value, Literal) and value.dtype in INTEGERS and len(value.shape) < 2:
        return value.value if value.shape else (value.value,)
    return None


def axes_of(value: Value, x: Value) -> tuple[int, ...] | None:
    """The axes of `x` that a literal names, counted from the front, in order."""
    numbers = integers(value)
    if numbers is None or not x.shape:
        return None
    return tuple(sorted(axis % len(x.shape) for axis in numbers))


def slices(attrs: Any, begin: Value, end: Value, strides: Value) -> tuple[Any, ...] | None:
    """The Python index that a StridedSlice stands for, if its bounds are known."""
    starts, stops, steps = integers(begin), integers(end), integers(strides)
    if starts is None or stops is None or steps is None:
        return None
    index: list[Any] = []
    for i, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        if attrs["ellipsis_mask"] >> i & 1:
            index.append(...)
        elif attrs["new_axis_mask"] >> i & 1:
            index.append(None)
        elif attrs["shrink_axis_mask"] >> i & 1:
            index.append(start)
        else:
            first = None if attrs["begin_mask"] >> i & 1 else start
            last = None if attrs["end_mask"] >> i & 1 else stop
            index.append(slice(first, last, None if step == 1 else step))
    return tuple(index)
