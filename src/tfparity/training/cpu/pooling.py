"""The gradient of max pooling over tiles, in whole vectors. TensorFlow's takes value by value."""

from functools import partial

import numpy as np
import tensorflow as tf

from tfparity.training.cpu.links import Size, has_usual_layout
from tfparity.training.graphs.replay import Rewrite, Values
from tfparity.training.graphs.traced import Columns, Traced, vetted_kernel

MOST_PLACES = 16  # in a tile; each adds to the code


def pooling_gradients(step: Traced) -> list[Rewrite]:
    tiles = {op: _tile(op) for op in step.ops if op.type == "MaxPoolGrad"}
    return [Rewrite([op], partial(_build, op, tile)) for op, tile in tiles.items() if tile]


def _tile(op: tf.Operation) -> Size | None:
    """The window, if the windows lie side by side from the top left corner on."""
    x, y, _ = op.inputs
    window, strides = op.get_attr("ksize"), op.get_attr("strides")
    sized = x.dtype == tf.float32 and x.shape.is_fully_defined() and y.shape.is_fully_defined()
    if not (sized and has_usual_layout(op) and window[::3] == strides[::3] == [1, 1]):
        return None
    for axis in (1, 2):
        padding = y.shape[axis] * window[axis] - x.shape[axis]  # its larger half goes to the end
        if padding > 1 or (strides[axis] != window[axis] and y.shape[axis] > 1):
            return None
    return (window[1], window[2]) if window[1] * window[2] <= MOST_PLACES else None


def _build(op: tf.Operation, tile: Size, values: Values) -> None:
    inputs = [values[tensor] for tensor in op.inputs]
    [values[op.outputs[0]]] = vetted_kernel(partial(_gradient, tile), inputs)


def _gradient(tile: Size, tensors: Columns) -> Columns:
    x, y, dy = tensors
    rows, height, width, channels = y.shape
    covered = _resized(x, height * tile[0], width * tile[1], -np.inf)
    tiles = tf.reshape(covered, [rows, height, tile[0], width, tile[1], channels])
    first = tf.zeros_like(y)  # of equal values, the first wins
    for place, (top, left) in reversed(list(enumerate(np.ndindex(tile)))):
        first = tf.where(tiles[:, :, top, :, left] == y, float(place), first)
    places = np.arange(tile[0] * tile[1], dtype="float32").reshape(tile[0], 1, tile[1], 1)
    gradient = tf.where(_spread(first) == places, _spread(dy), 0.0)
    return [_resized(tf.reshape(gradient, covered.shape), x.shape[1], x.shape[2], 0.0)]


def _spread(pooled: tf.Tensor) -> tf.Tensor:
    return pooled[:, :, None, :, None]


def _resized(x: tf.Tensor, height: int, width: int, fill: float) -> tf.Tensor:
    """Cut or filled up at the bottom and on the right."""
    x = x[:, :height, :width]
    border = [[0, 0], [0, height - x.shape[1]], [0, width - x.shape[2]], [0, 0]]
    return tf.pad(x, border, constant_values=fill)
