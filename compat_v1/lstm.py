"""An LSTM that reads an image row by row. Shapes are for 28x28 images."""

from __future__ import annotations

from typing import Sequence

import tensorflow.compat.v1 as tf

from .classifier import Classifier, image_classifier
from .layers import dense
from .rows import as_sequence


class LstmCell:
    """Written out, since TensorFlow 2.16 dropped `tf.nn.rnn_cell`. Its weights lie as in Keras."""

    def __init__(self, features: int, units: int, dtype: tf.DType) -> None:
        self.output_size, self.state_size = units, (units, units)
        with tf.variable_scope("rnn/lstm_cell", dtype=dtype):
            self.kernel = tf.get_variable("kernel", [features, 4 * units])
            self.recurrent_kernel = tf.get_variable("recurrent_kernel", [units, 4 * units])
            self.bias = tf.get_variable("bias", [4 * units], initializer=tf.zeros_initializer())

    def zero_state(self, batch_size: tf.Tensor, dtype: tf.DType) -> tuple[tf.Tensor, ...]:
        return tuple(tf.zeros([batch_size, size], dtype) for size in self.state_size)

    def __call__(
        self, x: tf.Tensor, state: tuple[tf.Tensor, ...]
    ) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
        c, h = state
        gates = tf.matmul(x, self.kernel) + tf.matmul(h, self.recurrent_kernel) + self.bias
        i, f, candidate, o = tf.split(gates, 4, axis=1)
        c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(candidate)
        h = tf.sigmoid(o) * tf.tanh(c)
        return h, (c, h)


def network(images: tf.Tensor, classes: int) -> tf.Tensor:
    rows, lengths = as_sequence(images)  # 28x28
    cell = LstmCell(rows.shape[2], 64, rows.dtype)
    # Past its length, a sequence's state is copied through, so this is the state at its last row.
    _, (_, h) = tf.nn.dynamic_rnn(cell, rows, sequence_length=lengths, dtype=rows.dtype)  # 64
    return dense(h, classes, "logits")


def build(
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    seed: int = 0,
    dtype: tf.DType = tf.float32,
) -> Classifier:
    return image_classifier(
        lambda images: network(images, classes), input_shape, seed, dtype, rate=0.005
    )
