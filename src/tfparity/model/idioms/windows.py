"""What convolutions and pools share: their settings, and their spelling in one dimension."""

from collections.abc import Callable, Sequence
from typing import Any

from tfparity.graph.simplify.literals import integers
from tfparity.graph.simplify.sizes import dimensions
from tfparity.graph.simplify.values import Op, Value
from tfparity.model.blocks import Layer

PER_AXIS = ("kernel_size", "pool_size", "strides", "dilation_rate", "output_padding")


def channels_first(op: Op) -> bool:
    return str(op.attrs["data_format"]).startswith("NC")


def spatial[T](op: Op, numbers: Sequence[T]) -> tuple[T, ...]:
    return tuple(numbers[2:] if channels_first(op) else numbers[1:-1])


def window(op: Op) -> dict[str, Any] | None:
    """The strides, padding and layout of an op, unless it also steps over rows or channels."""
    strides = spatial(op, op.attrs["strides"])
    if op.attrs["padding"] == "EXPLICIT" or sum(op.attrs["strides"]) != sum(strides) + 2:
        return None
    layout = "channels_first" if channels_first(op) else "channels_last"
    return {"strides": strides, "padding": op.attrs["padding"].lower(), "data_format": layout}


def in_one_dimension(op: Op, match: Callable[[Op], Layer | None]) -> Layer | None:
    """A 2-D layer on an added axis of size 1, which `op` removes again."""
    inner = op.inputs[0]
    if op.type not in ("Squeeze", "Reshape") or not isinstance(inner, Op):
        return None
    layer = match(inner) if len(op.shape or ()) == 3 and len(inner.shape or ()) == 4 else None
    if layer is None or "2D" not in layer.kind:
        return None
    match layer.inputs:
        case [Op("ExpandDims" | "Reshape", [x, _]) as added]:
            pass
        case _:
            return None
    first = 2 if layer.settings["data_format"] == "channels_first" else 1
    for axis in (0, 1):
        size = layer.settings.get("kernel_size") or layer.settings["pool_size"]
        place = first + axis
        if size[axis] == 1 and _adds(added, x, place) and _adds(inner, op, place):
            settings = {
                key: value[1 - axis] if key in PER_AXIS else value
                for key, value in layer.settings.items()
            }
            weights = {
                key: each.reshaped(*each.shape[:axis], *each.shape[axis + 1 :])
                if len(each.shape) == 4
                else each
                for key, each in layer.weights.items()
            }
            return Layer(layer.kind.replace("2D", "1D"), settings, [x], weights)
    return None


def _adds(more: Value, fewer: Value, axis: int) -> bool:
    """Whether two values differ by an axis of size 1 at this place."""
    match more, fewer:
        case Op("ExpandDims", [x, place]), _ if x is fewer:
            return integers(place) in ((axis,), (axis - 4,))
        case _, Op("Squeeze", [x], {"squeeze_dims": [place]}) if x is more:
            return bool(place % 4 == axis)
    sizes = dimensions(more)
    if sizes is None or integers(sizes.pop(axis)) != (1,):
        return False
    return sizes == dimensions(fewer)
