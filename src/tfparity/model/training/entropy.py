"""TensorFlow writes its sigmoid cross-entropy out in ten ops. Three say the same."""

from collections.abc import Sequence

from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.values import Literal, Op, Value, ops_of


def shorten_entropies(graph: Simplified, losses: Sequence[str]) -> None:
    """`max(z, 0) - z * y + log1p(exp(-abs(z)))` becomes `softplus(z) - z * y`."""
    ops = ops_of(map(graph.value, losses))
    graph.replace({op: short for op in ops if (short := _shortened(graph, op))})


def _shortened(graph: Simplified, op: Op) -> Value | None:
    match op:
        case Op(
            "Add",
            [
                Op("Sub", [Op("SelectV2", [flag, z, Op("ZerosLike")]), Op("Mul") as product]),
                Op("Log1p", [Op("Exp", [Op("SelectV2", [again, Op("Neg", [a]), b])])]),
            ],
        ) if flag is again and z is a is b:
            match product.inputs:
                case [x, Op("OnesLike") | Op("Fill", [_, Literal(1)])] if x is z:
                    return graph.make("Softplus", [graph.make("Neg", [z])])
                case [x, Op("ZerosLike") | Op("Fill", [_, Literal(0)])] if x is z:
                    return graph.make("Softplus", [z])
            return graph.make("Sub", [graph.make("Softplus", [z]), product])
    return None
