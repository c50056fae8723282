"""Tell rounding from faults: an error is held against the noise measured for that tensor."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

type Array = npt.NDArray[Any]


UNIT = 2.0**-24  # the most by which float32 rounds a number, relative to it
ROUNDING = 4 * UNIT  # how far weights are moved to measure noise
NUDGE = 1e-3  # how far they are moved to step off a kink, such as a ReLU at zero
ATTEMPTS = 4  # a fault must show at this many nearby states
MARGIN = 8  # times the noise floor
# What is allowed beside that, relative to the size of TF1's value. An update is held to the size
# of the step, in which 1 - beta differs by 1e-5 between float32 and a Python float.
SLACK = {"forward": 2e-6, "loss": 4e-6, "gradients": 1e-5, "update": 1e-4, "state": 1e-4}
# However noisy a tensor is, agreement coarser than this proves nothing.
COARSEST = {"forward": 1e-3, "loss": 1e-3, "gradients": 1e-1, "update": 1e-2, "state": 1e-2}
PIECE = 2**16  # numbers


@dataclass
class Measure:
    error: float
    size: float  # of TF1's value
    slack: float
    floor: float = 0.0
    largest: float = 0.0  # the largest absolute error of an element
    vanishes: bool = False  # TF1's value is the rounding of terms that cancel

    @property
    def limit(self) -> float:
        return MARGIN * self.floor + self.slack

    @property
    def passes(self) -> bool:
        return bool(self.error <= self.limit < math.inf)  # never true of NaN

    @property
    def excess(self) -> float:
        return self.error / max(self.limit, 1e-300) if self.error < math.inf else math.inf

    def is_sharp(self, stage: str) -> bool:
        """Whether the two are close, and not merely as far apart as their noise."""
        return self.vanishes or self.error <= self.slack * COARSEST[stage] / SLACK[stage]

    def relative(self, amount: float) -> float:
        return amount / max(self.size, self.limit, 1e-300)


def reshapes(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether one shape is the other with some neighbouring axes merged."""
    cuts = [{1, *itertools.accumulate(shape, lambda x, y: x * y)} for shape in (a, b)]
    return math.prod(a) == math.prod(b) and (cuts[0] <= cuts[1] or cuts[1] <= cuts[0])


def peak(array: Array) -> float:
    return float(max(array.max(initial=0), -array.min(initial=0)))


def pieces(*arrays: Array) -> Iterator[Sequence[Array]]:
    """Matching parts of them, so that what is computed from a large one stays in the cache."""
    if arrays[0].size <= PIECE:
        yield arrays
        return
    flat = [array.ravel() for array in np.broadcast_arrays(*arrays)]
    for start in range(0, flat[0].size, PIECE):
        yield [array[start : start + PIECE] for array in flat]


def norm(array: Array) -> float:
    return math.sqrt(sum(np.square(piece).sum(dtype=np.float64) for (piece,) in pieces(array)))


def distances(expected: Array, actual: Array) -> tuple[float, float]:
    """The norm of the difference, and its largest element."""
    differences = (ours - theirs for ours, theirs in pieces(expected, actual))
    norms, peaks = np.array([(norm(each), peak(each)) for each in differences]).T
    return math.sqrt(np.square(norms).sum()), float(peaks.max())


def gap(expected: Array, actual: Array) -> float:
    """The largest difference. It is infinite for unlike shapes, and for a NaN on either side."""
    if not reshapes(expected.shape, actual.shape):
        return math.inf
    error = peak(np.subtract(expected.ravel(), actual.ravel(), dtype=np.result_type(expected, "f")))
    return error if math.isfinite(error) else math.inf


def compare(expected: Array, actual: Array, stage: str = "forward") -> Measure:
    error, size = gap(expected, actual), peak(expected)
    return Measure(error, size, SLACK[stage] * size, largest=error)


def noise_floor(tf1: Array, tf1_moved: Array, port: Array, port_moved: Array) -> float:
    """Both sides round. A port that is far noisier than TF1 does not excuse itself by it."""
    ours = gap(tf1, tf1_moved)
    return ours + min(gap(port, port_moved), 10 * ours + 1e-6 * peak(tf1))


def finite(arrays: Iterable[Array]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)
