"""Pooling, padding, cropping and resizing."""

from tfparity.graph.simplify.folding import elements
from tfparity.graph.simplify.literals import axes_of, integers, slices
from tfparity.graph.simplify.sizes import multiple_of
from tfparity.graph.simplify.values import Literal, Op, Size, Value
from tfparity.model.blocks import Layer
from tfparity.model.context import Context
from tfparity.model.idioms.windows import in_one_dimension, spatial, window

POOLS = {
    "MaxPool": "MaxPooling2D", "AvgPool": "AveragePooling2D",
    "MaxPool3D": "MaxPooling3D", "AvgPool3D": "AveragePooling3D",
}  # fmt: skip
RESIZES = {"ResizeBilinear": "bilinear", "ResizeNearestNeighbor": "nearest"}


def pooling(op: Op, context: Context) -> Layer | None:
    match op:
        case Op(kind, [x], {"ksize": sizes}) if kind in POOLS and (steps := window(op)):
            size = spatial(op, sizes)
            if sum(sizes) == sum(size) + 2:
                return Layer(POOLS[kind], {"pool_size": size, **steps}, [x])
        case Op("Squeeze" | "Reshape"):
            return in_one_dimension(op, lambda inner: pooling(inner, context))
        case Op("Mean" | "Max" as kind, [x, along], {"keep_dims": keep}) if _is_image(x):
            count = len(x.shape or ()) - 2
            name = f"Global{'Max' if kind == 'Max' else 'Average'}Pooling{count}D"
            if axes_of(along, x) == tuple(range(1, count + 1)):
                return Layer(name, {"keepdims": keep}, [x])
            if axes_of(along, x) == tuple(range(2, count + 2)) and count > 1:
                return Layer(name, {"data_format": "channels_first", "keepdims": keep}, [x])
    return None


def _is_image(x: Value) -> bool:
    return "float" in x.dtype and 3 <= len(x.shape or ()) <= 5


def _margins(kind: str, key: str, x: Value, amounts: tuple[tuple[int, int], ...]) -> Layer | None:
    if not _is_image(x) or amounts[0] != (0, 0) or set(amounts) == {(0, 0)}:
        return None
    name = f"{kind}{len(amounts) - 2}D"
    if amounts[-1] == (0, 0):
        return Layer(name, {key: amounts[1:-1] if amounts[3:] else amounts[1]}, [x])
    if amounts[1] == (0, 0) and amounts[3:]:
        return Layer(name, {key: amounts[2:], "data_format": "channels_first"}, [x])
    return None


def padding(op: Op, context: Context) -> Layer | None:
    match op:
        case Op("Pad", [x, Literal(amounts)]):
            return _margins("ZeroPadding", "padding", x, amounts)
    return None


def cropping(op: Op, context: Context) -> Layer | None:
    match op:
        case Op("Slice", [x, Literal(starts), Literal(sizes)]):
            index = tuple(
                slice(a, None if n < 0 else a + n) for a, n in zip(starts, sizes, strict=True)
            )
        case Op("StridedSlice", [x, *bounds], attrs):
            index = slices(attrs, *bounds) or ()
        case _:
            return None
    shape = x.shape or ()
    if len(shape) < 4 or not index or any(type(each) is not slice or each.step for each in index):
        return None
    amounts = []
    for each, size in zip((*index, *[slice(None)] * len(shape)), shape, strict=False):
        if size is not None:
            start, stop, _ = each.indices(size)
            amounts.append((start, size - stop))
        elif (each.start or 0) >= 0 and (each.stop is None or each.stop < 0):
            amounts.append((each.start or 0, -(each.stop or 0)))
        else:
            return None
    return _margins("Cropping", "cropping", x, tuple(amounts)) if amounts[-1] == (0, 0) else None


def resizing(op: Op, context: Context) -> Layer | None:
    if op.type not in RESIZES or (sizes := elements(op.inputs[1])) is None:
        return None
    x, method = op.inputs[0], RESIZES[op.type]
    corners, centres = op.attrs["align_corners"], op.attrs["half_pixel_centers"]
    times = tuple(_times(size, Size(x, axis)) for axis, size in enumerate(sizes, 1))
    if None not in times and not corners and (centres or method == "nearest"):
        return Layer("UpSampling2D", {"size": times, "interpolation": method}, [x])
    if (known := integers(op.inputs[1])) is None or x.dtype != op.dtype:
        return None
    settings = {"height": known[0], "width": known[1], "interpolation": method}
    if centres:
        return Layer("Resizing", settings, [x])
    return Layer("compat.Resizing", {**settings, "align_corners": corners}, [x])


def repeating(op: Op, context: Context) -> Layer | None:
    """Keras 2 cuts a sequence into steps, and joins each of them several times."""
    match op:
        case Op("ConcatV2", [Op("Item", [Op("Split", [Literal(1), x]) as cut]), *_, Literal(1)]):
            steps, parts = context.items(cut), list(op.inputs[:-1])
            times = len(parts) // len(steps)
            if (
                x.shape
                and x.shape[1:-1] == (len(steps),)
                and parts == [s for s in steps for _ in range(times)]
            ):
                return Layer("UpSampling1D", {"size": times}, [x])
    return None


def _times(new: Value, old: Size) -> int | None:
    return next((n for n in range(1, 65) if multiple_of(new, old, n) == 0), None)
