"""A gate's sum of products, however its kernels were joined or cut."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

from tfparity.graph.simplify.literals import axes_of, slices
from tfparity.graph.simplify.stored import Gates, Part, Stored, join
from tfparity.graph.simplify.values import Literal, Op, Value
from tfparity.model.idioms.activations import named


@dataclass(frozen=True)
class Piece:
    """Some rows and columns of a kernel. A bias has one row."""

    stored: Stored
    rows: range
    columns: range


@dataclass(frozen=True)
class Sum:
    terms: tuple[tuple[Value, Piece], ...]  # each value, and what it is multiplied by
    biases: tuple[Piece, ...] = ()
    offset: float = 0.0


def _cut(value: Value) -> tuple[Value, slice] | None:
    """A value that is some columns of another."""
    match value:
        case Op("Item", [Op("Split", [along, x]) | Op("SplitV", [x, _, along]) as split], attrs):
            widths = [shape[-1] if shape else None for _, shape in split.results]
            if axes_of(along, x) == (len(x.shape or ()) - 1,) and None not in widths:
                start = sum(filter(None, widths[: attrs["index"]]))
                return x, slice(start, start + (widths[attrs["index"]] or 0))
        case Op("StridedSlice", [x, *bounds], attrs):
            match slices(attrs, *bounds):
                case [*before, slice(step=None) as last] if len(before) + 1 == len(x.shape or ()):
                    return (x, last) if all(each == slice(None) for each in before) else None
    return None


def _piece(value: Value) -> Piece | None:
    match value:
        case Stored(shape=[width]):
            return Piece(value, range(1), range(width))
        case Stored(shape=[height, width]):
            return Piece(value, range(height), range(width))
        case Op("Item", [Op("Unpack", [Stored(shape=[_, width]) as both], {"axis": 0})], attrs):
            return Piece(both, range(attrs["index"], attrs["index"] + 1), range(width))
        case Op(
            "Squeeze",
            [Op("Item", [Op("Split", [Literal(0), Stored(shape=[2, width]) as both])], attrs)],
        ):
            return Piece(both, range(attrs["index"], attrs["index"] + 1), range(width))
        case Op("StridedSlice", [Stored(shape=[_, width]) as both, Literal([row]), *_], shape=[_]):
            return Piece(both, range(row, row + 1), range(width))
    cut = _cut(value)
    whole = cut and _piece(cut[0])
    return replace(whole, columns=whole.columns[cut[1]]) if cut and whole else None


def as_sum(value: Value, depth: int = 6) -> Sum | None:
    match value:
        case _ if not depth or len(value.shape or ()) != 2:
            return None
        case Op("MatMul", [x, kernel], attrs) if not any(attrs.values()):
            return _product(x, piece) if (piece := _piece(kernel)) else None
        case Op("Add", [x, other]) if first := as_sum(x, depth - 1):
            if isinstance(other, Literal):
                return replace(first, offset=first.offset + other.value)
            if (bias := _piece(other)) and len(bias.rows) == 1:
                return replace(first, biases=(*first.biases, bias))
            if second := as_sum(other, depth - 1):
                biases = first.biases + second.biases
                return Sum(first.terms + second.terms, biases, first.offset + second.offset)
        case _ if (cut := _cut(value)) and (whole := as_sum(cut[0], depth - 1)):
            return _narrowed(whole, cut[1])
    return None


def as_gate(value: Value) -> tuple[str, Sum] | None:
    """An activation, and the sum that it is applied to. Gates may be cut apart after it."""
    value, columns = _cut(value) or (value, slice(None))
    found = named(value)
    total = found and as_sum(found[1])
    return (found[0], _narrowed(total, columns)) if found and total else None


def _narrowed(whole: Sum, columns: slice) -> Sum:
    terms = [(x, replace(piece, columns=piece.columns[columns])) for x, piece in whole.terms]
    biases = [replace(piece, columns=piece.columns[columns]) for piece in whole.biases]
    return Sum(tuple(terms), tuple(biases), whole.offset)


def _product(x: Value, kernel: Piece) -> Sum:
    match x:
        case Op("ConcatV2", [first, second, Literal(1 | -1)]) if second.shape and second.shape[-1]:
            border = len(kernel.rows) - second.shape[-1]
            upper, lower = kernel.rows[:border], kernel.rows[border:]
            return Sum(
                ((first, replace(kernel, rows=upper)), (second, replace(kernel, rows=lower)))
            )
    return Sum(((x, kernel),))


def side_by_side(pieces: Sequence[Piece], offsets: Sequence[float] = ()) -> Stored | None:
    """One weight with a gate for each piece. Together they have all their arrays' columns."""
    arrays, units = list(dict.fromkeys(piece.stored for piece in pieces)), len(pieces[0].columns)
    if len({(p.rows, len(p.columns), p.stored.shape[:-1]) for p in pieces}) > 1 or not units:
        return None
    if arrays[1:] and any(each.names[1:] for each in arrays):
        return None
    whole = join(arrays, -1) if arrays[1:] else arrays[0]
    firsts = {each: sum(a.shape[-1] for a in arrays[:i]) for i, each in enumerate(arrays)}
    starts = [firsts[piece.stored] + piece.columns.start for piece in pieces]
    if sorted(starts) != list(range(0, whole.shape[-1], units)):
        return None
    rows, order = pieces[0].rows, tuple(start // units for start in starts)
    if len(whole.shape) == 2 and len(rows) != whole.shape[0]:
        whole = whole.then(Part(0, rows.start, rows.stop))
    if any(offsets) or order != tuple(range(len(order))):
        whole = whole.then(Gates(order, tuple(offsets) if any(offsets) else ()))
    return whole
