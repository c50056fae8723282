"""Activations whose formula Keras 3 changed."""

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfparity")
def hard_sigmoid(x: tf.Tensor) -> tf.Tensor:
    """`clip(0.2 * x + 0.5, 0, 1)`, the gate of TF1's `tf.keras` LSTM and GRU.

    Keras 3's `hard_sigmoid` has a slope of 1/6, and its recurrent layers default to `sigmoid`.
    """
    # Clipped first: XLA fuses the multiply and the add, which would move the corner at -2.5.
    return (keras.ops.clip(x, -2.5, 2.5) + 2.5) * 0.2
