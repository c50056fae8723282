"""Find the place where the two graphs part, and show it to the forward rules."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tfparity.checking.rig import Rig
from tfparity.checking.trials.activations import Expected, Matching, informative
from tfparity.checking.trials.batches import Batch
from tfparity.graph.flow import COPIES, RESHAPES, Array, Flow, Node, node_name
from tfparity.graph.runner import State
from tfparity.graph.weights import LOOKUPS, PRODUCTS
from tfparity.ports.tracing import Call, Trace

NEARBY = 60  # values after the last agreement that a rule gets to see


@dataclass
class Frontier:
    """One side's view of the place where the models part."""

    flow: Flow
    values: Any
    before: list[str]  # the last tensors that agree
    ops: list[Node]  # the first that do not
    after: list[str] = field(default_factory=list)  # those of them that have float values

    def __getitem__(self, tensor: str) -> Array:
        return np.asarray(self.values[tensor])

    def telling(self, count: int = 4) -> list[Node]:
        """The first ops that compute something."""
        quiet = COPIES | RESHAPES | {"Merge"}
        return [node for node in self.ops if node.op not in quiet][:count]

    def story(self, count: int = 4) -> str:
        return ", ".join(node.op for node in self.telling(count)) or "nothing"


class Divergence:
    """What the forward rules get to look at."""

    def __init__(self, rig: Rig, matching: Matching) -> None:
        self.rig, self.matching = rig, matching
        self.expected, self.trace, self.result = matching.expected, matching.trace, matching.result
        self.training = self.expected.training
        self.port = self._port_frontier()
        self.tf1 = self._tf1_frontier()

    def _port_frontier(self) -> Frontier:
        matching, trace, flow = self.matching, self.trace, self.trace.flow
        region = self._first_unsound_region()
        start = self._starts(region)
        ops = flow.in_order(flow.downstream(node.name for node in start) & region)[: 4 * NEARBY]
        before = [tensor for node in start for tensor in self._last_twins(node)]
        if not ops:  # TF1 goes on where the port ends
            before = [name for name in trace.outputs if name in matching.twins]
        watched = [node.output for node in ops if node.output in self.result.tensors]
        after = [name for name in watched if informative(self.result[name])]
        return Frontier(flow, self.result, list(dict.fromkeys(before)), ops, after[:NEARBY])

    def _first_unsound_region(self) -> set[str]:
        """Masks and other side lines often have no twin. A product with a weight should have."""
        matching, flow = self.matching, self.trace.flow
        unsound = matching.live - matching.sound
        of_weights = flow.downstream(self.trace.weight_nodes.values(), stop=matching.live)
        for node in flow.in_order(unsound & of_weights):
            if node.op in PRODUCTS | LOOKUPS:
                return flow.upstream([node.name], matching.sound) & unsound
        return unsound

    def _starts(self, region: set[str]) -> list[Node]:
        """The region's first ops, and of those the ones on the network's main line."""
        flow = self.trace.flow

        def sources(node: Node) -> list[Node]:
            # The second input of a loop's argument is the loop's own result.
            return flow.parents(node)[:1] if node.op == "Argument" else flow.parents(node)

        roots = [n for n in flow.in_order(region) if all(p.name not in region for p in sources(n))]
        weighted = flow.downstream(self.trace.weight_nodes.values())
        hidden = weighted & self.matching.live
        main = [node for node in roots if any(p.name in hidden for p in flow.parents(node))]
        return main or [node for node in roots if node.name in weighted] or roots

    def _last_twins(self, node: Node) -> list[str]:
        flow, twins = self.trace.flow, self.matching.twins
        stop = set(map(node_name, twins))
        reached = list(flow.walk([node.name], flow.parents, stop))
        return [t for n in reached if n.name not in stop for t in n.inputs if t in twins]

    def _tf1_frontier(self) -> Frontier:
        expected, flow, twins = self.expected, self.expected.flow, self.matching.twins
        sound = flow.upstream(self.matching.reached)
        self.unexplained = {name for name in expected.values if node_name(name) not in sound}
        before = [twin for name in self.port.before for twin in twins[name]]
        unsound = expected.live - sound - set(map(node_name, self.rig.old.ends.inputs))

        def on(node: Node) -> list[Node]:
            is_product = node.op in PRODUCTS and node.name in unsound
            return [] if is_product else [n for n in flow.children(node) if n.name in unsound]

        reached = flow.walk(before or self.rig.old.ends.inputs, on)
        ops = flow.in_order(node.name for node in reached if node.name in unsound)[: 4 * NEARBY]
        after = [
            n.output
            for n in ops
            if n.output in expected.values and informative(expected.values[n.output])
        ]
        return Frontier(flow, expected.values, before, ops, after[:NEARBY])

    @cached_property
    def suspects(self) -> list[Call]:
        """The layer calls that hold the first unsound ops, the earliest first."""
        calls = (self.trace.maker(node) for node in self.port.ops)
        return list(dict.fromkeys(call for call in calls if call))

    @cached_property
    def last_sound(self) -> Call | None:
        """The layer call that made the last value that agrees."""
        return self.call_before(self.trace.flow[self.port.before[-1]]) if self.port.before else None

    def call_before(self, node: Node) -> Call | None:
        """The call that made this op or, for one outside all layers, the nearest before it."""
        flow = self.trace.flow
        return next(filter(None, map(self.trace.maker, flow.walk([node.name], flow.parents))), None)

    @property
    def first(self) -> Call | None:
        return next(iter(self.suspects), self.last_sound)

    def call_of(self, node: Node) -> Call | None:
        return self.trace.maker(node) or self.last_sound or self.first

    def explains(self, array: Array) -> str | None:
        """A TF1 tensor that equals `array`, and that the port does not have yet."""
        return next(iter(self.expected.twins_in_any_layout(array, self.unexplained)), None)


def locate(rig: Rig, trace: Trace, batch: Batch, state: State, *, training: bool) -> Divergence:
    expected = Expected(rig, batch, state, training=training)
    result = rig.run_port(trace, batch, state)
    rig.load(state)  # rules call layers again
    return Divergence(rig, Matching(expected, trace, result))
