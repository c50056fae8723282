"""Turn what is done at each step into the same thing done to a whole sequence, batch first."""

from collections.abc import Hashable, Mapping, Sequence

from tfparity.graph.simplify.builder import DRAWN
from tfparity.graph.simplify.families import ELEMENTWISE
from tfparity.graph.simplify.folding import packed
from tfparity.graph.simplify.literals import literal, slices
from tfparity.graph.simplify.sizes import multiple_of
from tfparity.graph.simplify.values import Input, Literal, Op, Size, Value, operands, walk
from tfparity.model.context import Context
from tfparity.model.idioms.noise import dropped
from tfparity.model.idioms.recurrent.cells import Step
from tfparity.model.idioms.terms import number


def swapped(x: Value, context: Context) -> Value:
    """With time and the batch exchanged."""
    return context.make("Transpose", [x, literal([1, 0, *range(2, len(x.shape or ()))])])


def flipped(x: Value, context: Context) -> Value:
    return context.make("ReverseV2", [x, literal([1])])


def step_of(value: Value, context: Context) -> tuple[Value, int] | None:
    """The sequence that a value is one step of, and that step. The last may be given as -1."""
    match value:
        case Op("Item", [Op("Unpack", [x], {"axis": 0 | 1 as axis})], {"index": step}):
            pass
        case Op(
            "Squeeze" | "Reshape",
            [Op("Item", [Op("Split", [Literal(0 | 1 as axis), x])]) as item, *_],
        ):
            step, shape = item.attrs["index"], item.shape or ()
            if shape[axis : axis + 1] != (1,) or value.shape != (*shape[:axis], *shape[axis + 1 :]):
                return None
        case Op(
            "Item",
            [Op("Split", [Literal(0 | 1 as axis), y], {"num_split": count})],
            shape=[_, int(width)],
        ):
            sizes = [count, -1, width] if axis == 0 else [-1, count, width]
            x, step = context.make("Reshape", [y, literal(sizes)]), value.attrs["index"]
        case Op("GatherV2", [x, index, Literal(0 | 1 as axis)]) if index.shape == () and x.shape:
            step = (
                index.value if isinstance(index, Literal) else multiple_of(index, Size(x, axis), 1)
            )
        case Op("StridedSlice", [x, *bounds], attrs):
            index_of = slices(attrs, *bounds) or ()
            taken = [(i, each) for i, each in enumerate(index_of) if each not in (slice(None), ...)]
            if len(taken) != 1 or ... in index_of[: taken[0][0]]:
                return None
            axis, step = taken[0]
        case _:
            return None
    if len(x.shape or ()) < 2 or axis > 1 or not isinstance(step, int):
        return None
    return x if axis else swapped(x, context), step


def stepwise(value: Value, context: Context) -> tuple[list[Value], Hashable] | None:
    """If an op treats each row alone: the operands that have those rows, and all else about it."""
    if found := dropped(value):
        return [found.x], (found.rate, found.always)
    match value:
        case Op("MatMul", [x, other], {"transpose_a": False}) | Op(
            "GatherV2", [other, x, Literal(0)]
        ):
            rows = [x] if context.graph.builder.level(other) < DRAWN else []
        case Op("ConcatV2", [*rows, Literal(1 | -1)], shape=[_, _]):
            pass
        case Op(kind, inputs, shape=[_, _]) if kind in ELEMENTWISE or kind in ("Softmax", "ByMode"):
            rows = [
                x
                for x in inputs
                if x.shape is None or (len(x.shape) > 1 and context.graph.builder.level(x) >= DRAWN)
            ]
            if any(x.shape and x.shape[:-1] not in ((), (1,)) for x in inputs if x not in rows):
                return None
        case _:
            return None
    rest = [None if x in rows else x for x in value.inputs]
    return (rows, (value.type, *rest, *value.attrs.items())) if rows else None


def over_time(value: Value, sequences: Mapping[Value, Value], context: Context) -> Value:
    """A `stepwise` op, given the sequence of each of its operands."""
    assert isinstance(value, Op)
    builder, done = context.graph.builder, dict(sequences)
    builder.name = value.name
    if found := dropped(value):
        draws, shape = found.draws, builder.make("Shape", [sequences[found.x]])
        if draws.shape == found.x.shape:  # and not one mask for all rows and steps
            done[draws] = builder.make(draws.type, [shape, *draws.inputs[1:]], draws.attrs)
    elif value.type == "ConcatV2":
        return builder.make("ConcatV2", [*(done[x] for x in value.inputs[:-1]), literal(2)])
    return builder.substitute([value], done)[0]


def scan_of(
    step: Step,
    xs: Value,
    initial: Sequence[Value],
    context: Context,
    mask: Value | None = None,
    *,
    zero_output: bool = False,
) -> Value:
    """A step repeated along axis 1. Its items are the last states, and then all outputs."""
    builder, make = context.graph.builder, context.make
    builder.name = getattr(step.after[0], "name", "")
    states = [Input(f"state_{i}", old.dtype, old.shape) for i, old in enumerate(step.before)]
    slices_of = [Input("x", step.x.dtype, step.x.shape)]
    given: dict[Value, Value] = {step.x: slices_of[0], step.before[0]: states[0]}
    if step.kept:  # both states may be one tensor of zeros, so the cell's is told by its place
        forget = next(x for x in operands(step.kept) if x is not step.before[1])
        given[step.kept] = make("Mul", [*builder.substitute([forget], given), states[1]])
    following = builder.substitute(step.after, given)
    output = following[0]
    if mask is not None:
        slices_of.append(Input("mask", "bool", (step.x.shape or (None,))[:1]))
        flag = make("ExpandDims", [slices_of[1], literal(1)])
        zeroed = make("SelectV2", [flag, output, make("ZerosLike", [output])])
        following = [
            make("SelectV2", [flag, *pair]) for pair in zip(following, states, strict=True)
        ]
        output = zeroed if zero_output else following[0]
    # Zeros are made anew, since the old ones took their size from a tensor that may now be idle.
    shape = packed(builder, [builder.size(xs, 0), literal(step.settings["units"])])
    zeros = make("Fill", [shape, literal(0, output.dtype)])
    initial = [zeros if number(each) == 0 else each for each in initial]
    inside: set[Value] = {*states, *slices_of}
    reached = walk([*following, output])
    for value in reached:
        inside.update([] if inside.isdisjoint(operands(value)) else [value])
    outer = [value for value in reached if value not in inside and builder.level(value) >= DRAWN]
    return builder.enclose(
        "Scan",
        [builder.size(xs, 1), *initial, xs, *([] if mask is None else [mask])],
        {"body": ([Input("step", "int32", ()), *states, *slices_of], [*following, output])},
        outer,
        {"states": len(states), "sequences": len(slices_of), "axis": 1},
    )
