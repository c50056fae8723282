"""A dense layer's kernel gradient, in the layout that XLA's CPU kernels multiply fastest."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf
from tensorflow.compiler.tf2xla.python.xla import optimization_barrier

from tfparity.training.patches import layers_of, replaced
from tfparity.training.process import VECTOR_WIDTH
from tfparity.training.xla import traced

MOST_TRANSPOSED_VALUES = 8192  # up to here, a transposed copy costs less than it saves


class DenseProducts:
    def __init__(self, model: keras.Model) -> None:
        self.model, self.used = model, False

    def patches(self) -> list[Any]:
        # Outside XLA the rewrite gains nothing, and costs a launch of some 20 microseconds. Only
        # the finished trace tells for sure, but a convolution always rules XLA out.
        if layers_of(self.model, keras.layers.Conv2D):
            return []
        layers = layers_of(self.model, keras.layers.Dense)
        return [replaced(layer, "call", partial(self._call, layer)) for layer in layers]

    def _call(self, layer: keras.Layer, inputs: Any, **kwargs: Any) -> Any:
        of_kernel = _faster_gradient(layer, inputs)
        if of_kernel is None:
            return type(layer).call(layer, inputs, **kwargs)

        @tf.custom_gradient
        def product(x: Any, kernel: Any) -> Any:
            return x @ kernel, lambda dy: (tf.matmul(dy, kernel, False, True), of_kernel(x, dy))

        self.used = True
        outputs = product(inputs, tf.convert_to_tensor(layer.kernel))
        return layer.activation(tf.nn.bias_add(outputs, layer.bias) if layer.use_bias else outputs)


def _faster_gradient(layer: keras.Layer, inputs: Any) -> Any:
    plain = isinstance(inputs, tf.Tensor) and inputs.dtype == layer.variable_dtype == "float32"
    if not (plain and inputs.shape.rank == 2 and inputs.shape.is_fully_defined()):
        return None
    if layer.units < VECTOR_WIDTH:
        return _wide_way_round if layer.units > 1 else None
    return _from_a_copy if inputs.shape.num_elements() <= MOST_TRANSPOSED_VALUES else None


# Both compute transpose(x) @ dy. Without the barriers, XLA would simplify them back to that.


@partial(traced, jit_compile=True)
def _wide_way_round(x: Any, dy: Any) -> Any:
    return tf.transpose(optimization_barrier(tf.matmul(dy, x, transpose_a=True))[0])


@partial(traced, jit_compile=True)
def _from_a_copy(x: Any, dy: Any) -> Any:
    return optimization_barrier(tf.transpose(x))[0] @ dy
