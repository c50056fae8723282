"""Three convolutions and a dense layer. Shapes are for 28x28 images."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from .classifier import Classifier, image_classifier


@keras.saving.register_keras_serializable("tfparity")
class Cnn(Classifier):
    def __init__(self, classes: int, **kwargs: Any) -> None:
        super().__init__({"classes": classes}, **kwargs)
        self.conv_1 = layers.Conv2D(16, 3, activation="relu", name="conv_1")
        self.conv_2 = layers.Conv2D(32, 3, activation="relu", name="conv_2")
        self.conv_3 = layers.Conv2D(64, 3, activation="relu", name="conv_3")
        self.pool = layers.MaxPooling2D(2)
        self.flatten = layers.Flatten()
        self.hidden = layers.Dense(32, "relu", name="hidden")
        self.logits = layers.Dense(classes, name="logits")

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = self.pool(self.conv_1(images))  # 13x13x16
        x = self.pool(self.conv_2(x))  # 5x5x32
        x = self.conv_3(x)  # 3x3x64
        x = self.hidden(self.flatten(x))
        return self.logits(x)


def build(input_shape: Sequence[int] = (28, 28, 1), classes: int = 10, seed: int = 0) -> Classifier:
    return image_classifier(lambda: Cnn(classes), input_shape, seed)
