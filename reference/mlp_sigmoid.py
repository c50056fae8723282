"""Two sigmoid layers."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from .classifier import Classifier, image_classifier


@keras.saving.register_keras_serializable("tfparity")
class MlpSigmoid(Classifier):
    def __init__(self, classes: int, **kwargs: Any) -> None:
        super().__init__({"classes": classes}, **kwargs)
        self.flatten = layers.Flatten()
        self.hidden_1 = layers.Dense(100, "sigmoid", name="hidden_1")
        self.hidden_2 = layers.Dense(50, "sigmoid", name="hidden_2")
        self.logits = layers.Dense(classes, name="logits")

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = self.flatten(images)
        x = self.hidden_1(x)
        x = self.hidden_2(x)
        return self.logits(x)


def build(input_shape: Sequence[int] = (28, 28, 1), classes: int = 10, seed: int = 0) -> Classifier:
    return image_classifier(lambda: MlpSigmoid(classes), input_shape, seed)
