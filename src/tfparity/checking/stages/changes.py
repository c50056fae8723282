"""Measure what a step did to a weight on the two sides."""

import math

import numpy as np

from tfparity.checking.verdict import Stage
from tfparity.graph.flow import Array
from tfparity.measure import SLACK, UNIT, Measure, peak


def compare_changes(
    before: Array, tf1: Array, port: Array, stage: Stage, offset: Array | None = None
) -> Measure:
    """Hold the error to the size of the change, though a weight rounds to its own size."""
    size, errors = peak(tf1 - before), np.abs(tf1 - port)
    largest = peak(errors)
    error = largest
    if largest:
        magnitude = np.abs(before) if offset is None else np.abs(before) + np.abs(offset)
        error = float(np.max(errors - 8 * UNIT * magnitude, initial=0))
    return Measure(error, size, SLACK[stage] * size, 0, largest)


def compare_inflated(before: Array, tf1: Array, port: Array, offset: Array | None) -> Measure:
    """For weights so large that only a constraint or a decay moves them."""
    measure = compare_changes(before, tf1, port, "update", offset)
    measure.size = min(measure.size, peak(tf1))  # a constraint is held to what it leaves
    measure.slack = SLACK["update"] * measure.size
    if not measure.passes or not measure.largest or not before.any():
        return measure
    # A decay may be a few roundings of a weight. But it has one direction, and rounding has none.
    squares = np.square(before, dtype=np.float64)
    total, count = squares.sum(), squares.sum() ** 2 / np.square(squares).sum()
    error, decay = (
        abs(float(np.sum(change * before, dtype=np.float64) / total))
        for change in (tf1 - port, tf1 - before)
    )
    rounding = UNIT * (0.75 + 4 / math.sqrt(count)) + measure.slack / math.sqrt(total / before.size)
    drift = Measure(error, decay, rounding, 0, measure.largest)
    return measure if drift.passes else drift
