"""oneDNN's convolutions on processors where TensorFlow leaves them off, such as AMD's before Zen 4.

Switched on for the process, they would slow a single row down. Here only this step gets them.
"""

import os
from functools import partial

import tensorflow as tf

from tfparity._internals import onednn
from tfparity.training.cpu.links import has_usual_layout
from tfparity.training.graphs.replay import Rewrite, Values
from tfparity.training.graphs.traced import Traced


def onednn_convolutions(step: Traced) -> list[Rewrite]:
    if onednn.is_on() or "TF_ENABLE_ONEDNN_OPTS" in os.environ:  # the user has chosen
        return []
    suited = [op for op in step.ops if input_and_kernel(op) and onednn.has_kernel(op.type)]
    return [Rewrite([op], partial(_build, op)) for op in suited]


def input_and_kernel(op: tf.Operation) -> tuple[tf.Tensor, tf.Tensor] | None:
    """Of a usual convolution. In one of its gradients, the result stands for one of them."""
    match op.type, list(op.inputs):
        case "Conv2D", [x, kernel]:
            pass
        case "Conv2DBackpropInput", [_, kernel, _]:
            x = op.outputs[0]
        case "Conv2DBackpropFilter", [x, _, _]:
            kernel = op.outputs[0]
        case _:
            return None
    sized = x.shape.rank == 4 and kernel.shape.is_fully_defined()
    ungrouped = sized and x.shape[3] == kernel.shape[2]
    return (x, kernel) if ungrouped and x.dtype == tf.float32 and has_usual_layout(op) else None


def _build(op: tf.Operation, values: Values) -> None:
    inputs = [values[tensor] for tensor in op.inputs]
    values[op.outputs[0]] = values.like(op, inputs, *onednn.renamed(op.type)).outputs[0]
