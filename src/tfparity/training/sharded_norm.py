"""Batch norm over the shards of one batch, in as few passes over memory as it can take."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tfparity import compat
from tfparity.training.xla import traced

_kernel = partial(traced, jit_compile=True)


def batch_norm(
    layer: keras.Layer, shards: list[tf.Tensor], bias: tf.Tensor | None, training: bool
) -> list[tf.Tensor]:
    """What `layer` gives for the joined shards plus `bias`, shard by shard."""
    zeros = tf.zeros(shards[0].shape[-1])
    bias = zeros if bias is None else bias
    gamma = tf.convert_to_tensor(layer.gamma) if layer.scale else zeros + 1
    beta = tf.convert_to_tensor(layer.beta) if layer.center else zeros
    if not (training and layer.trainable):
        scale = gamma * tf.math.rsqrt(layer.moving_variance.value + layer.epsilon)
        return [(x + (bias - layer.moving_mean.value)) * scale + beta for x in shards]

    count = sum(x.shape[:3].num_elements() for x in shards)
    mean, variance = _moments([tf.stop_gradient(x) for x in shards], count)
    _move_statistics(layer, tf.stop_gradient(mean + bias), variance, count)
    inverse_deviation = tf.math.rsqrt(variance + layer.epsilon)

    @tf.custom_gradient
    def normalize(gamma: Any, beta: Any, bias: Any, *shards: Any) -> Any:
        scale = gamma * inverse_deviation

        def backward(*upstream: Any) -> Any:
            pairs = list(zip(shards, upstream, strict=True))
            of_beta, centred = _add([_gradient_sums(x, dy, mean) for x, dy in pairs])
            of_gamma = centred * inverse_deviation
            slope, offset = of_gamma * inverse_deviation / count, of_beta / count
            of_shards = [_input_gradient(x, dy, mean, slope, offset, scale) for x, dy in pairs]
            # Subtracting the mean cancels the bias, so its gradient is zero.
            return [of_gamma, of_beta, tf.zeros_like(bias), *of_shards]

        return [_affine(x, mean, scale, beta) for x in shards], backward

    return list(normalize(gamma, beta, bias, *shards))


def _moments(shards: list[tf.Tensor], count: int) -> tuple[tf.Tensor, tf.Tensor]:
    # One pass is accurate if it measures from near the mean, and one row's mean is near enough.
    pivot = tf.reduce_mean(shards[0][0], [0, 1])
    total, squares = _add([_power_sums(x, pivot) for x in shards])
    shift = total / count
    return pivot + shift, tf.maximum(squares / count - shift * shift, 0)


def _move_statistics(layer: keras.Layer, mean: Any, variance: Any, count: int) -> None:
    if isinstance(layer, compat.BatchNormalization):
        layer.update_moving_statistics(mean, variance * (count / max(count - 1, 1)))
        return
    for moving, seen in [(layer.moving_mean, mean), (layer.moving_variance, variance)]:
        moving.assign(moving * layer.momentum + seen * (1 - layer.momentum))


def _add(per_shard: list[tuple[Any, ...]]) -> list[tf.Tensor]:
    return [tf.add_n(terms) for terms in zip(*per_shard, strict=True)]


def _channel_sum(x: tf.Tensor) -> tf.Tensor:
    # Summing whole rows first reads memory in order.
    rows = tf.reduce_sum(tf.reshape(x, [x.shape[0], -1]), 0)
    return tf.reduce_sum(tf.reshape(rows, [-1, x.shape[-1]]), 0)


@_kernel
def _power_sums(x: Any, pivot: Any) -> tuple[Any, Any]:
    return _channel_sum(x - pivot), _channel_sum(tf.square(x - pivot))


@_kernel
def _affine(x: Any, mean: Any, scale: Any, beta: Any) -> Any:
    return (x - mean) * scale + beta


@_kernel
def _gradient_sums(x: Any, dy: Any, mean: Any) -> tuple[Any, Any]:
    return _channel_sum(dy), _channel_sum(dy * (x - mean))


@_kernel
def _input_gradient(x: Any, dy: Any, mean: Any, slope: Any, offset: Any, scale: Any) -> Any:
    return (dy - offset - (x - mean) * slope) * scale
