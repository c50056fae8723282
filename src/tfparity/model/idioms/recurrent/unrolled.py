"""Roll a chain of steps with one kernel into a loop, and gather its steps into sequences."""

import math
from collections.abc import Sequence

from tfparity.graph.simplify.literals import axes_of, literal
from tfparity.graph.simplify.values import Op, Value, ops_of, walk
from tfparity.model.context import Context
from tfparity.model.idioms.recurrent.cells import Step, steps_to
from tfparity.model.idioms.recurrent.sequences import (
    flipped,
    over_time,
    scan_of,
    step_of,
    stepwise,
    swapped,
)


def roll_chains(context: Context) -> dict[Value, Value]:
    steps = [step for op in context.ops if len(op.shape or ()) == 2 for step in steps_to(op)]
    by_start = {(*step.weights.values(), *step.before): step for step in steps}
    ends = {(*step.weights.values(), *step.after) for step in steps}
    equals: dict[Value, Value] = {}
    chains = []
    for first in steps:
        chain = [] if (*first.weights.values(), *first.before) in ends else [first]
        while chain and (step := by_start.get((*first.weights.values(), *chain[-1].after))):
            chain.append(step)
        chains += [chain] if chain else []
    for chain in sorted(chains, key=len, reverse=True):  # a long one has the right reading
        if chain[0].after[0] in equals:
            continue
        if len(chain) > 1 and _can_roll(chain, context):
            equals |= _rolled(chain, context)
        elif chain[0].kind != "SimpleRNN":  # a decoder: each step is a sequence of one
            for step in chain:
                equals |= _rolled([step], context)
    return equals


def _can_roll(chain: list[Step], context: Context) -> bool:
    """No step's input may follow from an earlier output, and only the last cell state is given."""
    own = {value for step in chain for value in step.after}
    if not own.isdisjoint(walk(step.x for step in chain)):
        return False
    edges = {*chain[0].before, *(step.x for step in chain)}
    inside = set(ops_of([chain[-1].after[0]], edges))
    cells = [value for step in chain[:-1] for value in step.after[1:]]
    return all(inside.issuperset(context.readers(c)) and c not in context.outputs for c in cells)


def _rolled(chain: list[Step], context: Context) -> dict[Value, Value]:
    builder, last = context.graph.builder, chain[-1]
    builder.name = getattr(chain[0].after[0], "name", "")
    xs = context.make("Pack", [step.x for step in chain], {"axis": 1})
    scan = scan_of(last, xs, chain[0].before, context)
    assert isinstance(scan, Op)
    for op in ops_of([last.after[0]], {*chain[0].before, *(step.x for step in chain)}):
        builder.origins[scan] |= builder.origins[op]
    rows = context.make(
        "Unpack", [builder.item(scan, len(last.after))], {"axis": 1, "num": len(chain)}
    )
    equals = {step.after[0]: builder.item(rows, i) for i, step in enumerate(chain)}
    return equals | {c: builder.item(scan, 1) for c in last.after[1:]}


def gather_steps(context: Context) -> dict[Value, Value]:
    """A stack or a join of all the steps of a sequence is that sequence, rearranged."""
    equals: dict[Value, Value] = {}
    for op in context.ops:
        match op:
            case Op("Pack", parts, {"axis": 0 | 1 as axis}, shape=[_, _, *_]):
                pass
            case Op("ConcatV2", [*parts, along], shape=[_, int()]):
                (axis,) = axes_of(along, op) or (2,)
            case _:
                continue
        if axis < 2 and len(parts) > 1 and (whole := _stacked(parts, context, 16)):
            context.graph.builder.name = op.name
            whole = whole if axis else swapped(whole, context)
            if op.type == "ConcatV2":
                whole = context.make("Reshape", [whole, literal([-1, (op.shape or ())[1]])])
            equals[op] = whole
    return equals


def _stacked(values: Sequence[Value], context: Context, depth: int) -> Value | None:
    steps = [step_of(value, context) for value in values]
    if steps[0] and (steps[0][0].shape or ())[1] == len(values):
        in_order = [(steps[0][0], i) for i in range(len(values))]
        if steps in (in_order, in_order[::-1]):
            return steps[0][0] if steps == in_order else flipped(steps[0][0], context)
    ops = [found for value in values if depth > 0 and (found := stepwise(value, context))]
    if (
        len(ops) < len(values)
        or len({rest for _, rest in ops}) > 1
        or len(set(values)) < len(values)
    ):
        return None
    sequences = {}
    for column in zip(*(rows for rows, _ in ops), strict=True):
        if (whole := _stacked(column, context, depth // len(ops[0][0]) - 1)) is None:
            return None
        sequences[column[0]] = whole
    return over_time(values[0], sequences, context)


def take_last_states(context: Context) -> dict[Value, Value]:
    """The last output of a cell is its last state."""
    equals: dict[Value, Value] = {}
    scans = any(op.type == "Scan" for op in context.ops)
    for op in context.ops if scans else ():
        match step_of(op, context):
            case Op(
                "Item", [Op("Scan", _, {"axis": 1, "body": body}) as scan], attrs
            ) as whole, step:
                length = (whole.shape or ())[1] or math.inf
                if (
                    step in (-1, length - 1)
                    and attrs["index"]
                    and body.results[attrs["index"]] is body.results[0]
                ):
                    equals[op] = context.graph.builder.item(scan, 0)
    return equals
