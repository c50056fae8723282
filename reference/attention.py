"""One pre-norm transformer block over the rows of an image. Shapes are for 28x28 images."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import layers, ops

from .classifier import Classifier, image_classifier
from .rows import as_sequence

WIDTH, HEADS, HEAD_SIZE = 32, 2, 16


class AddPositions(layers.Layer):
    def build(self, shape: Sequence[int]) -> None:
        self.embeddings = self.add_weight(shape[1:], "glorot_uniform", name="embeddings")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x + self.embeddings


@keras.saving.register_keras_serializable("tfparity")
class Attention(Classifier):
    def __init__(self, classes: int, **kwargs: Any) -> None:
        super().__init__({"classes": classes}, **kwargs)
        self.embed = layers.Dense(WIDTH, name="embed")
        self.positions = AddPositions(name="positions")
        self.norm_1 = layers.LayerNormalization(epsilon=1e-6, name="norm_1")  # not Keras's 1e-3
        self.attention = layers.MultiHeadAttention(HEADS, HEAD_SIZE, name="attention")
        self.norm_2 = layers.LayerNormalization(epsilon=1e-6, name="norm_2")
        self.hidden = layers.Dense(64, "relu", name="hidden")
        self.narrow = layers.Dense(WIDTH, name="narrow")
        self.flatten = layers.Flatten()
        self.logits = layers.Dense(classes, name="logits")

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        rows, mask = as_sequence(images)  # 28x28
        x = self.positions(self.embed(rows))  # 28x32
        normed = self.norm_1(x)
        x += self.attention(normed, normed, attention_mask=mask[:, None, :])
        hidden = self.hidden(self.norm_2(x))  # 28x64
        x += self.narrow(hidden)
        return self.logits(self.flatten(x * ops.cast(mask[:, :, None], x.dtype)))


def build(input_shape: Sequence[int] = (28, 28, 1), classes: int = 10, seed: int = 0) -> Classifier:
    return image_classifier(lambda: Attention(classes), input_shape, seed, rate=0.002)
