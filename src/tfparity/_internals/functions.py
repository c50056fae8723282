"""TensorFlow's private names for the insides of a traced function."""

import weakref
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any
from uuid import uuid4

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python.xla import optimization_barrier as optimization_barrier
from tensorflow.python.eager.context import context
from tensorflow.python.eager.execute import quick_execute
from tensorflow.python.framework.config import (
    is_op_determinism_enabled as is_op_determinism_enabled,
)
from tensorflow.python.framework.ops import EagerTensor
from tensorflow.python.framework.tensor_util import try_evaluate_constant
from tensorflow.python.ops.handle_data_util import get_resource_handle_data

HOST = "/device:CPU:0"  # without a job, which is "localhost" only outside a cluster


def called_graph(op: tf.Operation, attribute: str) -> Any:
    """The body of the function, branch or loop that this attribute of `op` names."""
    return op.graph._get_function(op.get_attr(attribute).name).graph


def called_graphs(op: tf.Operation) -> list[Any]:
    attributes = [each.name for each in op.op_def.attr if each.type == "func"]
    return [called_graph(op, name) for name in attributes]


def constant_value(tensor: tf.Tensor) -> Any:
    """`tf.get_static_value`, for any op on constants."""
    value = tf.get_static_value(tensor)
    return try_evaluate_constant(tensor) if value is None else value


def share_functions(source: tf.Graph, target: tf.Graph) -> None:
    for function in source._functions.values():
        target._add_function_recursive(function)


def variable_spec(handle: tf.Tensor) -> tf.TensorSpec | None:
    """Of the variable behind a handle. A table or another resource has none."""
    match list(get_resource_handle_data(handle).shape_and_type):
        case [only] if handle.dtype == tf.resource:
            return tf.TensorSpec(only.shape, only.dtype)
    return None


def direct_call(
    function: Any, *, one_thread: bool = False
) -> Callable[[Sequence[tf.Tensor]], list[tf.Tensor]]:
    """A concrete function on flat tensors, without the checks that cost more than a small model.

    With `one_thread`, its ops run in turn on the caller's thread. It may have no loop or branch.
    """
    name, count = function._inference_function.name.decode(), len(function.outputs)
    # Under a strategy, what a function captures may be looked up anew for each call.
    fixed = None if any(map(callable, function._captured_inputs)) else function.captured_inputs
    options = context().function_call_options.as_attrs()
    options |= {"executor_type": "SINGLE_THREADED_EXECUTOR"} if one_thread else {}
    attributes = tuple(chain.from_iterable(options.items()))

    def call(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        captured = fixed or function.captured_inputs  # this also keeps the function registered
        return quick_execute(name, count, [*tensors, *captured], attributes, context()) or []

    return call


def edited_call(function: Any, definition: Any) -> Callable[[Sequence[tf.Tensor]], list[tf.Tensor]]:
    """Call an edited copy of a concrete function's `FunctionDef`, which takes the same inputs."""
    name = definition.signature.name = f"edited_{uuid4().hex}"
    count = len(definition.signature.output_arg)
    context().add_function_def(definition)

    def call(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        inputs = [*tensors, *function.captured_inputs]
        return context().call_function(name.encode(), inputs, count) or []

    weakref.finalize(call, context().remove_function, name).atexit = False
    return call


def eager_tensor(value: Any, dtype: tf.DType | None) -> tf.Tensor:
    """`tf.constant`, many times as fast. Without a device, TensorFlow would run an op for it."""
    value = value.copy() if isinstance(value, np.ndarray) else value  # or they may share memory
    return EagerTensor(value, context().device_name or HOST, dtype and dtype.as_datatype_enum)


def scoped_device_type() -> str | None:
    """The kind of device that the `tf.device` block around the caller names, if any."""
    kind: str | None = context().device_spec.device_type
    return kind
