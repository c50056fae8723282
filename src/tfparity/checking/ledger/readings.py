"""Read each tapped op as tests: some values, held against limits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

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
    else:
        for other in range(1, len(operands)):
            yield from _pair(side, node, operands, other)


def _kinks(side: Side, node: Node, x: Array) -> Iterator[Reading]:
    tensors, movers = (node.inputs[0],), side.movers(node.inputs[0])
    effect = "Maximum" if node.op.startswith("Relu") else node.op
    effect += str(node.setting("alpha")) if "alpha" in node.attr else ""
    yield Reading("clip", "kink", effect, tensors, x, np.zeros(()), movers)
    if node.op == "Relu6":
        yield Reading("clip", "clip", "Minimum", tensors, x, np.full((), 6.0), movers)


def _pair(side: Side, node: Node, operands: tuple[Array, ...], other: int) -> Iterator[Reading]:
    tensors: tuple[str, ...] = node.inputs[0], node.inputs[other]
    x, limits = operands[0], operands[other]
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

    if node.op in taps.CLIPS:
        effect = ("Maximum", "Minimum")[other - 1] if node.op == "ClipByValue" else node.op
        yield Reading("clip", "clip", effect, tensors, x, limits, movers, chosen=chosen)
    elif node.op in taps.ORDERINGS:
        inclusive = (node.op in ("Less", "GreaterEqual")) != swapped
        yield Reading("step", "threshold", "step", tensors, x, limits, movers, inclusive, chosen)
    elif node.op in taps.REMAINDERS:
        if not moving[1]:  # a value below zero wraps as one past the modulus does
            x = np.where(x < 0, np.abs(limits) - x, x)
            yield Reading("cut", "modulus", node.op, tensors, x, limits, movers, True)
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
