"""A dense layer's kernel gradient, in the layout that XLA's CPU kernels multiply fastest."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from tfparity._internals.functions import optimization_barrier
from tfparity.training.graphs.replay import Rewrite, Values
from tfparity.training.graphs.traced import Traced
from tfparity.training.process import VECTOR_WIDTH

MOST_TRANSPOSED_VALUES = 8192  # up to here, a transposed copy costs less than it saves

type Product = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def faster_products(step: Traced) -> list[Rewrite]:
    products = {op: _faster(op) for op in step.ops if op.type == "MatMul"}
    return [Rewrite([op], partial(_build, op, way)) for op, way in products.items() if way]


def _faster(op: tf.Operation) -> Product | None:
    x, dy = op.inputs
    if not op.get_attr("transpose_a") or op.get_attr("transpose_b") or x.dtype != tf.float32:
        return None
    if not (x.shape.is_fully_defined() and dy.shape.is_fully_defined()):
        return None
    if dy.shape[1] < VECTOR_WIDTH:
        return _wide_way_round if dy.shape[1] > 1 else None
    return _from_a_copy if x.shape.num_elements() <= MOST_TRANSPOSED_VALUES else None


def _build(op: tf.Operation, product: Product, values: Values) -> None:
    values[op.outputs[0]] = product(*(values[tensor] for tensor in op.inputs))


# Both compute transpose(x) @ dy. Without the barriers, XLA would simplify them back to that.


def _wide_way_round(x: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    return tf.transpose(optimization_barrier(tf.matmul(dy, x, transpose_a=True))[0])


def _from_a_copy(x: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    return optimization_barrier(tf.transpose(x))[0] @ dy
