"""Which ops change a variable, and which variable they change."""

import re
from itertools import chain, repeat

import tensorflow as tf

from tfparity._internals.ops import op_definition
from tfparity.graph.flow import CALLS, Flow, Node, ops

WRITES = re.compile(
    r"(Resource)?((StridedSlice)?Assign|Scatter(?!Nd$|NdNonAliasing)|(Sparse)?Apply|CountUpTo)\w*"
    r"|SdcaShrinkL1"
)
WHOLE_WRITES = ops("Assign AssignVariableOp")
# Each gives a reference or a handle that it got: as its first input, or as any.
HANDS_ON_FIRST = ops("Identity Switch Enter Exit NextIteration Argument")
HANDS_ON_ANY = ops("Merge IdentityN RefSelect").union(CALLS)


def changed_by(flow: Flow, node: Node) -> list[Node]:
    """Where each reference or handle that `node` writes through comes from. A slot comes later."""
    if not WRITES.fullmatch(node.op):
        return []

    def back(other: Node) -> list[Node]:
        if {other.op, other.op.removeprefix("Ref")} & HANDS_ON_ANY:
            return flow.parents(other)
        hands_on = other.op.removeprefix("Ref") in HANDS_ON_FIRST or WRITES.fullmatch(other.op)
        return flow.parents(other)[:1] if hands_on else []

    arguments = op_definition(node.op).input_arg  # the last may be a list
    others = zip(node.inputs[1:], chain(arguments[1:], repeat(arguments[-1])), strict=False)
    targets = [node.inputs[0], *(t for t, arg in others if arg.is_ref or arg.type == tf.resource)]
    return [source for t in targets for source in flow.walk([t], back) if not source.inputs]
