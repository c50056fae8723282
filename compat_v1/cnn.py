"""Three convolutions and a dense layer. Shapes are for 28x28 images."""

from typing import Sequence

import tensorflow.compat.v1 as tf

from .classifier import Classifier, image_classifier
from .layers import conv, dense, flatten, pool


def network(images: tf.Tensor, classes: int) -> tf.Tensor:
    x = pool(tf.nn.relu(conv(images, 16, "conv_1")))  # 13x13x16
    x = pool(tf.nn.relu(conv(x, 32, "conv_2")))  # 5x5x32
    x = tf.nn.relu(conv(x, 64, "conv_3"))  # 3x3x64
    x = tf.nn.relu(dense(flatten(x), 32, "hidden"))
    return dense(x, classes, "logits")


def build(
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    seed: int = 0,
    dtype: tf.DType = tf.float32,
) -> Classifier:
    return image_classifier(lambda images: network(images, classes), input_shape, seed, dtype)
