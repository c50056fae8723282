"""Convolutional layers as less work, spread over the cores.

While a step is traced, convolutions, ReLU, max pooling and batch norm pass each other a
`FeatureMap` that is not computed yet. That allows five things:

- Each core takes shares of the batch's rows, small enough for its cache.
- Small images lie interleaved from the first layer to the last.
- Bias and ReLU move behind pooling, which they commute with, and touch a quarter of the values.
- Border pixels that pooling would throw away are never computed.
- Batch norm and the pooling behind it share their passes over memory.

Every layer still returns an ordinary tensor, for any other layer to use. TensorFlow prunes the
ones that nothing uses.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tfparity import compat
from tfparity.compat.batch_norm import SMALLEST_FUSED_EPSILON
from tfparity.training import process
from tfparity.training.lanes import Lanes, suit_lanes
from tfparity.training.patches import layers_of, replaced
from tfparity.training.shard_sizes import shard_sizes
from tfparity.training.sharded_norm import ShardedNorm, Shards, Size, frozen_norm


@dataclass(frozen=True)
class FeatureMap:
    size: Size
    # Shards before bias and ReLU, with at least the given height and width from the top left.
    raw: Callable[[Size], Shards]
    lanes: Lanes
    bias: tf.Tensor | None = None
    relu: bool = False
    norm: ShardedNorm | None = None  # if `raw` is its output
    _finished: dict[Any, Shards] = field(default_factory=dict, init=False)

    def finished(self, size: Size) -> Shards:
        return _once(self._finished, self.raw(size), self._finish)

    def _finish(self, shard: tf.Tensor) -> tf.Tensor:
        shard = shard if self.bias is None else tf.nn.bias_add(shard, self.bias)
        return tf.nn.relu(shard) if self.relu else shard


def _once(done: dict[Any, Shards], shards: Shards, op: Callable[[Any], Any]) -> Shards:
    key = shards[0].ref()
    if key not in done:
        done[key] = [op(shard) for shard in shards]
    return done[key]


def _sliding(
    layer: keras.Layer, window: Size, source: Callable[[Size], Shards], op: Callable[[Any], Any]
) -> Callable[[Size], Shards]:
    """Apply an unpadded window op to no more of the source than the asked size depends on."""
    done: dict[Any, Shards] = {}

    def raw(size: Size) -> Shards:
        height, width = ((size[i] - 1) * layer.strides[i] + window[i] for i in (0, 1))
        return _once(done, source((height, width)), op)

    return raw


def _is_plain_fused(layer: keras.Layer) -> bool:
    return layer.trainable and layer.fused is not False and layer.epsilon >= SMALLEST_FUSED_EPSILON


class Sharding:
    """The feature maps of one trace."""

    def __init__(self, model: keras.Model) -> None:
        self.model = model
        self.maps: dict[Any, FeatureMap] = {}
        self.convolutions = layers_of(model, keras.layers.Conv2D)
        self.has_norm = False

    def patches(self) -> list[Any]:
        rewrites = [
            (self._conv, [keras.layers.Conv2D]),
            (self._pool, [keras.layers.MaxPooling2D]),
            (self._norm, [keras.layers.BatchNormalization, compat.BatchNormalization]),
        ]
        return [
            replaced(layer, "call", partial(self._call, rewrite, layer))
            for rewrite, kinds in rewrites
            for layer in layers_of(self.model, *kinds)
        ]

    def _call(self, rewrite: Any, layer: keras.Layer, inputs: Any, **kwargs: Any) -> Any:
        suitable = (
            isinstance(inputs, tf.Tensor)
            and inputs.dtype == tf.float32
            and inputs.shape.rank == 4
            and inputs.shape.is_fully_defined()
            and getattr(inputs, "graph", None) is tf.compat.v1.get_default_graph()
            and getattr(layer, "data_format", "channels_last") == "channels_last"
        )
        output = rewrite(layer, inputs, **kwargs) if suitable else None
        return type(layer).call(layer, inputs, **kwargs) if output is None else output

    def _conv(self, layer: keras.Layer, inputs: tf.Tensor) -> Any:
        if layer.groups != 1 or set(layer.dilation_rate) != {1}:
            return None
        shape = layer.compute_output_shape(tuple(inputs.shape))
        source = self._find(inputs) or self._split(inputs, shape)
        kernel = tf.convert_to_tensor(layer.kernel)
        op = partial(
            source.lanes.convolve, kernel=kernel, strides=layer.strides, padding=layer.padding
        )
        raw = self._window(layer, layer.kernel_size, source, source.finished, op)
        bias = tf.convert_to_tensor(layer.bias) if layer.use_bias else None
        return layer.activation(self._emit(FeatureMap(shape[1:3], raw, source.lanes, bias)))

    def _pool(self, layer: keras.Layer, inputs: tf.Tensor) -> Any:
        source = self._find(inputs)
        if source is None:
            return None
        size = layer.compute_output_shape(tuple(inputs.shape))[1:3]
        window, lanes = tuple(layer.pool_size), source.lanes
        if source.norm and layer.padding == "valid" and tuple(layer.strides) == window:
            shards = source.norm.output(window)
            return self._emit(FeatureMap(size, lambda _: shards, lanes, relu=source.relu))

        def op(shard: tf.Tensor) -> tf.Tensor:
            return lanes.from_channels(type(layer).call(layer, lanes.as_channels(shard)))

        raw = self._window(layer, window, source, source.raw, op)
        return self._emit(replace(source, size=size, raw=raw, norm=None))

    def _norm(
        self, layer: keras.Layer, inputs: tf.Tensor, training: Any = None, mask: Any = None
    ) -> Any:
        source = self._find(inputs)
        if source is None or mask is not None or layer.axis not in (-1, 3) or layer.renorm:
            return None
        if isinstance(layer, compat.BatchNormalization) and not _is_plain_fused(layer):
            return None
        self.has_norm = True
        if source.relu:
            given = layer, source.finished(source.size), None
        else:
            given = layer, source.raw(source.size), source.bias
        norm = ShardedNorm(*given, source.lanes) if training and layer.trainable else None
        shards = norm.output() if norm else frozen_norm(*given)
        return self._emit(FeatureMap(source.size, lambda _: shards, source.lanes, norm=norm))

    @staticmethod
    def _window(
        layer: keras.Layer, window: Size, source: FeatureMap, read: Any, op: Any
    ) -> Callable[[Size], Shards]:
        if layer.padding == "valid":
            return _sliding(layer, window, read, op)
        shards = [op(shard) for shard in read(source.size)]  # padding depends on the whole size
        return lambda _: shards

    def _find(self, tensor: tf.Tensor) -> FeatureMap | None:
        if tensor.ref() not in self.maps and tensor.op.type == "Relu":
            before = self.maps.get(tensor.op.inputs[0].ref())
            if before:
                self.maps[tensor.ref()] = replace(before, relu=True)
        return self.maps.get(tensor.ref())

    def _split(self, inputs: tf.Tensor, map_shape: tuple[int, ...]) -> FeatureMap:
        _, height, width, _ = inputs.shape
        sizes = shard_sizes(map_shape, self.convolutions)
        # A kernel with several threads shares out images, and interleaved there is only one.
        interleave = process.shard_limit() > 1 and suit_lanes(self.convolutions)
        lanes = Lanes(math.gcd(*sizes) if interleave else 1)
        first = not self.maps  # cropping is a copy, worth it on the model's small input only
        crops: dict[Size, Shards] = {}

        def raw(size: Size) -> Shards:
            size = size if first else (height, width)
            if size not in crops:
                crops[size] = [
                    lanes.interleave(tf.slice(part, [0] * 4, [-1, *size, -1]))
                    for part in tf.split(inputs, sizes)
                ]
            return crops[size]

        return self.maps.setdefault(inputs.ref(), FeatureMap((height, width), raw, lanes))

    def _emit(self, feature_map: FeatureMap) -> tf.Tensor:
        shards = feature_map.finished(feature_map.size)
        tensor = tf.concat([feature_map.lanes.separate(shard) for shard in shards], axis=0)
        self.maps[tensor.ref()] = feature_map
        return tensor
