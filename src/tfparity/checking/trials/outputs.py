"""The tensors by which the forward stage is judged."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tfparity.checking.rig import Rig
from tfparity.graph.flow import COPIES, RESHAPES, Array, Flow, Node
from tfparity.graph.predictions import HEADS
from tfparity.ports.tracing import Result, Trace

MASKED = -1e3  # a logit this far below the largest has no weight, however far below it is
DECISIONS = ("Greater", "GreaterEqual", "Less", "LessEqual")


class Compared(NamedTuple):
    tensor: str
    reader: str | None = None  # the op that hides it
    threshold: float = 0.0

    def of(self, values: Mapping[str, Array] | Result) -> Array:
        value = values[self.tensor]
        if self.reader in ("Softmax", "LogSoftmax"):  # these do not see a shift of all logits
            return np.asarray(np.maximum(value - value.max(-1, keepdims=True), MASKED))
        return value - self.threshold if self.threshold else value


class Outputs:
    """A saturated softmax or a threshold hides what it is given, so that is compared too."""

    def __init__(self, rig: Rig, trace: Trace) -> None:
        flow = rig.old.runner.flow
        self._tf1, self._port = (
            list(map(Compared, rig.setup.outputs)),
            list(map(Compared, trace.outputs)),
        )
        for tensor, ported in zip(rig.setup.outputs, trace.outputs, strict=True):
            ours = _hidden(flow, flow.origin(tensor, COPIES | RESHAPES))
            theirs = _hidden(trace.flow, trace.flow.origin(ported, COPIES | RESHAPES))
            if ours and theirs and ours.reader == theirs.reader:
                self._tf1.append(ours)
                self._port.append(theirs)
        self.fetches = [compared.tensor for compared in self._tf1]
        self.ported = [compared.tensor for compared in self._port]

    def of_tf1(self, values: Mapping[str, Array]) -> list[Array]:
        return [compared.of(values) for compared in self._tf1]

    def of_port(self, result: Result) -> list[Array]:
        return [compared.of(result) for compared in self._port]


def _hidden(flow: Flow, last: Node) -> Compared | None:
    if not flow.fetchable(last):
        return None
    if last.op in HEADS:
        return Compared(last.inputs[0], last.op)
    if last.op in DECISIONS and (threshold := flow.scalar(last.inputs[1])) is not None:
        return Compared(last.inputs[0], last.op, threshold)
    return None
