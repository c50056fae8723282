"""Softmax regression, with every part in view."""

from typing import Sequence

import tensorflow.compat.v1 as tf

from .classifier import Classifier
from .layers import dense, flatten


def network(images: tf.Tensor, classes: int) -> tf.Tensor:
    with tf.variable_scope(tf.get_variable_scope(), initializer=tf.zeros_initializer()):
        return dense(flatten(images), classes, "logits")


def one_hot_cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    one_hot = tf.one_hot(labels, logits.shape[1], dtype=logits.dtype)
    return tf.nn.softmax_cross_entropy_with_logits_v2(one_hot, logits)


def build(
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    seed: int = 0,
    dtype: tf.DType = tf.float32,
) -> Classifier:
    with tf.Graph().as_default():
        tf.set_random_seed(seed)
        images = tf.placeholder(dtype, [None, *input_shape], "images")
        labels = tf.placeholder(tf.int32, [None], "labels")
        logits = network(images, classes)
        loss = tf.reduce_mean(one_hot_cross_entropy(labels, logits), name="loss")
        return Classifier(images, labels, logits, loss, tf.train.GradientDescentOptimizer(0.5))
