"""Arrays with one row per example, kept on the device or streamed to it."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfparity.training.graphs.traced import Columns
from tfparity.training.layouts import Layout, columns_of

# Larger data is not copied whole, which would double the memory that it takes.
MOST_RESIDENT_BYTES = 256 << 20
CHUNK_BYTES = 16 << 20

type Rows = NDArray[np.int32]


class Feed:
    """`data` is nested as a batch is, and has been through Keras's adapter."""

    def __init__(self, data: Any) -> None:
        self._data = tf.nest.map_structure(lambda a: a if a is None else np.asarray(a), data)
        self.arrays = columns_of(self._data)
        self.rows = len(self.arrays[0])
        size = sum(array.nbytes for array in self.arrays)
        self.row_bytes, self.is_resident = max(size // self.rows, 1), size <= MOST_RESIDENT_BYTES
        self._layouts: dict[int | None, Layout] = {}

    def layout(self, rows: int | None) -> Layout:
        def spec(array: Any) -> tf.TensorSpec | None:
            return None if array is None else tf.TensorSpec([rows, *array.shape[1:]], _dtype(array))

        if rows not in self._layouts:
            self._layouts[rows] = Layout(tf.nest.map_structure(spec, self._data))
        return self._layouts[rows]

    def gather(self, rows: Rows | slice) -> Columns:
        return [tf.constant(array[rows], _dtype(array)) for array in self.arrays]

    @cached_property
    def resident(self) -> Columns:
        return [tf.identity(column) for column in self.gather(slice(None))]  # moved to the device

    def streamed(self, parts: list[Rows], shape: tuple[int, int]) -> Iterator[Columns]:
        """The rows of each part, in order, read while the part before it is trained on."""
        dtypes = [_dtype(array) for array in self.arrays]

        def load(index: int) -> list[NDArray[Any]]:
            rows = np.resize(parts[index], math.prod(shape))
            return [
                array[rows].astype(dtype.as_numpy_dtype, copy=False)
                for array, dtype in zip(self.arrays, dtypes, strict=True)
            ]

        if len(parts) == 1:
            yield self.gather(np.resize(parts[0], math.prod(shape)))
            return
        stream = tf.data.Dataset.range(len(parts))
        stream = stream.map(lambda index: tf.numpy_function(load, [index], dtypes))
        yield from map(tf.nest.flatten, stream.prefetch(1))


def _dtype(array: NDArray[Any]) -> tf.DType:
    return tf.string if array.dtype.kind in "OSU" else tf.as_dtype(array.dtype)
