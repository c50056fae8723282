"""Variables and constant arrays, and the steps that rearrange them into a Keras weight."""

import typing
from copy import replace
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

type Array = npt.NDArray[Any]


@dataclass(frozen=True)
class Part:
    """Positions `start` to `stop` of one axis."""

    axis: int
    start: int
    stop: int

    def __call__(self, array: Array) -> Array:
        return array[(slice(None),) * self.axis + (slice(self.start, self.stop),)]


@dataclass(frozen=True)
class Transposed:
    order: tuple[int, ...]

    def __call__(self, array: Array) -> Array:
        return array.transpose(self.order)


@dataclass(frozen=True)
class Reshaped:
    shape: tuple[int, ...]
    before: tuple[int, ...]

    def __call__(self, array: Array) -> Array:
        return array.reshape(self.shape)


@dataclass(frozen=True)
class Gates:
    """Cut the last axis into equal gates. New gate i is old gate `order[i]`, plus `offsets[i]`."""

    order: tuple[int, ...]
    offsets: tuple[float, ...] = ()

    def __call__(self, array: Array) -> Array:
        gates = np.split(array, len(self.order), axis=-1)
        offsets = self.offsets or (0,) * len(gates)
        moved = [gates[old] + offset for old, offset in zip(self.order, offsets, strict=True)]
        return np.concatenate(moved, axis=-1)


type Rearrangement = Part | Transposed | Reshaped | Gates


@dataclass(frozen=True)
class Stored:
    """A variable or a constant array: the arrays of `names`, joined along `axis`, after `steps`.

    `names` are nodes of the raw graph: several for a partitioned variable, or for the two kernels
    of a GRU. A "frozen" array is a constant that shows traces of having been a variable. In a graph
    without variables, a "constant" may be a weight too. Two `Stored` are equal if they read the
    same nodes in the same way. Simplifying adds no steps; idioms do.
    """

    names: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: str = "float32"
    kind: typing.Literal["variable", "frozen", "constant"] = "variable"
    axis: int = 0
    steps: tuple[Rearrangement, ...] = ()
    # One for each name; empty if the file has no values for them.
    arrays: tuple[Array, ...] = field(default=(), compare=False, repr=False)

    @property
    def name(self) -> str:
        """The name that its author gave it."""
        return unpartitioned(self.names[0])

    @property
    def value(self) -> Array | None:
        if not self.arrays:
            return None
        array = np.concatenate(self.arrays, self.axis) if self.arrays[1:] else self.arrays[0]
        for step in self.steps:
            array = step(array)
        return array

    def then(self, *steps: Rearrangement) -> Stored:
        outline: Array = np.broadcast_to(np.int8(0), self.shape)
        for step in steps:
            outline = outline if isinstance(step, Gates) else step(outline)
        return replace(self, steps=(*self.steps, *steps), shape=outline.shape)

    def reshaped(self, *shape: int) -> Stored:
        if self.steps and isinstance(last := self.steps[-1], Reshaped):
            return replace(self, steps=self.steps[:-1], shape=last.before).reshaped(*shape)
        return self if shape == self.shape else self.then(Reshaped(shape, self.shape))


def unpartitioned(name: str) -> str:
    scope, _, last = name.rpartition("/")
    return scope if last.startswith("part_") and last[5:].isdigit() else name


def join(parts: typing.Sequence[Stored], axis: int) -> Stored:
    """Arrays that have no steps yet, side by side."""
    first = parts[0]
    axis %= len(first.shape)
    size = sum(part.shape[axis] for part in parts)
    complete = all(part.arrays for part in parts)
    return replace(
        first,
        names=tuple(name for part in parts for name in part.names),
        shape=(*first.shape[:axis], size, *first.shape[axis + 1 :]),
        axis=axis,
        arrays=tuple(array for part in parts for array in part.arrays) if complete else (),
    )
