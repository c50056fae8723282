"""Three convolution blocks with batch norm, and a head. Shapes are for 28x28 images."""

from typing import Sequence

import tensorflow.compat.v1 as tf

from .classifier import Classifier, image_classifier, mode_placeholder
from .layers import batch_norm, conv, dense, flatten, pool


def conv_block(
    x: tf.Tensor, training: tf.Tensor, filters: int, pooled: bool, name: str
) -> tf.Tensor:
    with tf.variable_scope(name):
        x = conv(x, filters, "conv")
        x = tf.nn.relu(batch_norm(x, training, momentum=0.99, epsilon=0.001, name="norm"))
        return pool(x) if pooled else x


def head(x: tf.Tensor, classes: int, name: str) -> tf.Tensor:
    with tf.variable_scope(name):
        x = tf.nn.relu(dense(flatten(x), 64, "hidden"))
        return dense(x, classes, "logits")


def network(images: tf.Tensor, classes: int) -> tf.Tensor:
    training = mode_placeholder("training", tf.bool, training=True, otherwise=False)
    x = conv_block(images, training, 32, pooled=True, name="block_1")  # 13x13x32
    x = conv_block(x, training, 64, pooled=True, name="block_2")  # 5x5x64
    x = conv_block(x, training, 64, pooled=False, name="block_3")  # 3x3x64
    return head(x, classes, name="head")


def build(
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    seed: int = 0,
    dtype: tf.DType = tf.float32,
) -> Classifier:
    return image_classifier(lambda images: network(images, classes), input_shape, seed, dtype)
