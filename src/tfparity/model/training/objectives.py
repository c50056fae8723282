"""Split a loss into the terms that read data and the penalties on single weights."""

import math
from collections import defaultdict
from collections.abc import Iterator

from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Literal, Op, Value
from tfparity.model.training.regime import Objective, Penalty, Term


def split_loss(graph: Simplified, tensor: str) -> Objective:
    loss = graph.value(tensor)
    factors: dict[Value, float] = defaultdict(float)
    norms: dict[Stored, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for value, factor in _summands(graph, loss):
        if found := _norm(value):
            weight, kind, scale = found
            norms[weight][kind] += factor * scale
        elif not (isinstance(value, Literal) and value.value == 0):
            factors[value] += factor
    terms = [Term(value, rounded(factor)) for value, factor in factors.items()]
    penalties = [
        Penalty(weight, **{kind: rounded(factor) for kind, factor in kinds.items()})
        for weight, kinds in norms.items()
        if any(kinds.values())
    ]
    return Objective(tensor, loss, tuple(terms), tuple(penalties))


def rounded(number: float) -> float:
    """Without the digits that float32 does not have."""
    return float(f"{number:.7g}")


def _summands(graph: Simplified, loss: Value) -> Iterator[tuple[Value, float]]:
    stack = [(loss, 1.0)]  # a sum of hundreds of penalties is too deep for recursion
    while stack:
        value, factor = stack.pop()
        if parts := _parts(graph, value):
            stack += [(part, factor * scale) for part, scale in reversed(parts)]
        else:
            yield value, factor


def _parts(graph: Simplified, value: Value) -> list[tuple[Value, float]]:
    match value:
        case Op("ByMode", [_, x]):
            return [(x, 1)]
        case Op("Add" | "AddN", parts, shape=()) | Op("Sum", [Op("Pack", parts, shape=[_]), _]):
            return [(part, 1) for part in parts]
        case Op("Mul", [x, Literal(float(factor))], shape=()):
            return [(x, factor)]
        case Op("RealDiv", [x, Literal(float(divisor))], shape=()) if divisor:
            return [(x, 1 / divisor)]
        case Op("Sum" | "Mean" | "Reshape", [x, _], shape=()) if x.shape == ():
            return [(x, 1)]
        case Op("Mean", [Op("Add", [a, b]), axes], attrs, shape=()) if () in (a.shape, b.shape):
            rows, scalar = (b, a) if a.shape == () else (a, b)
            return [(graph.make("Mean", [rows, axes], attrs), 1), (scalar, 1)]
    return []


def _norm(value: Value) -> tuple[Stored, str, float] | None:
    match value:
        case Op("L2Loss", [Stored() as weight]):
            return weight, "l2", 0.5
        case Op("Sum" | "Mean" as reduction, [inside, _], shape=()):
            scale = 1.0
            match inside:
                case Op("Mul", [powers, Literal(float(scale))]):
                    inside = powers
            match inside:
                case Op("Square" | "Abs" as kind, [Stored() as weight]):
                    count = math.prod(weight.shape) if reduction == "Mean" else 1
                    return weight, "l2" if kind == "Square" else "l1", scale / count
    return None
