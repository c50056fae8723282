"""The tensors by which the forward stage is judged."""

from collections.abc import Mapping

import numpy as np

from tfparity.checking.sides import Sides
from tfparity.checking.tracing import Result, Trace
from tfparity.tf1.endpoints import HEADS
from tfparity.tf1.flow import COPIES, RESHAPES, Array


class Outputs:
    """The tensors that are compared. A saturated softmax hides its logits, so they count too."""

    def __init__(self, sides: Sides, trace: Trace) -> None:
        self.pairs = list(zip(sides.outputs, trace.outputs, strict=True))
        self.logits = []
        for ours, theirs in self.pairs:
            a, b = (
                sides.program.flow.origin(ours, COPIES | RESHAPES),
                trace.flow.origin(theirs, COPIES | RESHAPES),
            )
            if a.op == b.op and a.op in HEADS and not b.caller and sides.program.flow.fetchable(a):
                self.logits.append((a.inputs[0], b.inputs[0], a.op != "Sigmoid"))
        self.fetches = [pair[0] for pair in (*self.pairs, *self.logits)]

    def of(self, values: Mapping[str, Array] | Result, side: int) -> list[Array]:
        found = [values[pair[side]] for pair in self.pairs]
        for *names, shiftable in self.logits:
            logits = np.maximum(values[str(names[side])], -1e4)  # masked logits are any huge value
            found.append(logits - logits.max(-1, keepdims=True) if shiftable else logits)
        return found
