"""TensorFlow's definitions of ops, and its hook into their creation."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_callbacks, op_def_registry


def op_definition(op: str) -> Any:
    """The `OpDef`, or None if this TensorFlow has no such op."""
    return op_def_registry.get(op)


@contextmanager
def on_each_op(callback: Callable[..., Any]) -> Iterator[None]:
    """It gets (type, inputs, attrs, outputs, op_name=, graph=), and may give other outputs."""
    op_callbacks.add_op_callback(callback)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(callback)


def eagerly() -> Any:
    """Inside `with Session():` a graph is the default, and Keras would build into it."""
    return tf.__internal__.eager_context.eager_mode()
