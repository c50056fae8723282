"""An LSTM that reads an image row by row. Shapes are for 28x28 images."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from .classifier import Classifier, image_classifier
from .rows import as_sequence


@keras.saving.register_keras_serializable("tfparity")
class Lstm(Classifier):
    def __init__(self, classes: int, **kwargs: Any) -> None:
        super().__init__({"classes": classes}, **kwargs)
        # The two settings start the weights as `tf.get_variable` does.
        self.rnn = layers.LSTM(
            64, recurrent_initializer="glorot_uniform", unit_forget_bias=False, name="rnn"
        )
        self.rnn.supports_masking = True  # or Keras 3.16 warns of the mask, though it obeys it
        self.logits = layers.Dense(classes, name="logits")

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        rows, mask = as_sequence(images)  # 28x28
        # Where the mask is false the state is copied through, so this is the last row's.
        h = self.rnn(rows, mask=mask)  # 64
        return self.logits(h)


def build(input_shape: Sequence[int] = (28, 28, 1), classes: int = 10, seed: int = 0) -> Classifier:
    return image_classifier(lambda: Lstm(classes), input_shape, seed, rate=0.005)
