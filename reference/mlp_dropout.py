"""One ReLU layer with dropout."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from tfparity import compat

from .classifier import Classifier, image_classifier


@keras.saving.register_keras_serializable("tfparity")
class MlpDropout(Classifier):
    def __init__(self, classes: int, seed: int, **kwargs: Any) -> None:
        super().__init__({"classes": classes, "seed": seed}, **kwargs)
        self.flatten = layers.Flatten()
        self.hidden = layers.Dense(128, "relu", name="hidden")
        self.dropout = compat.Dropout(0.2, seed=seed)  # the share to drop, not to keep
        self.logits = layers.Dense(classes, name="logits")

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = self.flatten(images)
        x = self.hidden(x)
        x = self.dropout(x, training=training)
        return self.logits(x)


def build(input_shape: Sequence[int] = (28, 28, 1), classes: int = 10, seed: int = 0) -> Classifier:
    return image_classifier(lambda: MlpDropout(classes, seed), input_shape, seed)
