"""The reductions of `tf.losses`."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfparity")
class WeightedLoss(keras.Loss):
    """A Keras loss, reduced as `tf.losses` reduces by default (`SUM_BY_NONZERO_WEIGHTS`):

        sum(weight * loss) / count(weight != 0), or 0 if every weight is 0

    Stock Keras divides by the count of all elements, or by the sum of the weights.

    `loss` is a Keras loss, its name, or a function of labels and predictions that returns the
    unreduced losses. Weights line up with the leading axes of those, and what Keras masks weighs 0.
    To weigh single outputs where Keras would average the last axis, give a function that keeps
    that axis. Under a distribution strategy the count runs over all replicas, so their losses add
    up to that of one device.
    """

    def __init__(
        self,
        loss: str | keras.Loss | Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
        name: str | None = None,
        dtype: str | None = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        self.loss = keras.losses.get(loss)

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        if isinstance(self.loss, keras.Loss):
            return self.loss.call(y_true, y_pred)
        # Labels [rows] against predictions [rows, 1] would broadcast to [rows, rows].
        if y_pred.shape[-1:] == [1] and y_true.shape.rank == y_pred.shape.rank - 1:
            y_true = y_true[..., None]
        return self.loss(y_true, y_pred)

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        mask = getattr(y_pred, "_keras_mask", None)
        losses = self.call(*(keras.ops.convert_to_tensor(y, self.dtype) for y in (y_true, y_pred)))
        weights = tf.ones_like(losses)
        for factor in (sample_weight, mask, getattr(losses, "_keras_mask", None)):
            if factor is not None:
                weights *= _lined_up(keras.ops.convert_to_tensor(factor, self.dtype), losses)
        count = tf.reduce_sum(tf.cast(weights != 0, losses.dtype))
        if replicas := tf.distribute.get_replica_context():
            count = tf.stop_gradient(replicas.all_reduce("SUM", count))
        return tf.math.divide_no_nan(tf.reduce_sum(losses * weights), count)

    def get_config(self) -> dict[str, Any]:
        loss = keras.saving.serialize_keras_object(self.loss)
        return {"loss": loss, "name": self.name, "dtype": self.dtype}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "WeightedLoss":
        return cls(**{**config, "loss": keras.losses.deserialize(config["loss"])})


def _lined_up(weights: tf.Tensor, losses: tf.Tensor) -> tf.Tensor:
    if weights.shape.rank == losses.shape.rank + 1 and weights.shape[-1] == 1:
        weights = weights[..., 0]
    if weights.shape.rank > losses.shape.rank:
        raise ValueError(
            f"weights of shape {weights.shape} do not fit losses of shape {losses.shape}; to weigh"
            " single outputs, give WeightedLoss a function that keeps the last axis"
        )
    while weights.shape.rank < losses.shape.rank:
        weights = weights[..., None]
    return tf.broadcast_to(weights, tf.shape(losses))
