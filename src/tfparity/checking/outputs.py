"""The tensors by which the forward stage is judged."""

from collections.abc import Mapping

import numpy as np

from tfparity.checking.sides import Sides
from tfparity.checking.tracing import Result, Trace
from tfparity.tf1.flow import COPIES, RESHAPES, Array
from tfparity.tf1.predictions import HEADS

MASKED = -1e3  # a logit this far below the largest has no weight, however far below it is


class Outputs:
    """A saturated softmax or sigmoid hides its logits, so they are compared too."""

    def __init__(self, sides: Sides, trace: Trace) -> None:
        flow = sides.program.flow
        self.fetches, self._ported = list(sides.outputs), list(trace.outputs)
        self._heads: list[str | None] = [None] * len(self.fetches)
        for tensor, ported in zip(sides.outputs, trace.outputs, strict=True):
            ours = flow.origin(tensor, COPIES | RESHAPES)
            theirs = trace.flow.origin(ported, COPIES | RESHAPES)
            same_head = ours.op == theirs.op and ours.op in HEADS
            if same_head and flow.fetchable(ours) and not theirs.caller:
                self.fetches.append(ours.inputs[0])
                self._ported.append(theirs.inputs[0])
                self._heads.append(ours.op)

    def of_tf1(self, values: Mapping[str, Array]) -> list[Array]:
        return list(map(_comparable, (values[name] for name in self.fetches), self._heads))

    def of_port(self, result: Result) -> list[Array]:
        return list(map(_comparable, (result[name] for name in self._ported), self._heads))


def _comparable(values: Array, head: str | None) -> Array:
    if head in (None, "Sigmoid"):
        return values
    # A softmax does not see a shift of all its logits.
    return np.asarray(np.maximum(values - values.max(-1, keepdims=True), MASKED))
