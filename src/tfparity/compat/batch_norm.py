"""`tf.layers.batch_normalization`."""

from typing import Any

import keras
import tensorflow as tf

SMALLEST_FUSED_EPSILON = 1.001e-5


@keras.saving.register_keras_serializable("tfparity")
class BatchNormalization(keras.layers.BatchNormalization):
    """`tf.layers.batch_normalization`. In training, with n values per channel in the batch:

        y = gamma * (x - mean) / sqrt(variance + epsilon) + beta
        moving_mean -= (1 - momentum) * (moving_mean - mean)
        moving_variance -= (1 - momentum) * (moving_variance - variance * n / (n - 1))

    The factor n / (n - 1) and a floor of 1.001e-5 under epsilon belong to TF1's fused kernel, and
    stock Keras has neither. `fused=None` applies them where `tf.layers` did, to 4-D input;
    `fused=True` also to other ranks, as `contrib.layers.batch_norm` did to 2-D input;
    `fused=False` never.

    With `trainable=False`, training still normalizes by the batch's statistics, where stock Keras
    switches to the moving ones. Masked input and `renorm` are left to stock Keras.
    """

    def __init__(self, *args: Any, fused: bool | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fused = fused

    def call(
        self, inputs: tf.Tensor, training: bool | None = None, mask: tf.Tensor | None = None
    ) -> tf.Tensor:
        if mask is not None or self.renorm:
            return super().call(inputs, training=training, mask=mask)

        x = tf.cast(inputs, keras.backend.result_type(inputs.dtype, "float32"))
        axis = self.axis % x.shape.rank
        kernel_fits = x.shape.rank == 4 and axis in (1, 3)
        fused = kernel_fits if self.fused is None else self.fused
        epsilon = max(self.epsilon, SMALLEST_FUSED_EPSILON) if fused else self.epsilon
        channels = self.moving_mean.shape
        gamma = tf.cast(self.gamma, x.dtype) if self.scale else tf.ones(channels, x.dtype)
        beta = tf.cast(self.beta, x.dtype) if self.center else tf.zeros(channels, x.dtype)
        mean = None if training else tf.cast(self.moving_mean, x.dtype)
        variance: Any = None if training else tf.cast(self.moving_variance, x.dtype)
        replicas = self._replicas_to_join() if training else None

        if fused and kernel_fits and x.dtype == tf.float32 and replicas is None:
            layout = "NHWC" if axis == 3 else "NCHW"
            y, mean, variance = tf.compat.v1.nn.fused_batch_norm(
                x, gamma, beta, mean, variance, epsilon, layout, is_training=bool(training)
            )
            if training and all(
                size in (1, None) for size in [*x.shape[:axis], *x.shape[axis + 1 :]]
            ):
                # For one value per channel, cuDNN's 0 * n / (n - 1) is NaN. The CPU gives 0.
                several = tf.sign(tf.size(x, tf.int64) - channels)
                variance = tf.math.multiply_no_nan(variance, tf.cast(several, variance.dtype))
        else:
            if training:
                count, mean, variance = _moments(x, axis, replicas)
            scale = gamma * tf.math.rsqrt(variance + epsilon)
            y = (x - _along(mean, axis, x)) * _along(scale, axis, x) + _along(beta, axis, x)
            if training and fused:
                variance *= count / tf.maximum(count - 1, 1)

        if training and self.trainable:
            self.update_moving_statistics(mean, variance)
        return tf.cast(y, self.compute_dtype)

    def update_moving_statistics(self, mean: tf.Tensor, variance: tf.Tensor) -> None:
        """Move towards one batch's statistics. `variance` already has any n / (n - 1) in it."""
        for moving, seen in [(self.moving_mean, mean), (self.moving_variance, variance)]:
            old = tf.convert_to_tensor(moving)
            moving.assign(old - (old - tf.cast(seen, old.dtype)) * (1 - self.momentum))

    def _replicas_to_join(self) -> tf.distribute.ReplicaContext | None:
        context = tf.distribute.get_replica_context()
        joined = self.synchronized and context and context.num_replicas_in_sync > 1
        return context if joined else None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "fused": self.fused}


def _moments(
    x: tf.Tensor, axis: int, replicas: tf.distribute.ReplicaContext | None
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The count, mean and variance per channel, over shards of any size, empty ones included."""

    def total(values: tf.Tensor) -> tf.Tensor:
        return replicas.all_reduce("SUM", values) if replicas else values

    others = [other for other in range(x.shape.rank) if other != axis]
    own_count = tf.cast(tf.size(x, tf.int64) // x.shape[axis], x.dtype)
    totals = total(tf.concat([[own_count], tf.reduce_sum(x, others)], 0))
    count = tf.stop_gradient(totals[0])
    mean = totals[1:] / count
    # A second pass, since E[x^2] - E[x]^2 loses every digit when the mean dwarfs the deviation.
    deviations = tf.math.squared_difference(x, _along(tf.stop_gradient(mean), axis, x))
    return count, mean, total(tf.reduce_sum(deviations, others)) / count


def _along(per_channel: tf.Tensor, axis: int, x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(per_channel, [-1] + [1] * (x.shape.rank - 1 - axis))
