"""The forward rule for the same numbers in other places."""

import itertools

import numpy as np

from tfparity.checking.report import Finding
from tfparity.diagnosis.divergence import Divergence
from tfparity.diagnosis.rules.evidence import at_call, close
from tfparity.graph.flow import COPIES, RESHAPES, Array, Node

MOVES = COPIES | RESHAPES


def rearranged(d: Divergence) -> Finding | None:
    tf1, port = d.tf1.flow, d.port.flow
    # The ops that set an order say the most, and after them the latest values.
    setters = ("ConcatV2", "Transpose")
    after = d.tf1.after[::-1]
    after.sort(key=lambda tensor: tf1.origin(tensor, MOVES).op not in setters)
    for ours, theirs in itertools.product(after, [*reversed(d.port.after), *d.port.before]):
        if _is_shuffle(d.tf1[ours], d.port[theirs]):
            return _moved_by_tf1(d, tf1.origin(ours, MOVES), theirs)
    # TF1 may move nothing, so that its tensor is one that the port has too.
    for ours, theirs in itertools.product(d.tf1.before, reversed(d.port.after)):
        if _is_shuffle(d.tf1[ours], d.port[theirs]):
            cause = f"only the port applies {port.origin(theirs, MOVES).op}"
            fix = "keep TF1's order of axes"
            if port[theirs].op in RESHAPES and port.origin(theirs, MOVES).output in d.port.before:
                cause, fix = "TF1 has its channels first", "put `Permute((3, 1, 2))` before it"
            cause = f"the flatten or axis order differs at LAYER: {cause}"
            return at_call(d, d.call_of(port[theirs]), cause, fix)
    return None


def _is_shuffle(a: Array, b: Array) -> bool:
    # Sums of squares are cheap, and rule out nearly all pairs before a sort.
    if a.size != b.size or not np.isclose(np.vdot(a, a), np.vdot(b, b), rtol=1e-2, atol=0):
        return False
    return not close(a, b) and close(np.sort(a, None), np.sort(b, None))


def _moved_by_tf1(d: Divergence, mover: Node, theirs: str) -> Finding:
    flow, own = d.tf1.flow, d.port.flow.origin(theirs, MOVES)
    call = d.call_of(d.port.flow[theirs])
    if mover.op == "ConcatV2":
        parts = ", ".join(flow.origin(tensor, MOVES).name for tensor in mover.inputs[:-1][:8])
        cause = f"the concatenation order differs at LAYER: TF1 joins {parts}"
        fix, difference = "concatenate in that order, along the same axis", None
        if "input_layer" in mover.name:
            fix, difference = "sort the features by name, as `input_layer` does", "feature-order"
        return at_call(d, d.call_of(own), cause, fix, difference, mover.name)
    if mover.op == "Transpose":
        order = np.asarray(flow.constant(mover.inputs[1])).tolist()
        cause = f"the flatten or axis order differs at LAYER: TF1 first transposes by {order}"
        return at_call(d, call, cause, f"transpose by {order} before it", tf1_op=mover.name)
    cause = f"LAYER has TF1's values in another order: TF1 applies {mover.op}, the port {own.op}"
    return at_call(d, call, cause, "arrange them as TF1 does", tf1_op=mover.name)
