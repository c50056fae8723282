"""Whether a faster step does to the variables what the plain one does, from the same state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfparity._internals.functions import variable_spec
from tfparity.training.graphs.safe_ops import READS
from tfparity.training.graphs.traced import Columns, Traced

type Run = Callable[[], Columns | None]  # None if the step declined the batch

OF_THE_CHANGE = 1e-3  # the share of a variable's change, summed over its elements, that may differ
ROUNDINGS = 8  # and so many of its last bits
# A gradient that is zero but for rounding, as of a bias before batch norm, becomes a whole step of
# Adam. Such a variable shows itself by also moving when the plain step starts from nearby weights.
NUDGE, NUDGED_RUNS, OF_THE_SCATTER = 1e-5, 3, 4
# A larger array is compared by this many sums of its elements, so that no copy of it is kept.
MOST_SUMS = 65521  # a prime, so that no sum is of one column


class Change(NamedTuple):
    """Of a variable in a step, or a result of the step."""

    shape: tuple[int, ...]
    sums: NDArray[Any]
    rounding: float


class Expected:
    """What the plain step does with a batch. The variables are always left as they were."""

    def __init__(self, step: Traced, plain: Run) -> None:
        self._state, self._plain = _State(step), plain
        self._changes = self._state.outcome(plain)

    def is_met_by(self, faster: Run) -> bool:
        found = self._state.outcome(faster)
        if len(found) != len(self._changes):
            return False
        excess = self._distances(found) - np.array(list(map(_allowance, self._changes)))
        scatter = np.zeros_like(excess)
        for seed in range(NUDGED_RUNS):
            if (excess <= OF_THE_SCATTER * scatter).all():
                return True
            moved = self._state.outcome(self._plain, self._state.nudged(seed))
            scatter = np.maximum(scatter, np.nan_to_num(self._distances(moved), posinf=0))
        return bool((excess <= OF_THE_SCATTER * scatter).all())

    def _distances(self, found: list[Change]) -> NDArray[np.float64]:
        return np.array(list(map(_distance, found, self._changes, strict=True)))


@contextmanager
def undone(step: Traced) -> Iterator[None]:
    """Afterwards, the variables are as they were."""
    state = _State(step)
    try:
        yield
    finally:
        state.write(state.values)


class _State:
    """The variables that a step may write, as they are now."""

    def __init__(self, step: Traced) -> None:
        self._variables = [
            (handle, spec.dtype)
            for inner, handle in step.captures
            if (spec := variable_spec(inner)) and {op.type for op in step.readers(inner)} - READS
        ]
        self.values = list(self._read())

    def outcome(self, run: Run, start: Columns | None = None) -> list[Change]:
        """Of the variables, and then of the results."""
        start = start or self.values
        try:
            self.write(start)
            results = run() or []
            return [*map(_change, self._read(), start, strict=True), *map(_change, results)]
        finally:
            self.write(self.values)

    def nudged(self, seed: int) -> Columns:
        random = np.random.default_rng(seed)
        return [
            value
            * tf.cast(1 + NUDGE * random.standard_normal(value.shape, np.float32), value.dtype)
            if value.dtype.is_floating
            else value
            for value in self.values
        ]

    def write(self, values: Columns) -> None:
        for (handle, _), value in zip(self._variables, values, strict=True):
            tf.raw_ops.AssignVariableOp(resource=handle, value=value)

    def _read(self) -> Iterator[tf.Tensor]:
        return (tf.raw_ops.ReadVariableOp(resource=h, dtype=dtype) for h, dtype in self._variables)


def _change(tensor: tf.Tensor, start: tf.Tensor | None = None) -> Change:
    value = np.asarray(tensor)
    if value.dtype.kind != "f":
        return Change(value.shape, value.copy(), 0.0)
    sums = _sums(value)
    rounding = ROUNDINGS * float(np.spacing(np.ones((), value.dtype))) * np.abs(sums).sum()
    if start is not None and start.shape == value.shape:
        with np.errstate(all="ignore"):
            sums -= _sums(np.asarray(start))
    return Change(value.shape, sums, float(rounding))


def _sums(array: NDArray[Any]) -> NDArray[np.float64]:
    flat = array.ravel()
    if flat.size <= MOST_SUMS:
        return flat.astype(np.float64)
    rest = flat.size % MOST_SUMS
    with np.errstate(all="ignore"):
        sums: NDArray[np.float64] = flat[rest:].reshape(-1, MOST_SUMS).sum(0, dtype=np.float64)
        sums[:rest] += flat[:rest]
    return sums


def _distance(found: Change, expected: Change) -> float:
    """It is NaN, which matches nothing, once a value is not finite."""
    if found.shape != expected.shape:
        return np.inf
    if expected.sums.dtype.kind != "f":
        return 0.0 if np.array_equal(found.sums, expected.sums) else np.inf
    with np.errstate(all="ignore"):
        return float(np.abs(found.sums - expected.sums).sum())


def _allowance(expected: Change) -> float:
    if expected.sums.dtype.kind != "f":
        return 0.0
    return OF_THE_CHANGE * float(np.abs(expected.sums).sum()) + expected.rounding
