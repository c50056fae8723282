"""An image as a sequence of rows, in which the blank rows at the bottom are padding."""

from __future__ import annotations

import tensorflow.compat.v1 as tf


def as_sequence(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The rows, and how many of them count. The first one always does."""
    _, height, width, channels = images.shape.as_list()
    rows = tf.reshape(images, [-1, height, width * channels])
    inked = tf.cast(tf.reduce_any(tf.not_equal(rows, 0), axis=2), tf.int32)
    return rows, tf.reduce_max(inked * tf.range(height), axis=1) + 1
