"""Batch norm over the shards of one batch, in as few passes over memory as it can take."""

from functools import cache, partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity import compat
from tfparity.training.lanes import Lanes
from tfparity.training.xla import traced

_kernel = partial(traced, jit_compile=True)

Shards = list[tf.Tensor]
Size = tuple[int, int]


class ShardedNorm:
    """What `layer` gives in training for the joined shards plus `bias`. It moves the statistics."""

    def __init__(
        self, layer: keras.Layer, shards: Shards, bias: tf.Tensor | None, lanes: Lanes
    ) -> None:
        # Reshaped outside the kernels, which a reshape within can slow down fourfold.
        shards = [lanes.unfold(x) for x in shards]
        self.shards, self.count = shards, sum(x.shape[:-1].num_elements() for x in shards)
        self.gamma, self.beta, self.bias = _weights(layer, shards, bias)
        self.mean, variance = _moments([tf.stop_gradient(x) for x in shards], self.count)
        _move_statistics(layer, tf.stop_gradient(self.mean + self.bias), variance, self.count)
        self.inverse_deviation = tf.math.rsqrt(variance + layer.epsilon)

    def output(self, window: Size | None = None) -> Shards:
        """With a `window`, also max-pooled over tiles of that size, in the same passes."""
        mean, inverse_deviation, count = self.mean, self.inverse_deviation, self.count

        @tf.custom_gradient
        def normalize(gamma: Any, beta: Any, bias: Any, *shards: Any) -> Any:
            scale = gamma * inverse_deviation
            # The values of each shard that reach the output, and their places in their tiles.
            kept = [_winners(window)(x, mean, scale, beta) if window else (x,) for x in shards]

            def backward(*upstream: Any) -> Any:
                pairs = zip(kept, upstream, strict=True)
                of_beta, centred = _add([_gradient_sums(x, dy, mean) for (x, *_), dy in pairs])
                of_gamma = centred * inverse_deviation
                slope, offset = of_gamma * inverse_deviation / count, of_beta / count
                of_shards = [
                    _input_gradient(window)(x, dy, mean, slope, offset, scale, *places)
                    for x, dy, (_, *places) in zip(shards, upstream, kept, strict=True)
                ]
                # Subtracting the mean cancels the bias, so its gradient is zero.
                return [of_gamma, of_beta, tf.zeros_like(bias), *of_shards]

            return [_affine_kernel(x, mean, scale, beta) for x, *_ in kept], backward

        return [Lanes.fold(y) for y in normalize(self.gamma, self.beta, self.bias, *self.shards)]


def frozen_norm(layer: keras.Layer, shards: Shards, bias: tf.Tensor | None) -> Shards:
    """What `layer` gives from its moving statistics."""
    gamma, beta, bias = _weights(layer, shards, bias)
    scale = gamma * tf.math.rsqrt(layer.moving_variance.value + layer.epsilon)
    return [_affine(x, layer.moving_mean.value - bias, scale, beta) for x in shards]


def _weights(layer: keras.Layer, shards: Shards, bias: tf.Tensor | None) -> list[tf.Tensor]:
    zeros = tf.zeros(shards[0].shape[-1])
    gamma = tf.convert_to_tensor(layer.gamma) if layer.scale else zeros + 1
    beta = tf.convert_to_tensor(layer.beta) if layer.center else zeros
    return [gamma, beta, zeros if bias is None else bias]


def _moments(shards: list[tf.Tensor], count: int) -> tuple[tf.Tensor, tf.Tensor]:
    # One pass is accurate if it measures from near the mean, and one line of pixels is near enough.
    pivot = tf.reduce_mean(shards[0][:, shards[0].shape[1] // 2], [0, 1, 2])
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
    rows = tf.reduce_sum(tf.reshape(x, [x.shape[0] * x.shape[1], -1]), 0)
    return tf.reduce_sum(tf.reshape(rows, [-1, x.shape[-1]]), 0)


@_kernel
def _power_sums(x: Any, pivot: Any) -> tuple[Any, Any]:
    return _channel_sum(x - pivot), _channel_sum(tf.square(x - pivot))


def _affine(x: Any, mean: Any, scale: Any, beta: Any) -> Any:
    return (x - mean) * scale + beta


_affine_kernel = _kernel(_affine)


@_kernel
def _gradient_sums(x: Any, dy: Any, mean: Any) -> tuple[Any, Any]:
    return _channel_sum(dy), _channel_sum(dy * (x - mean))


@cache
def _winners(window: Size) -> Any:
    @_kernel
    def winners(x: Any, mean: Any, scale: Any, beta: Any) -> tuple[Any, Any]:
        height, width = (x.shape[1 + axis] // window[axis] * window[axis] for axis in (0, 1))
        best, *others = (
            x[:, top : height : window[0], left : width : window[1]]
            for top, left in np.ndindex(window)
        )
        place = tf.zeros_like(best)
        for index, other in enumerate(others, 1):  # of equal values the first wins, as in pooling
            wins = _affine(other, mean, scale, beta) > _affine(best, mean, scale, beta)
            best, place = tf.where(wins, other, best), tf.where(wins, float(index), place)
        return best, place

    return winners


@cache
def _input_gradient(window: Size | None) -> Any:
    @_kernel
    def gradient(
        x: Any, dy: Any, mean: Any, slope: Any, offset: Any, scale: Any, *place: Any
    ) -> Any:
        dy = _unpooled(dy, place[0], window, x.shape) if window else dy
        return (dy - offset - (x - mean) * slope) * scale

    return gradient


def _unpooled(values: Any, place: Any, window: Size, shape: tf.TensorShape) -> Any:
    """Each value at its place in its tile, among zeros."""
    rows, height, width, *pixel = values.shape
    places = np.arange(window[0] * window[1], dtype="float32").reshape(window[0], 1, -1, 1, 1)
    tiles = tf.where(place[:, :, None, :, None] == places, values[:, :, None, :, None], 0.0)
    height, width = height * window[0], width * window[1]
    border = [[0, 0], [0, shape[1] - height], [0, shape[2] - width], [0, 0], [0, 0]]
    return tf.pad(tf.reshape(tiles, [rows, height, width, *pixel]), border)
