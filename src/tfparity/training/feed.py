"""Training data, kept on the device or streamed to it."""

import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfparity.errors import InputError

# Larger data is not copied whole, which would double the memory that it takes.
MOST_RESIDENT_BYTES = 256 << 20
CHUNK_BYTES = 16 << 20

Columns = list[tf.Tensor]


class Feed:
    """`(x, y, sample_weight)` as a flat list of arrays with the same number of rows."""

    def __init__(self, data: Any) -> None:
        self.structure = data
        self.arrays = [_as_array(leaf) for leaf in tf.nest.flatten(data)]
        lengths = sorted({len(array) for array in self.arrays})
        if len(lengths) > 1:
            raise InputError(f"inputs, labels and weights differ in their row counts: {lengths}")
        if lengths in ([], [0]):
            raise InputError("there are no rows")
        self.rows = lengths[0]
        self.dtypes = [_tensor_dtype(array) for array in self.arrays]
        size = sum(array.nbytes for array in self.arrays)
        self.row_bytes = max(size // self.rows, 1)
        self.resident = self.gather(slice(None)) if size <= MOST_RESIDENT_BYTES else None

    def gather(self, rows: Any) -> Columns:
        return [
            tf.identity(tf.constant(array[rows], dtype))  # identity moves it to the device
            for array, dtype in zip(self.arrays, self.dtypes, strict=True)
        ]

    def pack(self, columns: Columns) -> Any:
        return tf.nest.pack_sequence_as(self.structure, columns)

    def signature(self) -> tuple[Any, ...]:
        """What a traced step depends on."""
        shapes = [array.shape[1:] for array in self.arrays]
        return (str(self.pack([0] * len(shapes))), *shapes, *self.dtypes)

    def chunks(
        self, batches: NDArray[np.int32], most_rows: int
    ) -> Iterator[tuple[Columns, Any, int]]:
        """For row numbers [steps, batch], yield columns, row numbers within them, and a count.

        The last chunk is padded to the size of the others, since XLA compiles once per shape.
        """
        batch_size = batches.shape[1]
        most_rows = most_rows if self.resident else min(most_rows, CHUNK_BYTES // self.row_bytes)
        shape = (max(most_rows // batch_size, 1), batch_size)
        parts = [batches[start : start + shape[0]] for start in range(0, len(batches), shape[0])]
        if self.resident:
            for part in parts:
                yield self.resident, _padded(part, shape), len(part)
            return

        def load(index: int) -> list[NDArray[Any]]:
            rows = _padded(parts[index], shape).ravel()
            return [
                array[rows].astype(dtype.as_numpy_dtype, copy=False)
                for array, dtype in zip(self.arrays, self.dtypes, strict=True)
            ]

        stream = tf.data.Dataset.range(len(parts))
        stream = stream.map(lambda index: tf.numpy_function(load, [index], self.dtypes))
        in_sequence = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        for columns, part in zip(stream.prefetch(1), parts, strict=True):
            yield tf.nest.flatten(columns), in_sequence, len(part)


def _padded(batches: NDArray[np.int32], shape: tuple[int, int]) -> NDArray[np.int32]:
    return np.pad(batches, [(0, shape[0] - len(batches)), (0, 0)])


def _as_array(leaf: Any) -> NDArray[Any]:
    unsupported = tf.data.Dataset | keras.utils.PyDataset | tf.RaggedTensor | tf.SparseTensor
    if isinstance(leaf, unsupported) or np.ndim(leaf) == 0:
        raise InputError(
            f"the trainer takes arrays with one row per example, not {type(leaf).__name__}"
        )
    return np.asarray(leaf)


def _tensor_dtype(array: NDArray[Any]) -> tf.DType:
    if array.dtype.kind in "OSU":
        return tf.string
    # `fit` too hands a model its floats as floatx. Narrower ones cost less as they are.
    floatx = tf.as_dtype(keras.config.floatx())
    wider = array.dtype.kind == "f" and array.dtype.itemsize > floatx.size
    return floatx if wider else tf.as_dtype(array.dtype)
