"""Labelled rows in memory: what every reader returns and both sides train on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

# Images [rows, height, width, channels], or a table's columns [rows] by name: float32 with NaN
# where a number is missing, and objects of `str` with "" where a category is.
type Inputs = Array | dict[str, Array]

# Images stay bytes until a batch is used, which takes a quarter of the memory.
BYTE_RANGE = np.float32(255)


@dataclass(frozen=True)
class Examples:
    inputs: Inputs
    labels: Array  # int32 [rows], counted from 0

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array | slice) -> "Examples":
        return Examples(take(self.inputs, rows), self.labels[rows])


def count(inputs: Inputs) -> int:
    return len(next(iter(inputs.values())) if isinstance(inputs, dict) else inputs)


def take(inputs: Inputs, rows: Array | slice) -> Inputs:
    if isinstance(inputs, dict):
        return {name: column[rows] for name, column in inputs.items()}
    return inputs[rows]


def scaled(inputs: Inputs) -> Inputs:
    """What a model is fed: uint8 images divided by 255, anything else as it is."""
    if isinstance(inputs, dict) or inputs.dtype != np.uint8:
        return inputs
    return inputs / BYTE_RANGE


def inference_rows(inputs: Inputs) -> int:
    """Few enough at a time that a network's activations stay small."""
    values_per_row = 1 if isinstance(inputs, dict) else inputs[0].size
    return max(min(250, 2**20 // values_per_row), 1)


def in_chunks(inputs: Inputs) -> Iterator[Inputs]:
    rows = inference_rows(inputs)
    for start in range(0, count(inputs), rows):
        yield scaled(take(inputs, slice(start, start + rows)))
