"""An image as a sequence of rows, in which the blank rows at the bottom are padding."""

import tensorflow as tf
from keras import ops


def as_sequence(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The rows, and a mask of those that count. The first one always does."""
    _, height, width, channels = images.shape
    rows = ops.reshape(images, [-1, height, width * channels])
    inked = ops.cast(ops.any(ops.not_equal(rows, 0), axis=2), "int32")
    numbers = ops.arange(height)
    lengths = ops.max(inked * numbers, axis=1) + 1
    return rows, numbers < lengths[:, None]
