"""Softmax regression, with every part in view."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from .classifier import Classifier, accuracy


@keras.saving.register_keras_serializable("tfparity")
class Softmax(Classifier):
    def __init__(self, classes: int, **kwargs: Any) -> None:
        super().__init__({"classes": classes}, **kwargs)
        self.flatten = layers.Flatten()
        self.logits = layers.Dense(classes, kernel_initializer="zeros", name="logits")

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.logits(self.flatten(images))


@keras.saving.register_keras_serializable("tfparity")
def one_hot_cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    labels = tf.cast(tf.reshape(labels, [-1]), tf.int32)  # Keras hands over floats
    one_hot = tf.one_hot(labels, logits.shape[1], dtype=logits.dtype)
    return keras.losses.categorical_crossentropy(one_hot, logits, from_logits=True)


def build(input_shape: Sequence[int] = (28, 28, 1), classes: int = 10, seed: int = 0) -> Classifier:
    keras.utils.set_random_seed(seed)
    model = Softmax(classes)
    model(tf.zeros([1, *input_shape]))  # the first call creates the weights
    model.compile(keras.optimizers.SGD(0.5), one_hot_cross_entropy, metrics=[accuracy()])
    return model
