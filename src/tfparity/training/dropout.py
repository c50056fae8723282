"""Stock dropout's own masks, also under XLA and when replicas share a batch."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tfparity import compat
from tfparity.training.patches import layers_of, replaced


def portable_dropout(model: keras.Model) -> list[Any]:
    layers = layers_of(model, keras.layers.Dropout)
    return [replaced(layer, "call", partial(_call, layer)) for layer in layers]


def _call(layer: keras.Layer, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
    # The stock layer draws its noise in the dtype of its input, and ours draws float32.
    kind = compat.Dropout if inputs.dtype == tf.float32 else keras.layers.Dropout
    return kind.call(layer, inputs, training=training)
