"""Carry the two modes side by side: a flag or a rate is "ByMode" of its two values."""

from tfparity.graph.simplify.builder import Builder
from tfparity.graph.simplify.folding import ARITHMETIC
from tfparity.graph.simplify.values import Literal, Op, Value


def sides(value: Value) -> tuple[Value, Value]:
    """What a value is in inference and in training, as far as its last op says."""
    match value:
        case Op("ByMode", [inference, training]):
            return inference, training
    return value, value


def _is_setting(value: Value) -> bool:
    return value.shape == () and any(isinstance(side, Literal) for side in sides(value))


def simplify_modes(builder: Builder, op: Op) -> Value | None:
    match op:
        case Op("ByMode", [first, second]):
            own = sides(first)[0], sides(second)[1]
            if first == second:
                return first
            # Tensors stay nested, or a layer would read the inside of the layer before it.
            return builder.make("ByMode", own) if own != op.inputs and not first.shape else None
        case Op("SelectV2", [Op("ByMode", [Literal(), Literal()]), *_]):
            pass
        case Op(kind, inputs) if kind in ARITHMETIC or kind == "Cast":
            if not all(map(_is_setting, inputs)) or all(isinstance(x, Literal) for x in inputs):
                return None
        case Op("Squeeze", [flag]) if _is_setting(flag):
            return flag
        case _:
            return None
    by_mode = zip(*map(sides, op.inputs), strict=True)
    return builder.make("ByMode", [builder.make(op.type, each, op.attrs) for each in by_mode])
