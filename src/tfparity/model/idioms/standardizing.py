"""The spellings of (x - mean) / sqrt(variance + epsilon) * gamma + beta."""

from copy import replace
from dataclasses import dataclass

from tfparity.graph.simplify.literals import axes_of
from tfparity.graph.simplify.values import Literal, Op, Value
from tfparity.model.idioms.terms import RESHAPES, array, either_way, factors, peeled


@dataclass(frozen=True)
class Standardized:
    x: Value
    mean: Value
    variance: Value
    epsilon: float
    gamma: Value | None = None
    beta: Value | None = None


def standardized(op: Value) -> Standardized | None:
    for product, other in either_way(op, "Add"):
        if found := _expanded(product, other):
            return found
        if array(other) and (found := _centred(product)):
            return replace(found, beta=other)
    return _centred(op)


def _root(value: Value, kind: str) -> tuple[Value, float] | None:
    match peeled(value):
        case Op(found, [Op("Add", [variance, Literal(float(epsilon))])]) if found == kind:
            return variance, epsilon
    return None


def _scale(parts: list[Value]) -> tuple[Value, float, Value | None] | None:
    """The variance, epsilon and gamma of factors that are gamma / sqrt(variance + epsilon)."""
    match parts:
        case [Op("RealDiv", [gamma, below])] if array(gamma) and (root := _root(below, "Sqrt")):
            return *root, gamma
        case [one] if root := _root(one, "Rsqrt"):
            return *root, None
        case [first, second]:
            for one, gamma in ((first, second), (second, first)):
                if array(gamma) and (root := _root(one, "Rsqrt")):
                    return *root, gamma
    return None


def _expanded(product: Value, offset: Value) -> Standardized | None:
    """x * scale + (beta - mean * scale), as `tf.nn.batch_normalization` has it."""
    for x, scale in either_way(product, "Mul"):
        parts, times = factors(scale)
        if times != 1 or not (found := _scale(parts)):
            continue
        readings: list[tuple[Value | None, Value, int]] = [(None, offset, -1)]
        match offset:
            case Op("Sub" | "Add" as kind, [first, second]):
                pairs = either_way(offset, "Add") or [(first, second)]
                readings = [(a, b, 1 if kind == "Sub" else -1) for a, b in pairs if array(a)]
        for beta, shift, sign in readings:
            for whole, known in ((scale, [scale]), (None, parts)):
                each, times = factors(shift, whole)
                rest = [factor for factor in each if factor not in known]
                if times == sign and len(rest) == len(each) - len(known) == 1:
                    return Standardized(x, rest[0], *found, beta)
    return None


def _centred(op: Value) -> Standardized | None:
    parts, times = factors(op) if isinstance(op, Op) and op.type != "Sub" else ([], 1)
    for quotient in [part for part in parts if isinstance(part, Op) and part.type == "RealDiv"]:
        if root := _root(quotient.inputs[1], "Sqrt"):
            above, more = factors(quotient.inputs[0])
            rest = [*(part for part in parts if part is not quotient), *above]
            match sorted(rest, key=lambda part: array(part) is not None):
                case [Op("Sub", [x, mean]), *arrays] if len(arrays) < 2 and times * more == 1:
                    return (
                        Standardized(x, mean, *root, *arrays) if all(map(array, arrays)) else None
                    )
    for part in parts if times == 1 else ():
        match part, _scale([other for other in parts if other is not part]):
            case Op("Sub", [x, mean]), (variance, epsilon, gamma):
                return Standardized(x, mean, variance, epsilon, gamma)
    return None


def moment_axes(x: Value, mean: Value, variance: Value) -> tuple[int, ...] | None:
    """The axes over which these are the mean and the variance of `x`."""
    match peeled(variance):
        case Op("Maximum", [variance, Literal(0)]):
            pass
    match peeled(mean, (*RESHAPES, "StopGradient")), peeled(variance):
        case Op("Mean", [same, along]), Op("Mean", [squares, again]) if same is x:
            axes, sides = axes_of(along, x), _squared(squares)
            return axes if axes == axes_of(again, x) and len(sides) == 2 and x in sides else None
        # The oldest and the newest `tf.nn.moments` take E[(x - s)^2] - E[x - s]^2.
        case Op("Mean" | "Mul" | "Add"), Op("Sub", [second, Op("Square")]):
            match peeled(second, ["Mul"]):  # a sum times 1 / count
                case Op("Mean" | "Sum", [squares, along]) if x in _squared(squares):
                    return axes_of(along, x)
    return None


def _squared(squares: Value) -> tuple[Value, ...]:
    """The value that is squared, or both sides if it is a difference."""
    match squares:
        case Op("SquaredDifference", both) | Op("Square", [Op("Sub", both)]) | Op("Square", both):
            return both
    return ()
