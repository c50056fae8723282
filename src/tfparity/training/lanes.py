"""Small images, interleaved pixel by pixel so that their rows become long.

oneDNN pays a fixed cost for every row of every image, and a row of five pixels does not repay it.
Interleaved, a shard is one image of [1, height, width * lanes, channels]. A convolution reaches
the next pixel of a lane by dilation, and pooling takes the lanes for channels.
"""

import timeit
from dataclasses import dataclass
from functools import cache
from typing import Any

import keras
import tensorflow as tf

from tfparity.training.process import VECTOR_WIDTH

MOST_ROW_VALUES = 512  # of width times channels; longer rows gain nothing
# Where oneDNN has no kernel for a wide dilation, as without AVX-512, it is some 100 times slower.
MOST_SLOWDOWN = 10


@dataclass(frozen=True)
class Lanes:
    """How many images lie interleaved. With one, every method keeps the usual layout."""

    count: int = 1

    def interleave(self, images: tf.Tensor) -> tf.Tensor:
        _, height, width, _ = images.shape
        return self._swap(images, (self.count, height * width), (height, width * self.count))

    def separate(self, x: tf.Tensor) -> tf.Tensor:
        height, width = x.shape[1], x.shape[2] // self.count
        return self._swap(x, (height * width, self.count), (height, width))

    def convolve(self, x: tf.Tensor, kernel: tf.Tensor, strides: Any, padding: str) -> tf.Tensor:
        return tf.nn.conv2d(x, kernel, strides, padding.upper(), dilations=[1, self.count])

    def as_channels(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(x, [*x.shape[:2], -1, x.shape[3] * self.count])

    def from_channels(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(x, [*x.shape[:2], -1, x.shape[3] // self.count])

    def unfold(self, x: tf.Tensor) -> tf.Tensor:
        """As [images, height, width, lanes, channels]."""
        return tf.reshape(x, [*x.shape[:2], -1, self.count, x.shape[3]])

    @staticmethod
    def fold(x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(x, [*x.shape[:2], -1, x.shape[4]])

    def _swap(self, x: tf.Tensor, axes: tuple[int, int], size: tuple[int, int]) -> tf.Tensor:
        if self.count == 1:
            return x
        swapped = tf.transpose(tf.reshape(x, [-1, *axes, x.shape[3]]), [0, 2, 1, 3])
        return tf.reshape(swapped, [-1, *size, x.shape[3]])


def suit_lanes(convolutions: list[keras.Layer]) -> bool:
    return all(map(_suits, convolutions)) and wide_dilation_is_fast()


def _suits(layer: keras.Layer) -> bool:
    """A stride would mix the lanes. The rest is speed: padding, for one, can cost 100 times."""
    width = (layer.get_build_config() or {}).get("input_shape", [None] * 2)[-2]
    return (
        layer.padding == "valid"
        and set(layer.strides) == {1}
        and width is not None
        and width * layer.kernel.shape[2] <= MOST_ROW_VALUES
        and layer.kernel_size[1] > 1
        and layer.filters % VECTOR_WIDTH == 0
    )


@cache
def wide_dilation_is_fast() -> bool:
    """Tried out, since it depends on the processor, TensorFlow's build and the environment."""
    with tf.init_scope():
        try:
            return _seconds(Lanes(32)) < MOST_SLOWDOWN * _seconds(Lanes())
        except tf.errors.InvalidArgumentError:  # without oneDNN, it has no gradient
            return False


def _seconds(lanes: Lanes) -> float:
    """Of a small convolution and its gradients. A tape would count as one of the traced step's."""
    x, kernel = lanes.interleave(tf.ones([32, 5, 5, 32])), tf.ones([3, 3, 32, 32])
    shared = {"strides": [1] * 4, "padding": "VALID", "dilations": [1, 1, lanes.count, 1]}

    def step() -> None:
        y = tf.raw_ops.Conv2D(input=x, filter=kernel, **shared)
        tf.raw_ops.Conv2DBackpropInput(input_sizes=x.shape, filter=kernel, out_backprop=y, **shared)
        tf.raw_ops.Conv2DBackpropFilter(
            input=x, filter_sizes=kernel.shape, out_backprop=y, **shared
        )

    return min(timeit.repeat(step, repeat=3, number=1))
