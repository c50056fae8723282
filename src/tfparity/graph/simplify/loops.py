"""Turn a loop of either kind into a "Scan" if it counts its steps, or else into a "While"."""

import functools
from collections.abc import Callable, Sequence

from tfparity.graph.simplify.builder import Builder
from tfparity.graph.simplify.folding import packed
from tfparity.graph.simplify.inference import common
from tfparity.graph.simplify.literals import literal
from tfparity.graph.simplify.sizes import source_of
from tfparity.graph.simplify.values import Input, Literal, Op, Shape, Value, operands, walk

# From the states, the condition and then the next states.
type Step = Callable[[Sequence[Value]], list[Value]]


def read_loop(
    builder: Builder, initial: Sequence[Value], step: Step, outer: list[Value]
) -> list[Value]:
    """The last states. `outer` has, once `step` has run, the values that it read from outside."""
    name = builder.name
    states, results = _traced(initial, step)
    builder.name = name
    number = Input("step", "int32", ())
    known: dict[Value, Value] = {}
    for state, first, after in zip(states, initial, results[1:], strict=True):
        if after is state:
            known[state] = first
        elif _adds_one(state, after) and isinstance(first, Literal):
            count = builder.make("Cast", [number], {"DstT": state.dtype})
            known[state] = builder.make("Add", [count, first])
    outer = [*outer, *initial]
    condition, *following = builder.substitute(results, dict(known))
    if (steps := _steps(builder, condition, number, {*states, number})) is not None:
        carried = {
            state: (first, after)
            for state, first, after in zip(states, initial, following, strict=True)
            if state not in known
        }
        last = _scan(builder, steps, number, carried, outer)
        last |= zip(known, builder.substitute(known.values(), {number: steps}), strict=True)
        return [last[state] for state in states]

    fixed = {state: first for state, first in known.items() if first in initial}
    condition, *following = builder.substitute(results, dict(fixed))
    places = [i for i, state in enumerate(states) if state not in fixed]
    parameters = [states[i] for i in places]
    insides = {
        "condition": (parameters, [condition]),
        "body": (parameters, [following[i] for i in places]),
    }
    starts = [initial[i] for i in places]
    loop = builder.enclose("While", starts, insides, outer, {"states": len(places)})
    return [fixed.get(s) or builder.item(loop, parameters.index(s)) for s in states]


def _traced(initial: Sequence[Value], step: Step) -> tuple[list[Input], list[Value]]:
    """Read the body, and again with vaguer shapes as long as a state changes its own."""
    shapes = [value.shape for value in initial]
    while True:
        pairs = enumerate(zip(initial, shapes, strict=True))
        states = [Input(f"state_{i}", value.dtype, shape) for i, (value, shape) in pairs]
        results = step(states)
        vaguer = [_relaxed(a, b.shape) for a, b in zip(shapes, results[1:], strict=True)]
        if vaguer == shapes:
            return states, results
        shapes = vaguer


def _relaxed(before: Shape, after: Shape) -> Shape:
    if before is None or after is None or len(before) != len(after):
        return before if after is None else None
    return common(before, tuple(a if b is None else b for a, b in zip(before, after, strict=True)))


def _adds_one(state: Input, following: Value) -> bool:
    match following:
        case Op("Add", [x, Literal(1, "int32" | "int64")]):
            return x is state and state.shape == ()
    return False


def _steps(builder: Builder, condition: Value, number: Input, inside: set[Value]) -> Value | None:
    match condition:
        case Op("Less", [x, limit]) if x is number and inside.isdisjoint(walk([limit])):
            return limit
        case Op("LogicalAnd", both):
            limits = [_steps(builder, each, number, inside) for each in both]
            if known := [limit for limit in limits if limit is not None and None not in limits]:
                return functools.reduce(lambda *ab: builder.make("Minimum", ab), known)
    return None


def _scan(
    builder: Builder,
    steps: Value,
    number: Input,
    carried: dict[Input, tuple[Value, Value]],
    outer: list[Value],
) -> dict[Value, Value]:
    inside = walk([after for _, after in carried.values()], set(walk(outer)))
    slices: dict[Value, Value] = {}
    sequences, parameters = [], []
    for value in inside:
        match value:
            case Op("GatherV2", [x, index, Literal(0)]) if index is number and x.shape:
                if {*carried, number}.isdisjoint(walk([x])):
                    sequences.append(x)
                    parameters.append(Input(f"slice_{len(slices)}", x.dtype, x.shape[1:]))
                    slices[value] = parameters[-1]
    following = builder.substitute([after for _, after in carried.values()], slices)

    states, outputs = {}, {}
    read = [each for value in inside for each in operands(value)]
    for (state, (first, _)), after in zip(carried.items(), following, strict=True):
        match first, after:
            case Op("TensorListReserve", [_, size]), Op("TensorListSetItem", [x, index, output]):
                each_step, only_last = index is number, (index, size) == (literal(0), literal(1))
                if x is state and read.count(state) == 1 and (each_step or only_last):
                    outputs[state] = output, size if each_step else None
                    continue
        states[state] = first, after
    results = [*(after for _, after in states.values()), *(each for each, _ in outputs.values())]
    scan = builder.enclose(
        "Scan",
        [steps, *(first for first, _ in states.values()), *sequences],
        {"body": ([number, *states, *parameters], results)},
        outer,
        {"states": len(states), "sequences": len(sequences), "axis": 0},
    )
    last: dict[Value, Value] = {state: builder.item(scan, i) for i, state in enumerate(states)}
    for i, (state, (_, length)) in enumerate(outputs.items(), len(states)):
        rows = _as_listed(builder, builder.item(scan, i), steps, length)
        last[state] = builder.make("TensorListFromTensor", [rows, literal(-1)])
    return last


def _as_listed(builder: Builder, rows: Value, steps: Value, size: Value | None) -> Value:
    """The rows that a list of `size` ends with: zeros follow. Without a size it keeps the last."""
    if size is None:
        bounds = [literal([number]) for number in (-1, 0, 1)]
        return builder.make("StridedSlice", [rows, *bounds], {"end_mask": 1})
    if not rows.shape or size == literal(0) or source_of(size) == source_of(steps):
        return rows
    missing = builder.make("Maximum", [builder.make("Sub", [size, steps]), literal(0)])
    amounts = [[literal(0), missing], *[[literal(0), literal(0)]] * (len(rows.shape) - 1)]
    shape = (size.value if isinstance(size, Literal) else None, *rows.shape[1:])
    return builder.make("Pad", [rows, packed(builder, amounts)], shape=shape)
