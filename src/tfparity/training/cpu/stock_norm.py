"""Find stock batch norm, which is some fifty small ops, by likeness to a trace of its formula."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import keras
import tensorflow as tf

from tfparity.training.cpu.links import Backward, Link
from tfparity.training.graphs.traced import Columns, Traced, is_given

type Match = dict[str, tf.Tensor]  # from the name of a tensor of the pattern


def stock_norms(step: Traced) -> Iterator[Link]:
    for op in step.ops:
        if op.type == "AddV2" and (link := _norm_ending_in(step, op.outputs[0])):
            yield link


def _formula(columns: Columns) -> dict[str, tf.Tensor]:
    x, gamma, beta, epsilon, dy = columns
    with tf.GradientTape() as tape:
        tape.watch([x, gamma, beta])
        mean, variance = keras.ops.moments(x, [0, 1, 2])
        y = tf.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon)
    dx, of_gamma, of_beta = tape.gradient(y, [x, gamma, beta], dy)
    return {
        "y": y,
        "mean": mean,
        "variance": variance,
        "dx": dx,
        "gamma": of_gamma,
        "beta": of_beta,
    }


@cache
def _pattern(shape: tuple[int, ...]) -> tuple[Columns, dict[str, tf.Tensor], Traced]:
    shapes = [shape, shape[-1:], shape[-1:], (), shape]
    traced = Traced(_formula, [tf.TensorSpec(each) for each in shapes])
    results = traced.graph.structured_outputs
    return traced.inputs, {name: result.op.inputs[0] for name, result in results.items()}, traced


def _norm_ending_in(step: Traced, y: tf.Tensor) -> Link | None:
    sized = y.dtype == tf.float32 and y.shape.rank == 4 and y.shape.is_fully_defined()
    if not sized or [tensor.op.type for tensor in y.op.inputs] != ["Mul", "Sub"]:
        return None
    inputs, results, _ = _pattern(tuple(y.shape))
    forward: Match = {}
    if not _matches(results["y"], y, forward):
        return None
    match = dict(forward)
    if not all(_find(step, results[name], match) for name in ("dx", "gamma", "beta")):
        return None
    x, gamma, beta, epsilon, dy = (match[tensor.name] for tensor in inputs)
    found = {name: match[tensor.name] for name, tensor in results.items()}
    ops = _ops(forward, inputs)
    back_ops = _ops(match, inputs) - ops
    shown = {tensor.name for tensor in found.values()}
    hidden = [out for op in ops | back_ops for out in op.outputs if out.name not in shown]
    if epsilon.op.type != "Const" or any(step.readers(out) - ops - back_ops for out in hidden):
        return None
    weights = {"gamma": gamma, "beta": beta}
    backward = Backward(back_ops, dy, found["dx"], {name: found[name] for name in weights})
    statistics = {name: found[name] for name in ("mean", "variance")}
    return Link(
        "norm", y.op, ops, x, y, backward, weights, statistics, float(tf.get_static_value(epsilon))
    )


def _ops(match: Match, inputs: Columns) -> set[tf.Operation]:
    outside = {tensor.name for tensor in inputs}
    return {t.op for name, t in match.items() if name not in outside and not is_given(t.op)}


def _find(step: Traced, pattern: tf.Tensor, match: Match) -> bool:
    """Extend `match` to a tensor of the step that is computed as `pattern` is."""
    for op in step.ops:
        if op.type == pattern.op.type and _matches(pattern, op.outputs[0], longer := dict(match)):
            match |= longer
            return True
    return False


def _matches(pattern: tf.Tensor, tensor: tf.Tensor, match: Match) -> bool:
    if pattern.name in match:
        return match[pattern.name] is tensor
    if pattern.shape != tensor.shape or pattern.dtype != tensor.dtype:
        return False
    match[pattern.name] = tensor
    return pattern.op.type == "Placeholder" or (
        _kind(pattern) == _kind(tensor)
        and all(
            map(partial(_matches, match=match), pattern.op.inputs, tensor.op.inputs, strict=True)
        )
    )


def _kind(tensor: tf.Tensor) -> Any:
    settings = {name: value for name, value in tensor.op.node_def.attr.items() if name[0] != "_"}
    return tensor.op.type, tensor.value_index, len(tensor.op.inputs), settings
