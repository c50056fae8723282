"""Read each tapped op as tests: some values, held against limits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import tensorflow as tf

from tfparity.checking.ledger.sides import Mover, Side
from tfparity.graph import taps
from tfparity.graph.flow import Array, Node

# A clip bends at its limit, and a step jumps there. Beyond a cut's limit, the op begins to act.
type Kind = Literal["clip", "step", "equal", "cut"]

MOST_ROWS = 256  # distinct ones of a constant table that must be read, evenly spread
MOST_PLACES = 3  # of a ramp of whole limits, as a sequence's mask is made with


@dataclass(frozen=True)
class Reading:
    kind: Kind
    word: str  # for the report
    effect: str  # what happens past the limit: the same for two ops that act alike
    tensors: tuple[str, ...]  # that give the values
    values: Array
    limits: Array  # one, or one for each value
    movers: frozenset[Mover]
    inclusive: bool = False  # whether a value at the limit counts as above it
    chosen: Array | None = None  # the limits that matter, if not all do
    many: bool = False  # whether each value is held against all of the limits


def read(side: Side, node: Node, operands: tuple[Array, ...]) -> Iterator[Reading]:
    if node.op in taps.KINKS:
        yield from _kinks(side, node, operands[0])
    elif node.op in taps.BUCKETS:
        yield from _buckets(side, node, operands)
    elif node.op in taps.CUTS:
        yield from _cuts(side, node, operands)
    elif node.op in taps.TABLES:
        yield from _table(side, node, operands)
    elif node.op in taps.ZERO_GUARDS or (node.op == "Cast" and node.attr["DstT"].type == tf.bool):
        yield from _zero(side, node, operands)
    elif node.op in taps.STAIRS:
        yield _stairs(side, node, operands[0])
    elif node.op in taps.CONTESTS:
        yield from _contest(side, node, operands[0])
    elif node.op in taps.CASES:
        yield from _cases(side, node, operands[0])
    elif node.op in taps.JUNCTIONS:
        yield _junction(side, node, operands)
    else:
        for other in range(1, len(operands)):
            op = ("Maximum", "Minimum")[other - 1] if node.op == "ClipByValue" else node.op
            tensors = node.inputs[0], node.inputs[other]
            yield from _pair(side, op, tensors, operands[0], operands[other])


def _kinks(side: Side, node: Node, x: Array) -> Iterator[Reading]:
    tensors, movers = (node.inputs[0],), side.movers(node.inputs[0])
    effect = "Maximum" if node.op.startswith("Relu") else node.op
    effect += str(node.setting("alpha")) if "alpha" in node.attr else ""
    yield Reading("clip", "kink", effect, tensors, x, np.zeros(()), movers)
    if node.op == "Relu6":
        yield Reading("clip", "clip", "Minimum", tensors, x, np.full((), 6.0), movers)


def _zero(side: Side, node: Node, operands: tuple[Array, ...]) -> Iterator[Reading]:
    """An op that treats a zero in the data apart, as if it compared with one."""
    tensor, x = node.inputs[place := taps.ZERO_GUARDS.get(node.op, 0)], operands[place]
    if side.movers(tensor) - {"sizes"} == {"data"}:
        yield Reading("equal", "test", node.op, (tensor,), x, np.zeros(()), side.movers(tensor))


def _stairs(side: Side, node: Node, x: Array) -> Reading:
    """On its first stair alone, it cannot be told from a constant."""
    edge, tensors = np.asarray(0.5 if node.op in ("Round", "Rint") else 1.0), (node.inputs[0],)
    inclusive = node.op in ("Floor", "Cast")
    return Reading(
        "cut", "rounding", node.op, tensors, abs(x), edge, side.movers(*tensors), inclusive
    )


def _contest(side: Side, node: Node, stacked: Array) -> Iterator[Reading]:
    """`reduce_min([x, limit])` is a clip. A limit is a member that less moves than moves `x`."""
    stack = side.flow.origin(node.inputs[0])
    if stack.op != "Pack":
        return
    axis = stack.attr["axis"].i if "axis" in stack.attr else 0
    members = dict(zip(stack.inputs, np.moveaxis(stacked, axis, 0), strict=True))
    x = max(members, key=lambda tensor: len(side.movers(tensor) - {"sizes"}))
    op = {"Min": "Minimum", "Max": "Maximum"}.get(node.op, "Greater")
    for limit in members:
        if side.movers(limit) <= {"sizes"} and side.movers(limit) != side.movers(x):
            yield from _pair(side, op, (x, limit), members[x], members[limit])


def _cases(side: Side, node: Node, index: Array) -> Iterator[Reading]:
    """An index out of range takes the last branch."""
    count, tensors = len(node.attr["branches"].list.func), (node.inputs[0],)
    taken, limits = np.broadcast_arrays(index if 0 <= index < count else count - 1, [*range(count)])
    if movers := side.movers(*tensors):
        yield Reading("equal", "choice", node.op, tensors, taken, limits, movers, many=True)


def _junction(side: Side, node: Node, operands: tuple[Array, ...]) -> Reading:
    """A trial for each condition need not bring the two together."""
    holds = node.op == "LogicalAnd"
    count = np.add(*(each == holds for each in operands), dtype=np.int8)
    word, tensors = f"count of the {str(holds).lower()} conditions of", tuple(node.inputs)
    return Reading("equal", word, node.op, tensors, count, np.asarray(2), side.movers(*tensors))


def _pair(
    side: Side, op: str, tensors: tuple[str, ...], x: Array, limits: Array
) -> Iterator[Reading]:
    moving, movers = [bool(side.movers(t)) for t in tensors], side.movers(*tensors)
    whole, swapped = x.dtype.kind != "f", not moving[0]
    if all(moving):
        x, limits = np.subtract(x, limits, dtype=np.int64 if whole else None), np.zeros(())
    elif swapped:
        x, limits, tensors = limits, x, tensors[1:]
    else:
        tensors = tensors[:1]
    if limits.size > 1:
        x, limits = np.broadcast_arrays(x, limits)
    distinct = np.unique(limits)
    is_ramp = whole and distinct.size and np.ptp(distinct) == distinct.size - 1
    chosen = _spread(distinct, MOST_PLACES) if is_ramp else None

    if op in taps.CLIPS:
        yield Reading("clip", "clip", op, tensors, x, limits, movers, chosen=chosen)
    elif op in taps.ORDERINGS:
        inclusive = (op in ("Less", "GreaterEqual")) != swapped
        yield Reading("step", "threshold", "step", tensors, x, limits, movers, inclusive, chosen)
    elif op in taps.REMAINDERS:
        if not moving[1]:  # a value below zero wraps as one past the modulus does
            x = np.where(x < 0, np.abs(limits) - x, x)
            yield Reading("cut", "modulus", op, tensors, x, limits, movers, True)
    elif op in taps.QUOTIENTS:
        if not moving[1]:
            yield Reading("cut", "quotient", op, tensors, abs(x), abs(limits), movers, True)
    elif whole or movers <= {"data", "sizes"}:  # a product of weights never hits a float exactly
        yield Reading("equal", "test", "equal", tensors, x, limits, movers, chosen=chosen)


def _buckets(side: Side, node: Node, operands: tuple[Array, ...]) -> Iterator[Reading]:
    boundaries = node.attr["boundaries"].list.f if node.op == "Bucketize" else operands[0]
    tensors, inclusive = (node.inputs[-1],), node.op != "LowerBound"
    if node.op == "Bucketize" or not side.movers(node.inputs[0]):
        movers = side.movers(*tensors)
        x, limits = np.broadcast_arrays(operands[-1][..., None], np.unique(boundaries))
        yield Reading(
            "step", "bucket boundary", "step", tensors, x, limits, movers, inclusive, many=True
        )


def _cuts(side: Side, node: Node, operands: tuple[Array, ...]) -> Iterator[Reading]:
    """Bounds that move have a test of their own before them."""
    x, *bounds = operands
    if side.movers(*node.inputs[1:]):
        return
    if node.op == "TopKV2":
        found = [(x.ndim - 1, int(bounds[0]))]
    elif node.op == "Slice":
        found = [(i, a + b) for i, (a, b) in enumerate(zip(*bounds, strict=True)) if b > 0]
    else:
        found = list(_slice_bounds(node, x.ndim, bounds[0], bounds[1]))
    word, movers = "top-k" if node.op == "TopKV2" else "slice", frozenset[Mover](["sizes"])
    for axis, bound in found:
        if abs(bound) > 1:
            size, limit = np.asarray(x.shape[axis]), np.abs(np.asarray(bound))
            yield Reading("cut", word, f"{node.op} {axis} {bound}", (), size, limit, movers)


def _slice_bounds(node: Node, rank: int, begin: Array, end: Array) -> Iterator[tuple[int, int]]:
    def has(mask: str, i: int) -> bool:
        return f"{mask}_mask" in node.attr and bool(node.attr[f"{mask}_mask"].i >> i & 1)

    axis = 0
    for i in range(len(begin)):
        if has("ellipsis", i):
            axis = rank - sum(not has("new_axis", j) for j in range(i + 1, len(begin)))
        elif not has("new_axis", i):
            for mask, bound in (("begin", begin[i]), ("end", end[i])):
                if not has(mask, i) and not has("shrink_axis", i) and abs(bound) < 2**30:
                    yield axis, int(bound)
            axis += 1


def _table(side: Side, node: Node, operands: tuple[Array, ...]) -> Iterator[Reading]:
    table, (indices, *axis) = side.flow.constant(node.inputs[0]), operands
    if table is None or not table.size or side.movers(node.inputs[0]) or table.dtype.kind == "O":
        return
    rows = np.moveaxis(table, int(axis[0]) if axis else 0, 0)
    _, first, same = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    read = first[same.ravel()][np.clip(indices, 0, len(rows) - 1)]
    limits = _spread(np.sort(first), MOST_ROWS)
    values, limits = np.broadcast_arrays(np.unique(read)[:, None], limits)
    effect, tensors = f"table {hash(rows.astype(float).tobytes())}", (node.inputs[1],)
    yield Reading(
        "equal", "table", effect, tensors, values, limits, side.movers(*tensors), many=True
    )


def _spread(ordered: Array, most: int) -> Array:
    places = np.linspace(0, len(ordered) - 1, most).round().astype(int)
    return ordered.take(np.unique(places))
