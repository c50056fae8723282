"""Data that is ready to train on."""

import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfparity.data.examples import Examples
from tfparity.data.schema import Schema


class Parts(NamedTuple):
    train: Examples
    validation: Examples
    test: Examples
    schema: Schema


@dataclass(frozen=True)
class Data:
    train: Examples
    validation: Examples  # has no rows unless a share was asked for
    test: Examples
    schema: Schema
    description: str  # a sentence that says which data this is

    @property
    def arguments(self) -> dict[str, Any]:
        """What `open_side` and `Pair.tf1` or `Pair.tf2` need to know about the data."""
        return self.schema.arguments


def fingerprint(examples: Examples) -> str:
    """Changes when any value or the order of the rows does."""
    inputs = examples.inputs
    checksum = zlib.crc32(examples.labels.astype("<i4").tobytes())
    for values in [inputs[key] for key in sorted(inputs)] if isinstance(inputs, dict) else [inputs]:
        if values.dtype == object:
            values = np.frombuffer("\0".join(values).encode(), np.uint8)
        checksum = zlib.crc32(np.ascontiguousarray(values).ravel().data, checksum)
    return f"{len(examples)}:{checksum:08x}"
