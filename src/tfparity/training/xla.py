"""When XLA is the faster way to run a step, and gives the same result."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity.errors import InputError
from tfparity.training.feed import Feed
from tfparity.training.patches import replaced

# Many times slower under XLA on a CPU.
SLOWER = re.compile("Conv|Pool|Einsum|BatchMatMul|While")
# Any noise but the raw bits that portable dropout draws.
RANDOM = re.compile("Random(?!GetKeyCounter|UniformFullIntV2)|TruncatedNormal|Multinomial")
# XLA draws other noise, skips assertions and printing, and clamps an id that is out of range.
DIFFERENT = re.compile(f"{RANDOM.pattern}|Assert|Check|Print|Gather")


def traced(function: Callable[..., Any], *, jit_compile: bool) -> Callable[..., Any]:
    """`tf.function`, less its warning about retracing: one trace per shape is meant."""
    polymorphic = tf.function(function, jit_compile=jit_compile, autograph=False)
    by_shapes: dict[Any, Any] = {}

    def call(*tensors: Any) -> Any:
        shapes = tuple((tensor.dtype, *tensor.shape) for tensor in tf.nest.flatten(tensors))
        if shapes not in by_shapes:
            by_shapes[shapes] = polymorphic.get_concrete_function(*tensors)
        return by_shapes[shapes](*tensors)

    return call


def op_types(function: Any) -> Iterator[str]:
    for op in function.graph.get_operations():
        # One entry of a constant table is no embedding lookup.
        one_entry = op.type == "GatherV2" and op.inputs[0].op.type == "Const"
        if not (one_entry and op.inputs[1].shape.rank == 0):
            yield op.type
    for inner in function.graph.as_graph_def().library.function:
        yield from (node.op for node in inner.node_def)


def suits_xla(step: Any) -> bool:
    """Whether a function traced on a list of tensors is dense arithmetic, which gains most."""
    if any(SLOWER.search(op) or DIFFERENT.search(op) for op in set(op_types(step))):
        return False
    compiled = tf.function(lambda *tensors: step(list(tensors)), jit_compile=True, autograph=False)
    try:  # Lowers the step without running it, so a failure changes no weight.
        with tf.init_scope():
            specs = step.structured_input_signature[0][0]
            compiled.experimental_get_compiler_ir(*specs)("hlo_serialized")
    except (ValueError, tf.errors.OpError):
        return False
    return True


def check_labels(model: keras.Model, step: Any, feed: Feed) -> None:
    """For a label out of range, the plain kernel raises an error; XLA's ruins the weights."""
    _, *targets = feed.pack(feed.arrays)
    ops = step.graph.get_operations()
    losses = [op for op in ops if op.type == "SparseSoftmaxCrossEntropyWithLogits"]
    if len(losses) != 1 or not targets or not isinstance(targets[0], np.ndarray):
        return
    labels, classes = targets[0], losses[0].inputs[0].shape[-1]
    ignored = getattr(model.loss, "get_config", dict[str, Any])().get("ignore_class")
    labels = labels if ignored is None else labels[labels != ignored]
    if labels.size and not 0 <= labels.min() <= labels.max() < classes:
        raise InputError(
            f"labels run from {labels.min()} to {labels.max()}, but the model scores {classes} "
            "classes, counted from 0"
        )


def fused_update(model: keras.Model) -> list[Any]:
    """A patch that makes one kernel of the dozen per variable that a stock optimizer runs."""
    optimizer = model.optimizer
    if not (type(optimizer).__module__.startswith("keras.") and optimizer.built):
        return []
    return [replaced(optimizer, "apply", partial(_apply, optimizer.apply))]


def _apply(apply: Any, grads: Any, trainable_variables: Any = None) -> None:
    gradients = list(grads)
    if all(isinstance(g, tf.Tensor) and g.shape.is_fully_defined() for g in gradients):
        update = tf.function(lambda values: apply(values, trainable_variables), autograph=False)
        specs = [tf.TensorSpec(gradient.shape, gradient.dtype) for gradient in gradients]
        concrete = update.get_concrete_function(specs)
        if suits_xla(concrete):
            traced(lambda values: concrete(values), jit_compile=True)(gradients)
            return
    apply(gradients, trainable_variables)
