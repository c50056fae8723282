"""Reshapes, transposes and lists of tensors, in their plainest form."""

import math
from collections import Counter

from tfparity.graph.simplify.builder import Builder
from tfparity.graph.simplify.folding import elements, packed
from tfparity.graph.simplify.literals import integers, literal, slices
from tfparity.graph.simplify.sizes import dimensions, listed, source_of
from tfparity.graph.simplify.values import Literal, Op, Size, Value


def simplify_layout(builder: Builder, op: Op) -> Value | None:
    match op:
        case Op("Reshape", [Op("Reshape" | "ExpandDims" | "Squeeze", [x, *_]), shape]):
            return builder.make("Reshape", [x, shape])
        case Op("Reshape", [x, shape]):
            return _reshape(builder, x, shape)
        case Op("Transpose", [x, Literal(order)]) if order == tuple(range(len(order))):
            return x
        case Op("Transpose", [Op("Transpose", [x, Literal(first)]), Literal(second)]):
            return builder.make("Transpose", [x, literal([first[axis] for axis in second])])
        case Op("ReverseV2", [Op("ReverseV2", [x, first]), second]) if first == second:
            return x
        case Op("ReverseSequence", [Op("ReverseSequence", [x, first], attrs), second]):
            return x if first == second and attrs == op.attrs else None
        case Op("ReverseV2", [Op("Transpose", [x, Literal(order) as axes]), Literal([axis])]):
            return builder.make(
                "Transpose", [builder.make("ReverseV2", [x, literal([order[axis]])]), axes]
            )
        case Op("Squeeze", [Op("ExpandDims", [x, Literal(new)])], {"squeeze_dims": [gone]}):
            return x if new == gone else None
        case Op("StridedSlice", [x, *bounds], attrs) if index := slices(attrs, *bounds):
            match x, index:
                case Op("StridedSlice", [whole, *first], inner), [-1]:
                    if slices(inner, *first) == (slice(-1, None),):
                        return builder.make("StridedSlice", [whole, *bounds], attrs)
            return x if all(each in (..., slice(None)) for each in index) else None
        case Op("Slice", [x, Literal(starts), Literal(sizes)]) if x.shape and not any(starts):
            return (
                x if all(n in (-1, own) for n, own in zip(sizes, x.shape, strict=False)) else None
            )
        case Op("GatherV2", [x, ids, Literal(0)]) if counts_rows(ids, x):
            return x
    return None


def counts_rows(ids: Value, x: Value) -> bool:
    """Whether `ids` is 0, 1, 2 and so on, for each row of `x`."""
    match ids:
        case Op("Range", [Literal(0), count, Literal(1)]) if x.shape:
            return source_of(count) == source_of(Size(x, 0))
        case Literal(tuple(numbers)) if x.shape:
            return len(numbers) == x.shape[0] and numbers == tuple(range(len(numbers)))
    return False


def _reshape(builder: Builder, x: Value, shape: Value) -> Value | None:
    """Take the sizes from `x` itself where it has them, and work out the -1 where that is known."""
    own, wanted, given = dimensions(x), listed(shape), elements(shape)
    if own is None or wanted is None or given is None:
        return None
    sizes = [
        builder.size(x, own.index(source)) if source in own else size
        for source, size in zip(wanted, given, strict=True)
    ]
    sizes = [builder.make("Cast", [size], {"DstT": "int32"}) for size in sizes]
    if literal(-1) in wanted:
        place = wanted.index(literal(-1))
        rest = _quotient(own, wanted[:place] + wanted[place + 1 :])
        if rest is not None:
            wanted[place] = rest
            sizes[place] = rest if isinstance(rest, Literal) else sizes[place]
    if wanted == own:
        return x
    plainer = packed(builder, sizes)
    return None if plainer == shape else builder.make("Reshape", [x, plainer])


def _quotient(above: list[Value], below: list[Value]) -> Value | None:
    """One product of sizes over another, if that is a number or a single size."""
    top, bottom = (math.prod(n for s in side for n in integers(s) or ()) for side in (above, below))
    left = Counter(size for size in above if not isinstance(size, Literal))
    left.subtract(size for size in below if not isinstance(size, Literal))
    if bottom <= 0 or top % bottom or -left:
        return None
    match list(left.elements()):
        case []:
            return literal(top // bottom)
        case [size] if top == bottom:
            return size
    return None


def simplify_list(builder: Builder, op: Op) -> Value | None:
    """A list that holds the rows of a tensor is that tensor."""
    match op:
        case Op("TensorListStack", [Op("TensorListFromTensor", [x, _]), _]):
            return x
        case Op("TensorListGetItem", [Op("TensorListFromTensor", [x, _]), index, _]):
            return builder.make("GatherV2", [x, index, literal(0)])
        case Op("TensorListLength", [Op("TensorListFromTensor", [x, _])]) if x.shape:
            return builder.size(x, 0)
        case Op("TensorListLength", [Op("TensorListReserve", [_, count])]):
            return count
        case Op("TensorListScatterIntoExistingList", [Op("TensorListReserve"), x, ids]):
            whole = counts_rows(ids, x)
            return builder.make("TensorListFromTensor", [x, literal(-1)]) if whole else None
    return None


def from_tensor_array(builder: Builder, op: Op) -> Value | None:
    """A TensorArray op as one on a list. The array's flow stands for the list; it has no handle."""
    make, any_shape = builder.make, literal(-1)
    attrs = {"element_dtype": op.attrs.get("dtype")}
    match op.type.removeprefix("TensorArray").removesuffix("V2").removesuffix("V3"), op.inputs:
        case "", [size]:
            return make("TensorListReserve", [any_shape, size], attrs)
        case "Write", [index, x, array]:
            grows = {"resize_if_index_out_of_bounds": True}
            return make("TensorListSetItem", [array, index, x], grows)
        case "Read", [index, array]:
            return make("TensorListGetItem", [array, index, any_shape], attrs)
        case "Scatter", [ids, x, array]:
            return make("TensorListScatterIntoExistingList", [array, x, ids])
        case "Size", [array]:
            return make("TensorListLength", [array])
        case "Gather", [ids, array]:
            each = op.attrs["element_shape"]
            shape = None if each is None else (None, *each)
            rows = make("TensorListStack", [array, any_shape], attrs, shape)
            match ids:
                case Op("Range", [Literal(0), Op("TensorListLength"), Literal(1)]):
                    return rows
            return make("GatherV2", [rows, ids, literal(0)])
    return None
