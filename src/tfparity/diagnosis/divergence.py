"""Find the place where the two sides part on one batch, and why."""

import warnings
from collections.abc import Sequence
from functools import cached_property

from tfparity.checking.rig import Rig
from tfparity.checking.samples.batches import Batch
from tfparity.checking.trials.activations import Expected, Matching
from tfparity.diagnosis.causes.search import Parting, find_cause
from tfparity.diagnosis.diff.calls import Replayer
from tfparity.diagnosis.diff.comparison import Comparison
from tfparity.graph.flow import COPIES, RESHAPES, Flow, Node
from tfparity.graph.runner import State
from tfparity.graph.simplify.values import Mode
from tfparity.ports.tracing import Trace

ATTENTION = "MultiHeadAttention"
COMPOSITES = {ATTENTION, "Bidirectional"}  # taken apart, unless the port has them too
SHOWN = 4  # raw ops of each side


class Divergence:
    """The raw graphs show the place. The lifted ones, where they can be had, show the cause."""

    def __init__(
        self, rig: Rig, trace: Trace, batch: Batch, state: State, *, training: bool
    ) -> None:
        self.rig, self.trace, self._batch, self._state = rig, trace, batch, state
        self._mode: Mode = "training" if training else "inference"
        expected = Expected(rig, batch, state, training=training)
        self.matching = Matching(expected, trace, rig.run_port(trace, batch, state))

    @cached_property
    def unsound(self) -> list[Node]:
        """The port's raw ops that neither have a twin nor lead to one."""
        return self.trace.flow.in_order(self.matching.live - self.matching.sound)

    @property
    def is_in_network(self) -> bool:
        """Whether the sides part in a layer, and not in the loss that follows the layers."""
        trace, network = self.trace, self.trace.flow.upstream(self.trace.outputs)
        return not self.matching.complete and any(
            node.name in network and trace.maker(node) and node.op not in ("Softmax", "Sigmoid")
            for node in self.unsound
        )

    def parting(self, *, by_loss: bool = False) -> Parting:
        """`by_loss` is for an old graph whose loss does not read its outputs, but a copy."""
        ends = self.rig.setup.outputs, self.trace.outputs
        if by_loss:
            ends = list(self.matching.expected.ends), [str(self.trace.loss)]
        kinds = {type(call.layer).__name__ for call in self.trace.calls}
        try:
            parting = self._diff(ends, [*COMPOSITES - kinds])
            if parting.cause or ATTENTION not in kinds:
                return parting
            inside = self._diff(ends, [ATTENTION, *COMPOSITES - kinds])
        except Exception as error:
            # The difference stands, and its place is known, even if a graph cannot be lifted.
            warnings.warn(f"the models cannot be compared by layers: {error!r}", stacklevel=1)
            return self._raw_parting()
        return inside if inside.cause else parting

    def _diff(self, ends: tuple[Sequence[str], Sequence[str]], opened: list[str]) -> Parting:
        self.rig.load(self._state)  # a step of training has moved the weights
        replay = Replayer(self.rig, self.trace, self.matching.result, self._state)
        with warnings.catch_warnings(action="ignore"):  # Keras remarks on each wrong guess
            both = Comparison(replay, ends, self._batch, self._mode, opened)
        return find_cause(both)

    def _raw_parting(self) -> Parting:
        expected = self.matching.expected
        old = expected.live - expected.flow.upstream(self.matching.reached)
        calls = [*map(self.trace.maker, self.unsound), *self.trace.calls[-1:]]
        blocks = _story(expected.flow, old), _story(self.trace.flow, [n.name for n in self.unsound])
        return Parting(None, next(filter(None, calls), None), [], [], blocks)


def _story(flow: Flow, names: Sequence[str] | set[str]) -> str:
    quiet = COPIES | RESHAPES | {"Merge", "Placeholder"}
    telling = [node.op for node in flow.in_order(names) if node.op not in quiet]
    return ", ".join(telling[:SHOWN]) or "nothing"
