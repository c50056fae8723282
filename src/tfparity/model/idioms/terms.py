"""The small parts that many idioms are made of: weights, numbers, products and biases."""

import math
from collections.abc import Container

from tfparity.graph.simplify.sizes import same_shape
from tfparity.graph.simplify.stored import Stored, Transposed
from tfparity.graph.simplify.values import Literal, Op, Value
from tfparity.model.context import Context

RESHAPES = ("Reshape", "ExpandDims", "Squeeze")


def peeled(value: Value, kinds: Container[str] = RESHAPES) -> Value:
    """The value before any ops of these kinds."""
    while isinstance(value, Op) and value.type in kinds:
        value = value.inputs[0]
    return value


def array(value: Value) -> Stored | None:
    """A stored array of floats, in the shape and order that the graph gives it."""
    match value:
        case Stored() if "float" in value.dtype:
            return value
        case Op("Transpose", [inner, Literal(order)]) if stored := array(inner):
            return stored.then(Transposed(order))
        case Op(kind, shape=tuple(shape)) if kind in RESHAPES and None not in shape:
            stored = array(peeled(value))
            return stored and stored.reshaped(*filter(None, shape))
    return None


def laid_along(value: Value, x: Value, axes: tuple[int, ...]) -> Stored | None:
    """An array with one number for each place of these axes of `x`, in the shape of those axes."""
    stored = array(peeled(value))
    if stored is None or x.shape is None or value.shape is None or len(value.shape) > len(x.shape):
        return None
    axes = tuple(axis % len(x.shape) for axis in axes)
    own = (1,) * (len(x.shape) - len(value.shape)) + value.shape
    for axis, (size, wanted) in enumerate(zip(own, x.shape, strict=True)):
        if size is None or size != ((wanted or size) if axis in axes else 1):
            return None
    return stored.reshaped(*(own[axis] or 1 for axis in axes))


def biased(op: Value, context: Context, axis: int = -1) -> tuple[Value, Stored] | None:
    """What a bias is added to, and the bias."""
    match op:
        case Op("Add", [x, other]) if bias := laid_along(other, x, (axis,)):
            return (x, bias) if context.is_weight(bias) else None
    return None


def number(value: Value) -> float | None:
    """A scalar, or an array that is filled with one."""
    match value:
        case Literal(float(found) | int(found)) | Op("Fill", [_, Literal(found)]):
            return float(found)
        case Op("ZerosLike" | "OnesLike" as kind):
            return float(kind == "OnesLike")
        case Op("Tile" | "ExpandDims" | "Reshape" | "Sum", [x, _]) if number(x) == 0:
            return 0.0
        case Stored(kind="constant") if "float" in value.dtype:
            numbers = value.value
            if numbers is not None and numbers.size and numbers.min() == numbers.max():
                return float(str(numbers.flat[0]))
    return None


def near(found: float | None, wanted: float) -> bool:
    """Whether a constant is this one, to the digits that people write."""
    return found is not None and math.isclose(found, wanted, rel_tol=1e-6)


def scaled(value: Value) -> tuple[Value, float]:
    """A value without the numbers that it was last multiplied by, and their product."""
    match value:
        case Op("Mul" | "RealDiv" as kind, [x, Literal(float(by) | int(by))]) if by:
            x, factor = scaled(x)
            return x, factor * by if kind == "Mul" else factor / by
        case Op("Neg", [x]):
            x, factor = scaled(x)
            return x, -factor
    return value, 1.0


def factors(value: Value, whole: Value | None = None) -> tuple[list[Value], float]:
    """The factors of a product, and the number among them. `whole` is not taken apart."""
    found, total, stack = list[Value](), 1.0, [value]
    while stack and len(found) < 8:  # no idiom has more, and products can nest without end
        match each := stack.pop():
            case _ if each is whole:
                found.append(each)
            case Literal(float(by)):
                total *= by
            case Op("Mul", both):
                stack += both
            case Op("RealDiv", [x, Literal(float(by) | int(by))]) if by:
                total /= by
                stack.append(x)
            case Op("Neg", [x]):
                total = -total
                stack.append(x)
            case _:
                found.append(each)
    return [*found, *stack], total


def either_way(op: Value, kind: str) -> list[tuple[Value, Value]]:
    """Both orders of the operands, if the op is of this kind."""
    if isinstance(op, Op) and op.type == kind and len(op.inputs) == 2:
        first, second = op.inputs
        return [(first, second), (second, first)]
    return []


def keeps_shape(op: Value, x: Value) -> bool:
    return op.shape is None or same_shape(op, x)
