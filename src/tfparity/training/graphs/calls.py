"""Open the `tf.function`s that a step calls, so that their ops can be guarded and rewritten."""

from functools import partial

import tensorflow as tf

from tfparity._internals.functions import called_graph
from tfparity.training.graphs.replay import Rewrite, Values, rewritten
from tfparity.training.graphs.traced import Traced, running_ops


def inlined(step: Traced) -> Traced:
    calls = [Rewrite([op], partial(_inline, op)) for op in step.ops if _is_plain_call(op)]
    return inlined(rewritten(step, calls)) if calls else step


def _is_plain_call(op: tf.Operation) -> bool:
    if op.type not in ("PartitionedCall", "StatefulPartitionedCall"):
        return False
    body, settings = called_graph(op, "f"), op.node_def.attr
    # Taking a gradient may have added to the body since it was called.
    as_called = (len(body.inputs), len(body.outputs)) == (len(op.inputs), len(op.outputs))
    return as_called and not ("_XlaMustCompile" in settings and settings["_XlaMustCompile"].b)


def _inline(call: tf.Operation, values: Values) -> None:
    body = called_graph(call, "f")
    inner = Values.of(body, zip(body.inputs, (values[t] for t in call.inputs), strict=True))
    for op in running_ops(body):
        inner.copy(op)
    for old, result in zip(call.outputs, body.outputs, strict=True):
        values[old] = inner[result]
