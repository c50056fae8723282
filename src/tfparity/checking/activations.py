"""Match the intermediate values of the two graphs, and find where they part."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tfparity.checking.batches import Batch
from tfparity.checking.measure import MARGIN, ROUNDING, SLACK, Measure, compare, gap, jitter, peak
from tfparity.checking.sides import Sides
from tfparity.checking.tracing import Call, Result, Trace
from tfparity.tf1.flow import COPIES, RESHAPES, Array, Flow, Node, node_name
from tfparity.tf1.weights import LOOKUPS, PRODUCTS

SAMPLES = 48
NEARBY = 60  # ops after the last agreement that a rule gets to see


def informative(array: Array) -> bool:
    """Zeros and masks agree by chance."""
    if array.dtype.kind != "f" or not array.size:
        return False
    sample = _sample(array)
    return bool(np.isfinite(sample).all() and (np.ptp(sample) or array.size == 1 or np.ptp(array)))


def _sample(array: Array) -> Array:
    return array.ravel()[np.arange(SAMPLES) * 2654435761 % array.size].astype(np.float64)


class Expected:
    """All of TF1's intermediate values on one batch, each with its noise floor."""

    def __init__(
        self, sides: Sides, batch: Batch, state: Mapping[str, Array], *, training: bool
    ) -> None:
        program, flow = sides.program, sides.program.flow
        self.batch, self.state, self.training, self.flow = batch, state, training, flow
        self.ends = [sides.loss] if training and sides.loss else sides.outputs
        inputs = [*sides.ends.inputs, *(sides.training_inputs if training else ())]
        self.live = flow.upstream(self.ends, set(map(node_name, inputs))) & flow.downstream(inputs)
        nodes = [node for node in flow.in_order(self.live) if program.gives_floats(node)]
        read = {tensor for name in self.live for tensor in flow[name].inputs}
        names = {node.name for node in nodes}
        fetches = [node.output for node in nodes]
        fetches += sorted(
            t
            for t in read - set(fetches)
            if node_name(t) in names and flow[t].op in ("Split", "Unpack")
        )
        self.values = sides.run_tf1(fetches, batch, state, training=training)
        moved = sides.run_tf1(
            fetches, batch, jitter(state, sides.links, ROUNDING, 0), training=training
        )
        self.floors = {name: gap(value, moved.pop(name)) for name, value in self.values.items()}
        self._by_size: dict[int, list[str]] = defaultdict(list)
        self._limits, samples = {}, defaultdict(list)
        for name, value in self.values.items():
            if informative(value) and self.floors[name] < np.inf:
                self._limits[name] = MARGIN * self.floors[name] + SLACK["forward"] * peak(value)
                self._by_size[value.size].append(name)
                samples[value.size].append(_sample(value))
        self._samples = {size: np.stack(rows) for size, rows in samples.items()}

    def measure(self, name: str, array: Array) -> Measure:
        measure = compare(self.values[name], array)
        measure.floor = self.floors[name]
        return measure

    def twins(self, array: Array, among: Iterable[str] | None = None) -> list[str]:
        """The tensors that equal `array` up to rounding, in the order of the graph."""
        if array.size not in self._samples or not informative(array):
            return []
        gaps = np.abs(self._samples[array.size] - _sample(array)).max(axis=1)
        close = zip(self._by_size[array.size], gaps, strict=True)
        names = [name for name, error in close if error <= self._limits[name]]
        names = names if among is None else [name for name in names if name in among]
        return [n for n in names if gap(self.values[n].ravel(), array.ravel()) <= self._limits[n]]

    def sequence_twins(self, array: Array, among: Iterable[str] | None = None) -> list[str]:
        """As `twins`, but TF1 may hold a sequence with time first, or as one tensor a step."""
        found = self.twins(array, among)
        if found or array.ndim != 3:
            return found
        if found := self.twins(array.swapaxes(0, 1), among):
            return found
        for step in range(array.shape[1]):
            if not (
                each := self.twins(array[:, step], among if step == array.shape[1] - 1 else None)
            ):
                return []
            found += each
        return found

    def nearest(self, array: Array) -> str | None:
        if array.size not in self._samples or not informative(array):
            return None
        gaps = np.square(self._samples[array.size] - _sample(array)).sum(axis=1)
        return self._by_size[array.size][int(gaps.argmin())]


class Matching:
    """Which of the port's values TF1 has too.

    A port may get to the same result by other steps. So a value is sound if it has a twin or leads
    to one that has, and the models part where nothing sound follows.
    """

    def __init__(self, expected: Expected, trace: Trace, result: Result) -> None:
        self.expected, self.trace, self.result, flow = expected, trace, result, trace.flow
        ends = [trace.loss] if expected.training and trace.loss else trace.outputs
        self.live = flow.upstream(ends) & flow.downstream(trace.inputs)
        of_layers = {name for call in trace.calls for name in call.outputs}
        self.twins: dict[str, list[str]] = {}
        for name, tensor in result.tensors.items():
            if node_name(name) in self.live and tensor.dtype.is_floating and tensor.shape.rank:
                search = expected.sequence_twins if name in of_layers else expected.twins
                if found := search(result[name]):
                    self.twins[name] = found
        self.sound = flow.upstream([*self.twins, *trace.inputs])

    @property
    def complete(self) -> bool:
        """Whether every output of the port has a twin."""
        return set(self.trace.outputs) <= self.twins.keys()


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

    @property
    def roots(self) -> list[Node]:
        names = {node.name for node in self.ops}
        return [n for n in self.ops if not any(p.name in names for p in self.flow.parents(n))]

    def telling(self, count: int = 4) -> list[Node]:
        """The first ops that compute something."""
        quiet = COPIES | RESHAPES | {"Merge"}
        return [node for node in self.ops if node.op not in quiet][:count]

    def story(self) -> str:
        return ", ".join(node.op for node in self.telling()) or "nothing"


class Divergence:
    """What the forward rules get to look at."""

    def __init__(self, sides: Sides, matching: Matching) -> None:
        self.sides, self.matching = sides, matching
        self.expected, self.trace, self.result = matching.expected, matching.trace, matching.result
        self.training = self.expected.training or sides.forward_in_training
        self.port = self._port_frontier()
        self.tf1 = self._tf1_frontier()

    def _port_frontier(self) -> Frontier:
        matching, trace, flow = self.matching, self.trace, self.trace.flow
        unsound = matching.live - matching.sound
        weighted = flow.downstream(trace.weight_nodes.values())
        # Masks and other side lines often have no twin. A product with a weight should have one.
        uses = [n for n in flow.in_order(unsound) if self._uses_kernel(n)]
        region = flow.upstream([uses[0].name], matching.sound) & unsound if uses else unsound
        ordered = flow.in_order(region)
        roots = [
            n
            for n in ordered
            if not any(
                p.name in region for p in flow.parents(n)[: 1 if n.op == "Argument" else None]
            )
        ]
        main = [
            n
            for n in roots
            if n.name in weighted
            and any(p.name in weighted & matching.live for p in flow.parents(n))
        ]
        start = main or [n for n in roots if n.name in weighted] or roots
        ops = flow.in_order(flow.downstream(n.name for n in start) & region)[: 4 * NEARBY]
        before = [t for node in start for t in self._last_twins(node)]
        if not ops:
            before = [name for name in trace.outputs if name in matching.twins]
        floats = [n.output for n in ops if n.output in self.result.tensors]
        after = [name for name in floats if informative(self.result[name])]
        return Frontier(flow, self.result, list(dict.fromkeys(before)), ops, after[:NEARBY])

    def _uses_kernel(self, node: Node) -> bool:
        flow = self.trace.flow
        return (
            node.op in PRODUCTS | LOOKUPS
            and any(parent.name not in self.matching.live for parent in flow.parents(node))
            and not flow.upstream([node.name], self.matching.live - {node.name}).isdisjoint(
                self.trace.weight_nodes.values()
            )
        )

    def _last_twins(self, node: Node) -> list[str]:
        flow, twins = self.trace.flow, self.matching.twins
        stop = set(map(node_name, twins))
        reached = list(flow.walk([node.name], flow.parents, stop))
        return [t for n in reached if n.name not in stop for t in n.inputs if t in twins]

    def _tf1_frontier(self) -> Frontier:
        expected, flow, twins = self.expected, self.expected.flow, self.matching.twins
        sound = flow.upstream(name for found in twins.values() for name in found)
        self.unexplained = {name for name in expected.values if node_name(name) not in sound}
        before = [twin for name in self.port.before for twin in twins[name]]
        unsound = expected.live - sound - set(map(node_name, self.sides.ends.inputs))

        def on(node: Node) -> list[Node]:
            is_product = node.op in PRODUCTS and node.name in unsound
            return [] if is_product else [n for n in flow.children(node) if n.name in unsound]

        reached = flow.walk(before or self.sides.ends.inputs, on)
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
        flow = self.trace.flow
        made = (self.trace.maker(node) for node in flow.walk(self.port.before[-1:], flow.parents))
        return next((call for call in made if call), None)

    @property
    def first(self) -> Call | None:
        return next(iter(self.suspects), self.last_sound)

    def call_of(self, node: Node) -> Call | None:
        return self.trace.maker(node) or self.last_sound or self.first

    def explains(self, array: Array) -> str | None:
        """A TF1 tensor that equals `array`, and that the port does not have yet."""
        return next(iter(self.expected.sequence_twins(array, self.unexplained)[-1:]), None)
