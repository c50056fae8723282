"""Three convolution blocks with batch norm, and a head. Shapes are for 28x28 images."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from tfparity import compat

from .classifier import Classifier, image_classifier


class ConvBlock(layers.Layer):
    def __init__(self, filters: int, pooled: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.conv = layers.Conv2D(filters, 3, name="conv")
        self.norm = compat.BatchNormalization(momentum=0.99, epsilon=0.001, name="norm")
        self.pool = layers.MaxPooling2D(2) if pooled else None

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = self.conv(x)
        x = keras.activations.relu(self.norm(x, training=training))
        return self.pool(x) if self.pool else x


class Head(layers.Layer):
    def __init__(self, classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.flatten = layers.Flatten()
        self.hidden = layers.Dense(64, "relu", name="hidden")
        self.logits = layers.Dense(classes, name="logits")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x = self.hidden(self.flatten(x))
        return self.logits(x)


@keras.saving.register_keras_serializable("tfparity")
class CnnBatchnorm(Classifier):
    def __init__(self, classes: int, **kwargs: Any) -> None:
        super().__init__({"classes": classes}, **kwargs)
        self.block_1 = ConvBlock(32, pooled=True, name="block_1")
        self.block_2 = ConvBlock(64, pooled=True, name="block_2")
        self.block_3 = ConvBlock(64, pooled=False, name="block_3")
        self.head = Head(classes, name="head")

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = self.block_1(images, training=training)  # 13x13x32
        x = self.block_2(x, training=training)  # 5x5x64
        x = self.block_3(x, training=training)  # 3x3x64
        return self.head(x)


def build(input_shape: Sequence[int] = (28, 28, 1), classes: int = 10, seed: int = 0) -> Classifier:
    return image_classifier(lambda: CnnBatchnorm(classes), input_shape, seed)
