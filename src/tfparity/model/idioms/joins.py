"""Layers that rearrange one tensor, or that join several."""

from tfparity.graph.simplify.families import ELEMENTWISE
from tfparity.graph.simplify.literals import axes_of, integers
from tfparity.graph.simplify.sizes import dimensions, same_shape
from tfparity.graph.simplify.values import Literal, Op, Value
from tfparity.model.blocks import Layer
from tfparity.model.context import Context
from tfparity.model.idioms.activations import named
from tfparity.model.idioms.noise import dropped
from tfparity.model.idioms.standardizing import standardized


def reshape(op: Op, context: Context) -> Layer | None:
    """Keras leaves the batch's axis alone."""
    match op:
        case _ if "float" not in op.dtype:
            return None
        case Op("Reshape" | "Squeeze", [x, *_], shape=[_, *rest]) if rest.count(None) <= 1:
            before, after = dimensions(x), dimensions(op)
            if not before or not after or before[0] != after[0] or not rest:
                return None
            if len(rest) == 1 and len(before) > 2:
                return Layer("Flatten", {}, [x]) if rest[0] or None in (x.shape or ())[1:] else None
            return Layer("Reshape", {"target_shape": tuple(size or -1 for size in rest)}, [x])
        case Op("Transpose", [x, Literal([0, *order])]):
            return Layer("Permute", {"dims": tuple(order)}, [x])
        case Op("Tile", [Op("ExpandDims", [x, Literal(1)], shape=[_, _, _]), counts]):
            match integers(counts):
                case [1, times, 1]:
                    return Layer("RepeatVector", {"n": times}, [x])
    return None


def merge(op: Op, context: Context) -> Layer | None:
    match op:
        case Op("ConcatV2", [*parts, along], shape=[*_, _, _] as shape) if "float" in op.dtype:
            axis = (axes_of(along, op) or (0,))[0]
            if axis and all(context.is_data(part) for part in parts):
                return Layer("Concatenate", {"axis": -1 if axis == len(shape) - 1 else axis}, parts)
        case Op("Add" | "AddN", parts, shape=[*_, _, _]) if "float" in op.dtype:
            fit = all(x.shape == op.shape or same_shape(x, op) for x in parts)
            if fit and all(context.is_data(x) and not _is_arithmetic(x) for x in parts):
                return Layer("Add", {}, list(parts))
    return None


def _is_arithmetic(x: Value) -> bool:
    """A sum of such values is a part of a formula, which should stay in one piece."""
    plain = (
        isinstance(x, Op)
        and x.type in ELEMENTWISE
        and x.type not in ("Add", "LeakyRelu", "Maximum")
    )
    return plain and not (named(x) or dropped(x) or standardized(x))
