"""Conditions that TensorFlow's CPU kernels enforce, and that XLA or a GPU would pass over.

They are computed before a step, from its batch and the variables, so that a step that breaks one is
never started.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfparity._internals import functions
from tfparity.errors import InputError
from tfparity.training.graphs import safe_ops
from tfparity.training.graphs.replay import Values, replay
from tfparity.training.graphs.traced import Columns, Traced, ancestors

LABELLED = "SparseSoftmaxCrossEntropyWithLogits"


@dataclass(frozen=True)
class Guard:
    tensor: tf.Tensor
    holds: Callable[[tf.Tensor], tf.Tensor]  # for each element

    def can_go_first(self) -> bool:
        return safe_ops.only_reads(ancestors([self.tensor.op]))


def _within(ids: tf.Tensor, count: int | None) -> Guard | None:
    def holds(values: tf.Tensor) -> tf.Tensor:
        return (values >= 0) & (values < count)

    return None if count is None else Guard(ids, holds)


def _needs_guard(op: tf.Operation) -> bool:
    if op.type == "Cast":  # a NaN or a huge value becomes another integer under XLA
        return bool(op.inputs[0].dtype.is_floating and op.outputs[0].dtype.is_integer)
    if op.type == "GatherV2" and all(map(safe_ops.is_known, op.inputs[1:])):
        ids, axis = map(functions.constant_value, op.inputs[1:])
        return not np.all((ids >= 0) & (ids < (op.inputs[0].shape[int(axis)] or 0)))
    return op.type in safe_ops.GUARDED


def _guard(op: tf.Operation) -> Guard | None:
    first, *others = op.inputs
    match op.type:
        case "Assert":
            return Guard(first, tf.identity)
        case "Cast":
            dtype = op.outputs[0].dtype
            return Guard(first, lambda x: (x >= float(dtype.min)) & (x < float(dtype.max + 1)))
        case "GatherV2" if safe_ops.is_known(others[1]):
            return _within(others[0], first.shape[int(functions.constant_value(others[1]))])
        case "ResourceGather" if table := functions.variable_spec(first):
            return _within(others[0], table.shape[op.get_attr("batch_dims")])
        case "ResourceScatterAdd" | "ResourceScatterSub" if table := functions.variable_spec(first):
            return _within(others[0], table.shape[0])
        case "UnsortedSegmentSum":
            return _within(others[0], op.outputs[0].shape[0])
        case "SparseSoftmaxCrossEntropyWithLogits":
            return _within(others[0], first.shape[-1])
    return None


def xla_guards(step: Traced) -> list[Guard] | None:
    """What must hold for XLA to give the plain results, or None if nothing is known to suffice."""
    if not all(map(safe_ops.is_same_under_xla, [*step.ops, *step.inner_ops])):
        return None
    if any(map(_needs_guard, step.inner_ops)):
        return None
    wanted = [_guard(op) for op in step.ops if _needs_guard(op)]
    guards = [guard for guard in wanted if guard and guard.can_go_first()]
    return guards if len(guards) == len(wanted) else None


def is_unguarded_under_xla(op: tf.Operation) -> bool:
    return safe_ops.is_same_under_xla(op) and not _needs_guard(op)


def _label_guards(step: Traced) -> dict[tf.Operation, Guard]:
    guards = {op: _guard(op) for op in step.ops if op.type == LABELLED}
    return {op: guard for op, guard in guards.items() if guard and guard.can_go_first()}


def label_guards(step: Traced) -> list[Guard]:
    return list(_label_guards(step).values())


def _watched(step: Traced, guards: list[Guard], columns: Columns) -> Columns:
    values = Values.at_start(step, zip(step.inputs, columns, strict=True))
    replay(step, values, ancestors(guard.tensor.op for guard in guards))
    return [values[guard.tensor] for guard in guards]


def all_hold(step: Traced, guards: list[Guard], columns: Columns) -> tf.Tensor:
    """Inside a trace: whether `step` may run on this batch."""
    watched = _watched(step, guards, columns)
    each = [tf.reduce_all(g.holds(value)) for g, value in zip(guards, watched, strict=True)]
    return tf.reduce_all(each) if each else tf.constant(True)


def refuse_bad_labels(step: Traced, columns: Columns) -> None:
    """The labels are taken as the loss gets them, after any shifting or masking."""
    guards = _label_guards(step)
    seen = Traced(lambda batch: _watched(step, list(guards.values()), batch), step.specs)
    for (op, guard), labels in zip(guards.items(), seen(columns), strict=True):
        if not tf.reduce_all(guard.holds(labels)):
            raise InputError(
                f"a batch's labels run from {labels.numpy().min()} to {labels.numpy().max()}, but "
                f"the model scores {op.inputs[0].shape[-1]} classes, counted from 0"
            )
