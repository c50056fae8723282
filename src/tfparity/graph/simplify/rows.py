"""Undo the habit of merging the leading axes into rows, for the sake of a matrix product.

The merge is moved past each op that treats every row alone, until it meets the reshape that
restores the axes. So `tensordot`, BERT's matrices and a softmax of pixels act on the last axis.
"""

import functools
import math

from tfparity.graph.simplify.builder import DRAWN, Builder
from tfparity.graph.simplify.families import ELEMENTWISE, REDUCTIONS
from tfparity.graph.simplify.folding import packed
from tfparity.graph.simplify.literals import axes_of, literal
from tfparity.graph.simplify.sizes import source_of
from tfparity.graph.simplify.values import Op, Value


def leading_sizes(builder: Builder, value: Value) -> list[Value] | None:
    """The sizes that were merged into the rows of a matrix."""
    match value:
        case Op("Reshape", [x, _], shape=[_, int(width)]) if builder.level(x) >= DRAWN:
            for count in range(1, len(x.shape or ())):
                rest = (x.shape or ())[count:]
                if None not in rest and math.prod(filter(None, rest)) == width:
                    return [builder.size(x, axis) for axis in range(count)] if count > 1 else None
    return None


def simplify_rows(builder: Builder, op: Op) -> Value | None:
    merged = [(x, sizes) for x in op.inputs if (sizes := leading_sizes(builder, x))]
    if not merged:
        return None
    first, sizes = merged[0]

    def restored(x: Value) -> Value:
        return builder.make("Reshape", [x, packed(builder, [*sizes, builder.size(x, 1)])])

    def by_row(x: Value) -> bool:
        if own := leading_sizes(builder, x):
            return [*map(source_of, own)] == [*map(source_of, sizes)]
        return builder.level(x) == DRAWN and x.shape == first.shape

    match op:
        case Op("Shape", _, {"out_type": dtype}):  # so that the merge has no reader left
            rows = functools.reduce(lambda *pair: builder.make("Mul", pair), sizes)
            shape = packed(builder, [rows, builder.size(first, 1)])
            return builder.make("Cast", [shape], {"DstT": dtype})
        case Op("MatMul", [x, kernel], {"transpose_a": False, "transpose_b": flipped}):
            if x is not first or None in (kernel.shape or [None]) or len(merged) > 1:
                return None
            result = builder.make("BatchMatMulV2", [restored(x), kernel], {"adj_y": flipped})
        case Op(kind, [x, axes], {"keep_dims": True}) if kind in REDUCTIONS:
            if axes_of(axes, x) != (1,):
                return None
            result = builder.make(kind, [restored(x), literal(-1)], op.attrs)
        case Op(kind, inputs) if kind in ELEMENTWISE or kind in ("ByMode", "Softmax", "LogSoftmax"):
            if not all(by_row(x) or x.shape == () or _is_row(x) for x in inputs):
                return None
            result = builder.make(kind, [restored(x) if by_row(x) else x for x in inputs], op.attrs)
        case _:
            return None
    width = builder.size(result, -1)
    return builder.make("Reshape", [result, packed(builder, [literal(-1), width])])


def _is_row(x: Value) -> bool:
    match x.shape:
        case [int()] | [1, int()]:
            return not isinstance(x, Op) or x.type != "Reshape" or len(x.inputs[0].shape or ()) < 3
    return False
