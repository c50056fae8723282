"""Tell whether two sizes that are known only at run time are the same."""

from weakref import WeakKeyDictionary

from tfparity.graph.simplify.families import ELEMENTWISE, KEEP_ROWS, KEEP_SHAPE, NOISE, REDUCTIONS
from tfparity.graph.simplify.folding import elements
from tfparity.graph.simplify.literals import axes_of, integers, slices
from tfparity.graph.simplify.values import Literal, Op, Size, Value

# Kept, or each layer of a deep network would follow the batch's size back to the input.
_SOURCES: WeakKeyDictionary[Op, dict[int, Value]] = WeakKeyDictionary()


def source_of(size: Value) -> Value:
    """The earliest value that this size is known to equal."""
    passed: list[tuple[Op, int]] = []
    while True:
        match size:
            case Op("Cast", [inner], dtype="int32" | "int64") if isinstance(inner, Size):
                size = inner
            case Size(x, axis) if x.shape is not None and x.shape[axis] is not None:
                size = Literal(x.shape[axis], "int32")
            case Size(Op() as op, axis) if axis in _SOURCES.get(op, ()):
                size = _SOURCES[op][axis]
            case Size(Op() as op, axis) if op.shape and (earlier := earlier_size(op, axis)):
                passed.append((op, axis))
                size = earlier
            case Literal(number, "int64"):
                size = Literal(number, "int32")
            case _:
                break
    for op, axis in passed:
        _SOURCES.setdefault(op, {})[axis] = size
    return size


def dimensions(x: Value) -> list[Value] | None:
    """The source of each of a value's sizes."""
    return None if x.shape is None else [source_of(Size(x, i)) for i in range(len(x.shape))]


def listed(shape: Value) -> list[Value] | None:
    """The source of each size in a shape that an op is given."""
    sizes = elements(shape)
    return None if sizes is None or sizes.ndim != 1 else [source_of(size) for size in sizes]


def same_shape(a: Value, b: Value) -> bool:
    return a.shape is not None and dimensions(a) == dimensions(b)


def multiple_of(size: Value, of: Size, times: int) -> int | None:
    """The number n, if `size` is always `times * of + n`."""
    (new, factor, rest), (old, by, more) = _linear(size), _linear(of)
    return rest - times * more if factor == times * by and (new == old or not factor) else None


def _linear(size: Value) -> tuple[Value | None, int, int]:
    """A size as a * unknown + b."""
    match size := source_of(size):
        case Literal(known):
            return None, 0, known
        case Op("Mul" | "Add" | "Sub" as kind, [inner, Literal(int(n))]):
            unknown, a, b = _linear(inner)
            return (
                (unknown, a * n, b * n)
                if kind == "Mul"
                else (unknown, a, b + (n if kind == "Add" else -n))
            )
    return size, 1, 0


def earlier_size(op: Op, axis: int) -> Value | None:
    """What one size of an op's result equals, going back by one op."""
    rank = len(op.shape or ())
    match op:
        case Op(kind, inputs) if kind in ELEMENTWISE or kind in ("ByMode", "AddN"):
            # If several sizes are unknown, the first one is taken not to be broadcast.
            places = [(x, axis - rank + len(x.shape)) for x in inputs if x.shape is not None]
            return next((Size(x, i) for x, i in places if i >= 0 and _length(x, i) != 1), None)
        case Op(kind, [x, *_]) if kind in KEEP_SHAPE or (kind in KEEP_ROWS and axis == 0):
            return Size(x, axis) if x.shape and not op.attrs.get("transpose_a") else None
        case Op("Item", [Op("FusedBatchNormV3", [x, *_])], {"index": 0}):
            return Size(x, axis)
        case Op("Item", [Op("Split", [along, x]) | Op("SplitV", [x, _, along])]):
            return Size(x, axis) if axes_of(along, x) not in (None, (axis,)) else None
        case Op("Item", [Op("Unpack", [x], {"axis": gone})]):
            return Size(x, axis + (axis >= gone % (rank + 1)))
        case Op("Item", [Op("Scan") as scan], {"index": index}):
            return _of_scan(scan, index, axis)
        case Op("Reshape", [x, shape]) if (sizes := elements(shape)) is not None and sizes.ndim:
            return _rest(x, sizes.tolist(), axis) if integers(sizes[axis]) == (-1,) else sizes[axis]
        case Op(kind, [shape, *_]) if kind in NOISE or kind in ("Fill", "Conv2DBackpropInput"):
            return None if (sizes := elements(shape)) is None or sizes.ndim != 1 else sizes[axis]
        case Op("Transpose", [x, Literal(order)]) if x.shape:
            return Size(x, order[axis])
        case Op("ConcatV2", [x, *_, along]) if axes_of(along, x) not in (None, (axis,)):
            return Size(x, axis)
        case Op("Pack", [x, *_], {"axis": new}) | Op("ExpandDims", [x, Literal(int(new))]):
            return Size(x, axis - (axis > new % rank)) if x.shape else None
        case Op("Squeeze", [x], {"squeeze_dims": gone}) if x.shape and gone:
            gone = {each % len(x.shape) for each in gone}
            return Size(x, [i for i in range(len(x.shape)) if i not in gone][axis])
        case Op(kind, [x, along]) if kind in REDUCTIONS and (gone := axes_of(along, x)):
            kept = [i for i in range(len(x.shape or ())) if op.attrs["keep_dims"] or i not in gone]
            return Size(x, kept[axis])
        case Op("GatherV2", [_, ids, Literal(0)]) | Op("OneHot", [ids, *_], {"axis": -1}):
            return Size(ids, axis) if axis < len(ids.shape or ()) else None
        case Op("BatchMatMulV2", [x, _], {"adj_x": False}) if len(x.shape or ()) == rank:
            return Size(x, axis) if axis < rank - 1 and _length(x, axis) != 1 else None
        case Op("Pad" | "MirrorPad", [x, Literal(amounts)]) if amounts[axis] == (0, 0) and x.shape:
            return Size(x, axis)
        case Op("StridedSlice", [x, *bounds]) if x.shape and (index := slices(op.attrs, *bounds)):
            if None not in index and ... not in index:
                index += (slice(None),) * (len(x.shape) - len(index))
                place = [i for i, each in enumerate(index) if isinstance(each, slice)][axis]
                return Size(x, place) if index[place] == slice(None) else None
        case Op("Slice", [x, Literal(starts), Literal(sizes)]) if x.shape:
            return Size(x, axis) if (starts[axis], sizes[axis]) == (0, -1) else None
        case Op("Tile", [x, Literal(counts)]) if x.shape and counts[axis] == 1:
            return Size(x, axis)
    return None


def _length(x: Value, axis: int) -> int | None:
    return None if x.shape is None else x.shape[axis]


def _rest(x: Value, sizes: list[Value], axis: int) -> Value | None:
    """What the -1 of a reshape stands for, if it is the one unknown size of `x`."""
    others = [integers(size) for i, size in enumerate(sizes) if i != axis]
    if x.shape is None or x.shape.count(None) != 1 or None in others:
        return None
    before = after = 1
    for size in x.shape:
        before *= size or 1
    for each in others:
        after *= each[0] if each else 1
    return Size(x, x.shape.index(None)) if before == after else None


def _of_scan(scan: Op, index: int, axis: int) -> Value | None:
    states, along = scan.attrs["states"], scan.attrs["axis"]
    if index < states:
        return Size(scan.inputs[1 + index], axis) if scan.inputs[1 + index].shape else None
    if axis == along:
        return scan.inputs[0]
    body = scan.attrs["body"]
    match source_of(Size(body.results[index], axis - (axis > along))):
        case Size(parameter, inner) if parameter in body.parameters:
            place = body.parameters.index(parameter)
            return Size(scan.inputs[place], inner + (place > states and inner >= along))
    return None
