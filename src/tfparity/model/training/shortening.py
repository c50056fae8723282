"""TensorFlow writes some parts of a loss out in many ops, where two or three say the same."""

from collections.abc import Sequence

from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.sizes import dimensions
from tfparity.graph.simplify.values import Literal, Op, Value, ops_of
from tfparity.model.idioms.terms import either_way, number


def shorten_losses(graph: Simplified, losses: Sequence[str]) -> None:
    ops = ops_of(map(graph.value, losses))
    found = {op: _entropy(graph, op) or _mean(graph, op) for op in ops}
    graph.replace({op: short for op, short in found.items() if short})


def _entropy(graph: Simplified, op: Op) -> Value | None:
    """`max(z, 0) - z * y + log1p(exp(-abs(z)))` is `softplus(z) - z * y`."""
    match op:
        case Op(
            "Add",
            [
                Op("Sub", [Op("SelectV2", [flag, z, zero]), product]),
                Op("Log1p", [Op("Exp", [Op("SelectV2", [again, Op("Neg", [a]), b])])]),
            ],
        ) if flag is again and z is a is b and number(zero) == 0:
            labels = [number(y) for x, y in either_way(product, "Mul") if x is z]
            if labels in ([0], [1]):
                return graph.make("Softplus", [graph.make("Neg", [z]) if labels[0] else z])
            return graph.make("Sub", [graph.make("Softplus", [z]), product])
    return None


def _mean(graph: Simplified, op: Op) -> Value | None:
    """`tf.losses` divides a sum by the number of its weights that are not 0, even if all are 1."""
    match op:
        case Op("DivNoNan", [Op("Sum", [x, axes], shape=()), Op("Sum", [ones, _], shape=())]):
            if number(ones) == 1 and x.shape and dimensions(x) == dimensions(ones):
                return graph.make("Mean", [x, axes])
        case Op("DivNoNan", [_, Literal(float(count))]) if count:
            return graph.make("RealDiv", op.inputs)
    return None
