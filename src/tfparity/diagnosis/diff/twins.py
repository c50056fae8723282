"""Find the old model's edges that have a given value."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tfparity.diagnosis.diff.steps import Values
from tfparity.graph.flow import Array
from tfparity.graph.simplify.values import Value
from tfparity.measure import MARGIN, SLACK, gap, peak

SHUT = -5e3  # a score below this is masked, however far below it is
SAMPLES = 16
# The old model may put channels or time first.
LAYOUTS: dict[int, list[tuple[int, ...]]] = {3: [(1, 0, 2)], 4: [(0, 3, 1, 2)]}


def is_text(array: Array) -> bool:
    return array.dtype.kind in "OS"


def varies(array: Array) -> bool:
    """Arrays that hold one value throughout agree by chance."""
    if array.size == 1:
        return array.dtype.kind == "f" and bool(array.flat[0])
    return bool(
        array.size
        and ((array.flat[:SAMPLES] != array.flat[0]).any() or (array != array.flat[0]).any())
    )


def is_telling(array: Array) -> bool:
    """Whether it is more than a mask or a choice, which can hide what came before."""
    return array.dtype.kind == "f" and varies(array) and bool((array % 1).any())


def _tamed(array: Array) -> Array:
    """Flat, with zeros for masked scores. Where those are is compared apart."""
    flat = array.ravel().astype(np.result_type(array, "f"), copy=False)
    return np.where(_is_tame(flat), flat, 0)


def _is_tame(array: Array) -> Array:
    return np.asarray((array > SHUT) & (array < np.inf))


def turned(array: Array, *, back: bool = False) -> Iterator[Array]:
    for order in LAYOUTS.get(array.ndim, ()):
        yield array.transpose(np.argsort(order) if back else order)


class Twins:
    def __init__(self, values: Values, moved: Values) -> None:
        """`moved` are the values after a rounding of the weights."""
        self._values, self._limits = values, dict[Value, float]()
        self._by_size: dict[int, list[Value]] = defaultdict(list)
        for edge, array in values.items():
            self._by_size[array.size].append(edge)
            if not is_text(array):
                own = _tamed(array)
                floor = gap(own, _tamed(moved[edge]))
                floor = floor if floor < np.inf and array.dtype.kind == "f" else 0.0
                self._limits[edge] = MARGIN * floor + 2 * SLACK["forward"] * peak(own)

    def equal(self, edge: Value, array: Array) -> bool:
        """Whether it has the edge's numbers up to rounding, in the same order."""
        own = self._values[edge]
        if own.size != array.size or is_text(own) != is_text(array) or not own.size:
            return False
        if own.dtype.kind != "f" and array.dtype.kind != "f":
            return bool((own.ravel() == array.ravel()).all())
        few = np.arange(SAMPLES) * 2654435761 % own.size
        return all(
            gap(_tamed(a), _tamed(b)) <= self._limits[edge]
            and (_is_tame(a).ravel() == _is_tame(b).ravel()).all()
            for a, b in [(own.flat[few], array.flat[few]), (own, array)]
        )

    def exactly(self, array: Array) -> list[Value]:
        return [edge for edge in self._by_size[array.size] if self.equal(edge, array)]

    def of(self, array: Array) -> list[Value]:
        """In the same layout or, failing that, in another."""
        if not varies(array):
            return []
        found = (self.exactly(each) for each in (array, *turned(array)))
        return next(filter(None, found), [])

    def matches(self, edge: Value, array: Array) -> bool:
        return any(self.equal(edge, each) for each in (array, *turned(array)))
