"""Small images, interleaved pixel by pixel so that their rows become long.

oneDNN pays a fixed cost for every row of every image, and a row of five pixels does not repay it.
Interleaved, a shard is one image of [1, height, width * lanes, channels]. A convolution reaches
the next pixel of a lane by dilation, and pooling takes the lanes for channels.
"""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity._internals import onednn
from tfparity.training.cpu.links import Link
from tfparity.training.process import VECTOR_WIDTH

MOST_ROW_VALUES = 512  # of width times channels; longer rows gain nothing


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
        return tf.nn.conv2d(x, kernel, strides, padding, dilations=[1, self.count])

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


def suit_lanes(convolutions: list[Link]) -> bool:
    return all(map(_suits, convolutions)) and wide_dilation_is_fast()


def _suits(convolution: Link) -> bool:
    """A stride would mix the lanes. The rest is speed: padding, for one, can cost 100 times."""
    _, _, width, channels = convolution.x.shape
    return bool(
        not convolution.padded
        and convolution.strides == (1, 1)
        and width * channels <= MOST_ROW_VALUES
        and convolution.window[1] > 1
        and convolution.y.shape[3] % VECTOR_WIDTH == 0
    )


def wide_dilation_is_fast() -> bool:
    """Only oneDNN's AVX-512 kernels take one. Without them it is some 100 times slower."""
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    capped = os.environ.keys() & {"ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"}
    return onednn.is_on() and "X86_V4" in found and not capped
