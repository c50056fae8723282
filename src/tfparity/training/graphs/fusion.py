"""One XLA kernel for each run of small ops, such as the dozen per variable of a stock optimizer."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby

import tensorflow as tf

from tfparity.training.graphs import safe_ops
from tfparity.training.graphs.guards import is_unguarded_under_xla
from tfparity.training.graphs.replay import Rewrite, Values
from tfparity.training.graphs.traced import Columns, Traced, vetted_kernel

type Run = list[tf.Operation]

FEWEST_WRITES = 3  # of arrays; batch norm makes two, and metrics write single numbers
FEWEST_OPS = 16  # a call of a kernel costs about as much as ten small ops
FEWEST_PASSES, LARGE = 3, 2**15  # or so many ops with results of this size, which fill the cache
FREE = {"ExpandDims", "Identity", "IdentityN", "ReadVariableOp", "Reshape", "Squeeze"}


def fused_updates(step: Traced) -> list[Rewrite]:
    """Only the optimizer's ops."""
    updates = (_after_gradients(run) for run in _runs(step, safe_ops.CHEAP))
    return [_fused(step, run) for run in updates if sum(map(_writes_array, run)) >= FEWEST_WRITES]


def fused_runs(step: Traced) -> list[Rewrite]:
    """Everything between the convolutions, the lookups and the other ops that XLA is kept from."""
    runs = _runs(step, safe_ops.CHEAP | safe_ops.UPDATES | safe_ops.RAW_NOISE)
    return [_fused(step, run) for run in runs if _repays(run)]


def _runs(step: Traced, types: frozenset[str]) -> Iterator[Run]:
    """Ops that were made one after the other can run as one: nothing has to come between them."""
    for fusable, ops in groupby(step.ops, lambda op: op.type in types and _is_safe(op)):
        if fusable:
            run = list(ops)
            awaited = {
                each for op in run for each in [*op.control_inputs, *(t.op for t in op.inputs)]
            }
            # XLA would copy a variable that it only reads for another op.
            yield [op for op in run if op.type != "ReadVariableOp" or op in awaited]


def _is_safe(op: tf.Operation) -> bool:
    tensors = [*op.inputs, *op.outputs]
    sized = all(t.shape.is_fully_defined() and t.dtype in safe_ops.XLA_DTYPES for t in tensors)
    return sized and is_unguarded_under_xla(op)


def _after_gradients(run: Run) -> Run:
    """From where Keras hands all gradients to the update, if that is in the run."""
    types = [op.type for op in run]
    return run[types.index("IdentityN") + 1 :] if "IdentityN" in types else run


def _writes_array(op: tf.Operation) -> bool:
    return op.type in safe_ops.ASSIGNMENTS and op.inputs[1].shape.rank > 0


def _repays(run: Run) -> bool:
    working = [op for op in run if op.type not in FREE]
    large = [op for op in working if any(t.shape.num_elements() >= LARGE for t in op.outputs)]
    return len(working) >= FEWEST_OPS or len(large) >= FEWEST_PASSES


def _fused(step: Traced, run: Run) -> Rewrite:
    return Rewrite(run, partial(_compile, step, run))


def _compile(step: Traced, run: Run, values: Values) -> None:
    inside = set(run)
    returned = {tensor.name for tensor in step.graph.outputs}
    results = [
        tensor
        for op in run
        for tensor in op.outputs
        if step.readers(tensor) - inside or tensor.name in returned
    ]

    def kernel(_: Columns) -> Columns:
        inner = Values(outer=values)
        for op in run:
            inner.copy(op)
        return [inner[tensor] for tensor in results]

    for old, new in zip(results, vetted_kernel(kernel, []), strict=True):
        values[old] = new
