"""The activity penalty of Keras up to 2.3."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfparity")
class SummedOverBatch(keras.regularizers.Regularizer):
    """An `activity_regularizer` whose penalty is the sum over the batch, as in Keras up to 2.3.

    `tf.keras` and Keras 3 divide it by the number of rows, which this undoes.
    """

    def __init__(self, regularizer: Any) -> None:
        self.regularizer = keras.regularizers.get(regularizer)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return self.regularizer(x) * tf.cast(tf.shape(x)[0], x.dtype)

    def get_config(self) -> dict[str, Any]:
        return {"regularizer": keras.regularizers.serialize(self.regularizer)}
