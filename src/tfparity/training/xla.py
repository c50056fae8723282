"""When XLA is the faster way to run a step, and gives the same result."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tfparity.training.patches import replaced

# Many times slower under XLA on a CPU.
SLOWER = re.compile("Conv|Pool|Einsum|BatchMatMul|While")
# Any noise but the raw bits that portable dropout draws.
RANDOM = re.compile("Random(?!GetKeyCounter|UniformFullIntV2)|TruncatedNormal|Multinomial")
# XLA draws other noise, skips assertions and printing, and clamps an id that is out of range.
DIFFERENT = re.compile(f"{RANDOM.pattern}|Assert|Check|Print|Gather")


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
        traced = update.get_concrete_function(specs)
        if suits_xla(traced):
            tf.function(lambda values: traced(values), jit_compile=True, autograph=False)(gradients)
            return
    apply(gradients, trainable_variables)
