"""Whatever data `fit` takes, as the batches of one epoch after another."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity._internals.fitting import KerasEpochs, is_sparse
from tfparity.errors import InputError
from tfparity.training.feed import Feed, Rows

type Order = Callable[[int, int], Rows]  # of so many rows, for batches of this size


def in_sequence(rows: int, _: int) -> Rows:
    return np.arange(rows, dtype=np.int32)


class Epochs:
    """A batch is an array of row numbers if there is a `feed`, and otherwise its tensors."""

    def __init__(self, x: Any, y: Any = None, order: Order = in_sequence, **arguments: Any) -> None:
        if (batch_size := arguments.get("batch_size")) is not None and batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}")
        _check_rows(x, y, arguments.get("sample_weight"))
        shuffle = order is not in_sequence and isinstance(x, keras.utils.PyDataset)
        try:
            self._keras = KerasEpochs(x=x, y=y, shuffle=shuffle, **arguments)
        except ValueError as error:
            raise InputError(str(error)) from error
        arrays = self._keras.arrays()
        self._order = None if arrays is None else order
        self.feed = None if arrays is None or _has_composites(arrays) else Feed(arrays)

    @property
    def steps(self) -> int | None:
        steps: int | None = self._keras.num_batches
        return steps

    @property
    def batch_size(self) -> int:
        return int(self._keras.data_adapter.batch_size)

    def restart(self) -> None:
        self._keras.reset()

    def groups(self) -> Iterator[tuple[int, int, list[Any]]]:
        """The next epoch's batches, `steps_per_execution` at a time, with their steps' numbers."""
        return self._keras.groups(self._one_pass)

    def whole_pass(self) -> Rows | None:
        """The next epoch's rows at once, if an epoch is one pass over a feed."""
        if not (self.feed and self._order) or self._keras.steps_per_epoch:
            return None
        return self._order(self.feed.rows, self.batch_size)

    def _one_pass(self) -> Iterator[Any]:
        if self._order is None:
            yield from map(_without_optionals, self._dataset)
            return
        size = self.batch_size
        order = self._order(self._keras.rows(), size)
        if self.feed:
            yield from (order[start : start + size] for start in range(0, len(order), size))
        else:
            yield from self._keras.dataset(order)

    @cached_property
    def _dataset(self) -> tf.data.Dataset:
        return self._keras.dataset()


def feed_of(data: Any) -> Feed:
    """Of `(x, y)` or `(x, y, sample_weight)`."""
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    if (feed := Epochs(x, y, sample_weight=sample_weight).feed) is None:
        raise InputError("this call takes dense arrays with one row per example; `fit` takes more")
    return feed


def _check_rows(*data: Any) -> None:
    arrays = [leaf for leaf in tf.nest.flatten(data) if len(getattr(leaf, "shape", ()))]
    lengths = sorted({array.shape[0] for array in arrays})
    if len(lengths) > 1:
        raise InputError(f"inputs, labels and weights differ in their row counts: {lengths}")
    if lengths == [0]:
        raise InputError("there are no rows")


def _has_composites(arrays: Any) -> bool:
    if is_sparse(arrays) or isinstance(arrays, tf.RaggedTensor):
        return True
    parts = arrays.values() if isinstance(arrays, dict) else arrays
    return tf.nest.is_nested(arrays) and any(map(_has_composites, parts))


def _without_optionals(batch: Any) -> Any:
    """Keras's adapters carry a None through `tf.data` as an empty optional."""
    return tf.nest.map_structure(
        lambda leaf: None if isinstance(leaf, tf.experimental.Optional) else leaf, batch
    )
