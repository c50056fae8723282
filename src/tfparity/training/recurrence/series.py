"""A value for each turn of a loop, in the graph that is being traced."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfparity.training.recurrence.unrolling import ZEROS, Item, Key, Row, UnknownLoopError


@dataclass(frozen=True)
class Series:
    tensor: tf.Tensor
    count: int
    step: int  # through the rows of `tensor`: 1 or -1, or 0 if it is itself the value of every turn

    def stacked(self) -> tf.Tensor:
        if self.step == 0:
            return tf.broadcast_to(self.tensor, [self.count, *self.tensor.shape])
        return self.tensor if self.step == 1 else tf.reverse(self.tensor, [0])


def series_of(
    items: list[Item], shape: tf.TensorShape, dtype: tf.DType, find: Callable[[Key], Series]
) -> Series:
    """What successive reads of lists get, given the shape and the type of one."""
    rows, count = [item for item in items if isinstance(item, Row)], len(items)
    zeros = sum(item is ZEROS for item in items)
    if not any(isinstance(item, Row | str) for item in items):
        same = all(np.array_equal(item, items[0]) for item in items)
        return Series(
            tf.constant(items[0] if same else np.array(items), dtype), count, int(not same)
        )
    if len(rows) + zeros < count or len({row.source for row in rows}) > 1:
        raise UnknownLoopError
    if not rows:
        if not shape.is_fully_defined():
            raise UnknownLoopError
        return Series(tf.zeros(shape, dtype), count, 0)
    source = find(rows[0].source)
    places = [item.place if isinstance(item, Row) else source.count for item in items]
    if source.step == 0 and not zeros:
        return Series(source.tensor, count, 0)
    for step in (1, -1):
        if places == list(range(source.count))[::step]:
            return Series(source.tensor, count, source.step * step)
    stack = source.stacked()
    padded = tf.concat([stack, tf.zeros([1, *stack.shape[1:]], dtype)], 0) if zeros else stack
    return Series(tf.gather(padded, places), count, 1)
