"""Stock dropout's own masks, also under XLA and when replicas share a batch."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tfparity import compat
from tfparity.training.patches import layers_of, replaced


def portable_dropout(model: keras.Model, *, shared: bool = True) -> list[Any]:
    """Patches for dropout layers. Without `shared`, each replica holds the whole batch."""
    layers = layers_of(model, keras.layers.Dropout, compat.Dropout)
    return [replaced(layer, "call", partial(_call, layer, shared)) for layer in layers]


def _call(layer: keras.Layer, shared: bool, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
    # The stock layer draws its noise in the dtype of its input, and ours draws float32.
    kind = compat.Dropout if inputs.dtype == tf.float32 else type(layer)
    if shared:
        return kind.call(layer, inputs, training=training)
    first, *rest = layer.noise_shape or inputs.shape
    # With its first size spelled out, a mask is not shared out.
    with replaced(layer, "noise_shape", (first or inputs.shape[0], *rest)):
        return kind.call(layer, inputs, training=training)
