"""One pre-norm transformer block over the rows of an image. Shapes are for 28x28 images."""

from __future__ import annotations

from typing import Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from .classifier import Classifier, image_classifier
from .layers import dense, flatten, layer_norm
from .rows import as_sequence

WIDTH, HEADS, HEAD_SIZE = 32, 2, 16


def project(x: tf.Tensor, outputs: list[int], name: str) -> tf.Tensor:
    """A dense layer on each row. Its kernel has an axis for the heads, as in Keras."""
    _, rows, *inputs = x.shape.as_list()
    fan_in, fan_out = int(np.prod(inputs)), int(np.prod(outputs))
    limit = (6 / (fan_in + fan_out)) ** 0.5  # Glorot's
    with tf.variable_scope(name, dtype=x.dtype):
        start = tf.random_uniform_initializer(-limit, limit)
        kernel = tf.get_variable("kernel", inputs + outputs, initializer=start)
        bias = tf.get_variable("bias", outputs, initializer=tf.zeros_initializer())
        flat = tf.matmul(tf.reshape(x, [-1, fan_in]), tf.reshape(kernel, [fan_in, fan_out]))
        return tf.reshape(flat, [-1, rows, *outputs]) + bias


def self_attention(x: tf.Tensor, mask: tf.Tensor, name: str) -> tf.Tensor:
    with tf.variable_scope(name):
        query, key, value = (
            tf.transpose(project(x, [HEADS, HEAD_SIZE], part), [0, 2, 1, 3])  # 2x28x16
            for part in ("query", "key", "value")
        )
        scores = tf.matmul(query, key, transpose_b=True) * HEAD_SIZE**-0.5  # 2x28x28
        scores += (1 - mask[:, None, None, :]) * -1e9  # no row attends to the padding
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), value), [0, 2, 1, 3])  # 28x2x16
        return project(mixed, [WIDTH], "attention_output")


def network(images: tf.Tensor, classes: int) -> tf.Tensor:
    rows, lengths = as_sequence(images)  # 28x28
    mask = tf.sequence_mask(lengths, rows.shape[1], rows.dtype)
    x = project(rows, [WIDTH], "embed")  # 28x32
    x += tf.get_variable("positions/embeddings", x.shape[1:], x.dtype)
    x += self_attention(layer_norm(x, 1e-6, "norm_1"), mask, "attention")
    hidden = tf.nn.relu(project(layer_norm(x, 1e-6, "norm_2"), [64], "hidden"))  # 28x64
    x += project(hidden, [WIDTH], "narrow")
    return dense(flatten(x * mask[:, :, None]), classes, "logits")


def build(
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    seed: int = 0,
    dtype: tf.DType = tf.float32,
) -> Classifier:
    return image_classifier(
        lambda images: network(images, classes), input_shape, seed, dtype, rate=0.002
    )
