"""Measure what a step did to a weight on the two sides."""

import math

import numpy as np

from tfparity.checking.verdict import Stage
from tfparity.graph.flow import Array
from tfparity.measure import SLACK, UNIT, Measure, peak, pieces


def compare_changes(
    before: Array, tf1: Array, port: Array, stage: Stage, offset: Array | None = None
) -> Measure:
    """Hold the error to the size of the change, though a weight rounds to its own size."""
    arrays = before, tf1, port, *([] if offset is None else [offset])
    size, error, largest = np.max([_sizes(*piece) for piece in pieces(*arrays)], axis=0).tolist()
    return Measure(error, size, SLACK[stage] * size, 0, largest)


def _sizes(
    before: Array, tf1: Array, port: Array, offset: Array | None = None
) -> tuple[float, float, float]:
    """The largest change, the largest error beyond rounding, and the largest error."""
    errors = np.abs(tf1 - port)
    error = largest = peak(errors)
    if largest:
        magnitude = np.abs(before) if offset is None else np.abs(before) + np.abs(offset)
        error = float(np.max(errors - 8 * UNIT * magnitude, initial=0))
    return peak(tf1 - before), error, largest


def compare_inflated(before: Array, tf1: Array, port: Array, offset: Array | None) -> Measure:
    """For weights so large that only a constraint or a decay moves them."""
    measure = compare_changes(before, tf1, port, "update", offset)
    measure.size = min(measure.size, peak(tf1))  # a constraint is held to what it leaves
    measure.slack = SLACK["update"] * measure.size
    if not measure.passes or not measure.largest or not before.any():
        return measure
    # A decay may be a few roundings of a weight. But it has one direction, and rounding has none.
    total, fourths, *moves = np.sum([_sums(*piece) for piece in pieces(before, tf1, port)], axis=0)
    count, (error, decay) = total**2 / fourths, (abs(float(move / total)) for move in moves)
    rounding = UNIT * (0.75 + 4 / math.sqrt(count)) + measure.slack / math.sqrt(total / before.size)
    drift = Measure(error, decay, rounding, 0, measure.largest)
    return measure if drift.passes else drift


def _sums(before: Array, tf1: Array, port: Array) -> list[float]:
    squares = np.square(before, dtype=np.float64)
    moves = (np.sum(change * before, dtype=np.float64) for change in (tf1 - port, tf1 - before))
    return [squares.sum(), np.square(squares).sum(), *moves]
