"""A convolution over time or text, laid along the width, which is where the kernels are fast.

TF1 code writes one as an image that is one pixel wide, or with a kernel as wide as the embedding.
The same values in the same order are also an image of one row, so nothing is copied.
"""

from functools import partial

import tensorflow as tf

from tfparity.training.cpu.convolutions import input_and_kernel
from tfparity.training.graphs.replay import Rewrite, Values
from tfparity.training.graphs.traced import Traced


def lengthwise_convolutions(step: Traced) -> list[Rewrite]:
    return [
        Rewrite([op], partial(_build, op, *operands))
        for op in step.ops
        if (operands := input_and_kernel(op)) and _runs_down(op, *operands)
    ]


def _runs_down(op: tf.Operation, x: tf.Tensor, kernel: tf.Tensor) -> bool:
    if not x.shape.is_fully_defined() or x.shape[1] == 1 or x.shape[2] != kernel.shape[1]:
        return False
    return bool(x.shape[2] == 1 or op.get_attr("padding") == b"VALID")


def _build(op: tf.Operation, x: tf.Tensor, kernel: tf.Tensor, values: Values) -> None:
    def as_row(image: tf.Tensor) -> tf.Tensor:
        return tf.reshape(values[image], [image.shape[0], 1, image.shape[1], -1])

    (rows, length, width, channels), (size, *_, filters) = x.shape, kernel.shape
    x_shape, kernel_shape = (
        [rows, 1, length, width * channels],
        [1, size, width * channels, filters],
    )
    settings = {"strides": [1, 1, op.get_attr("strides")[1], 1], "padding": op.get_attr("padding")}
    match op.type:
        case "Conv2D":
            result = tf.nn.conv2d(as_row(x), tf.reshape(values[kernel], kernel_shape), **settings)
        case "Conv2DBackpropInput":
            result = tf.raw_ops.Conv2DBackpropInput(
                input_sizes=x_shape,
                filter=tf.reshape(values[kernel], kernel_shape),
                out_backprop=as_row(op.inputs[2]),
                **settings,
            )
        case _:
            result = tf.raw_ops.Conv2DBackpropFilter(
                input=as_row(x),
                filter_sizes=kernel_shape,
                out_backprop=as_row(op.inputs[2]),
                **settings,
            )
    values[op.outputs[0]] = tf.reshape(result, op.outputs[0].shape)
