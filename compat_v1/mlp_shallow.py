"""One ReLU layer."""

from typing import Sequence

import tensorflow.compat.v1 as tf

from .classifier import Classifier, image_classifier
from .layers import dense, flatten


def network(images: tf.Tensor, classes: int) -> tf.Tensor:
    x = flatten(images)
    x = tf.nn.relu(dense(x, 128, "hidden"))
    return dense(x, classes, "logits")


def build(
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    seed: int = 0,
    dtype: tf.DType = tf.float32,
) -> Classifier:
    return image_classifier(lambda images: network(images, classes), input_shape, seed, dtype)
