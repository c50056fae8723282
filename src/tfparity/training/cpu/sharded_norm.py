"""Batch norm over the shards of one batch, in as few passes over memory as it can take."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.training.cpu.lanes import Lanes
from tfparity.training.cpu.links import Size
from tfparity.training.graphs.traced import concrete, specs_of

type Shards = list[tf.Tensor]


class ShardedNorm:
    """The joined shards, normalized. With a `window`, also max-pooled over tiles of that size."""

    def __init__(
        self,
        shards: Shards,
        gamma: tf.Tensor,
        beta: tf.Tensor,
        epsilon: float,
        window: Size | None,
        lanes: Lanes,
    ) -> None:
        # Reshaped outside the kernels, which a reshape within can slow down fourfold.
        self.shards, self.window, self.lanes = [lanes.unfold(x) for x in shards], window, lanes
        self.count = sum(x.shape[:-1].num_elements() for x in self.shards)
        self.mean, self.variance = _moments(self.shards, self.count)
        self.inverse_deviation = tf.math.rsqrt(self.variance + epsilon)
        self.scale = gamma * self.inverse_deviation
        affine = self.mean, self.scale, beta
        # The values of each shard that reach the output, and their places in their tiles.
        self.kept = [_winners(window)(x, *affine) if window else (x,) for x in self.shards]
        self.outputs = [lanes.fold(_affine_kernel(x, *affine)) for x, *_ in self.kept]

    def gradients(self, upstream: Shards) -> tuple[Shards, tf.Tensor, tf.Tensor]:
        """Of the shards, of gamma and of beta."""
        upstream = [self.lanes.unfold(dy) for dy in upstream]
        pairs = zip(self.kept, upstream, strict=True)
        of_beta, centred = _add([_gradient_sums(x, dy, self.mean) for (x, *_), dy in pairs])
        of_gamma = centred * self.inverse_deviation
        slope, offset = of_gamma * self.inverse_deviation / self.count, of_beta / self.count
        of_shards = [
            _input_gradient(self.window)(x, dy, self.mean, slope, offset, self.scale, *places)
            for x, dy, (_, *places) in zip(self.shards, upstream, self.kept, strict=True)
        ]
        return [self.lanes.fold(dx) for dx in of_shards], of_gamma, of_beta


def _kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled by XLA, once for each set of shapes."""

    @cache
    def compiled(*specs: tf.TensorSpec) -> Any:
        return concrete(lambda tensors: function(*tensors), list(specs), xla=True)

    return lambda *tensors: compiled(*specs_of(tensors))(list(tensors))


def _moments(shards: list[tf.Tensor], count: int) -> tuple[tf.Tensor, tf.Tensor]:
    # One pass is accurate if it measures from near the mean, and one line of pixels is near enough.
    pivot = tf.reduce_mean(shards[0][:, shards[0].shape[1] // 2], [0, 1, 2])
    total, squares = _add([_power_sums(x, pivot) for x in shards])
    shift = total / count
    return pivot + shift, tf.maximum(squares / count - shift * shift, 0)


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
