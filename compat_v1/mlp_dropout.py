"""One ReLU layer with dropout."""

from typing import Sequence

import tensorflow.compat.v1 as tf

from .classifier import Classifier, image_classifier, mode_placeholder
from .layers import dense, dropout, flatten


def network(images: tf.Tensor, classes: int, seed: int) -> tf.Tensor:
    keep_prob = mode_placeholder("keep_prob", images.dtype, training=0.8, otherwise=1.0)
    x = flatten(images)
    x = tf.nn.relu(dense(x, 128, "hidden"))
    x = dropout(x, keep_prob, seed)
    return dense(x, classes, "logits")


def build(
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    seed: int = 0,
    dtype: tf.DType = tf.float32,
) -> Classifier:
    return image_classifier(lambda images: network(images, classes, seed), input_shape, seed, dtype)
