"""Find the steps of a long training at which something may change, without training for long.

These only say where to look. Whether the sides differ there is seen by taking the step.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfparity.checking.stages.optimizers import Optimizers
from tfparity.graph.flow import COPIES, VARIABLES, Array, Flow, Node, ops
from tfparity.graph.taps import COMPARISONS
from tfparity.graph.timing import Source, turns_of
from tfparity.graph.training import Trained
from tfparity.weights.optimizer_state import rate_at, schedule_of

HORIZON = 10_000_000  # steps up to which the two sides are compared
TESTS = COMPARISONS | ops("FloorMod Mod FloorDiv")


@dataclass
class Group:
    """Weights that each side steps with one optimizer."""

    trained: Trained  # how TF1 trains the first of them
    optimizer: Any  # the port's; None if its step has none
    indices: list[int]


class Schedule:
    def __init__(self, optimizers: Optimizers) -> None:
        self.optimizers, self.stepper, self.rig = optimizers, optimizers.stepper, optimizers.rig
        self.flow, self.feeds = (
            self.rig.old.runner.flow,
            self.rig.feeds(self.rig.batch(0), training=True),
        )
        self._rates: dict[int, dict[int, tuple[float, float]]] = {}

    @cached_property
    def groups(self) -> list[Group]:
        found: dict[tuple[Any, ...], Group] = {}
        for link in self.rig.setup.links:
            if trained := self.stepper.trained.get(link.parts[0]):
                optimizer = self.stepper.trace.optimizers.get(link.index)
                rate = trained.settings.get("learning_rate")
                key = trained.optimizer, rate and self.flow.origin(rate).name, id(optimizer)
                found.setdefault(key, Group(trained, optimizer, [])).indices.append(link.index)
        return list(found.values())

    def rate_tensor(self, group: Group) -> str | None:
        tensor = group.trained.settings.get("learning_rate")
        return tensor if tensor and self.flow.fetchable(self.flow[tensor]) else None

    def rates(self, group: Group) -> dict[int, tuple[float, float]]:
        """TF1's and the port's rate, by step. It is empty if either cannot be read."""
        tensor = self.rate_tensor(group)
        if tensor is None or group.optimizer is None:
            return {}
        if id(group) not in self._rates:
            steps, clocks = {0}, self.optimizers.pairs.old_clocks
            if schedule_of(group.optimizer) or not self.flow.upstream([tensor]).isdisjoint(clocks):
                turns = {turn + shift for turn in self._turns_of(group) for shift in (-1, 0, 1, 2)}
                steps |= {*range(8), *np.geomspace(8, HORIZON, 30).astype(int).tolist(), *turns}
            self._rates[id(group)] = {
                n: (self.old_rate(tensor, n), rate_at(group.optimizer, n)) for n in sorted(steps)
            }
        return self._rates[id(group)]

    def old_rate(self, tensor: str, step: int) -> float:
        state = self.optimizers.at_step(self.rig.old.state | self.optimizers.initial, step)
        return float(self.rig.old.runner.run([tensor], self.feeds, state)[tensor].ravel()[0])

    def _turns_of(self, group: Group) -> set[int]:
        """A schedule turns at the numbers that it is made of."""
        tensor, schedule = self.rate_tensor(group), group.optimizer and schedule_of(group.optimizer)
        nodes = self.flow.upstream([tensor] if tensor else [])
        settings = vars(schedule).values() if schedule else ()
        theirs = {number for value in settings for number in _whole_numbers(value)}
        ours = [self.flow[name] for name in nodes]
        return _merged(theirs | self._old_steps(ours), self._old_turns(ours))

    def _old_turns(self, nodes: Iterable[Node]) -> set[int]:
        state, clocks = self.rig.old.state, self.optimizers.pairs.old_clocks

        def source(node: Node, steps: Array) -> Any:
            if node.name in clocks:
                return clocks[node.name].at(steps)
            return self.feeds.get(node.output, state.get(node.name))

        return _turns_among(self.flow, nodes, source)

    def _port_turns(self, nodes: Iterable[Node]) -> set[int]:
        trace = self.stepper.trace
        clocks = {trace.node_of(v): clock for v, clock in self.optimizers.pairs.port_clocks}

        def source(node: Node, steps: Array) -> Any:
            return clocks[node.name].at(steps) if node.name in clocks else self._held.get(node.name)

        return _turns_among(trace.flow, nodes, source)

    @cached_property
    def _held(self) -> dict[str | None, Array]:
        """The numbers that the port keeps in variables."""
        numbers = (v for v in self.stepper.variables if v.shape.rank == 0 and v.dtype.is_numeric)
        return {self.stepper.trace.node_of(v): np.asarray(v) for v in numbers}

    @cached_property
    def _worked_out(self) -> set[int]:
        return self._old_turns(self._timed[0]) | self._port_turns(self._timed[1])

    def _old_steps(self, nodes: Iterable[Node]) -> set[int]:
        """The steps at which a counter reaches the numbers that these nodes hold."""
        state, clocks = self.rig.old.state, self.optimizers.pairs.old_clocks
        paces = {clock.pace / clock.period for clock in clocks.values() if clock.pace > 0} or {1}
        values = [
            self.feeds.get(node.output, state.get(node.name, self.flow.constant(node.output)))
            for node in nodes
            if node.name not in clocks
        ]
        numbers = (number for value in values for number in _whole_numbers(value))
        return {max(int(number / pace), 1) for number in numbers for pace in paces}

    @cached_property
    def suspects(self) -> list[int]:
        """For each group, the first step at which its two schedules have another shape, and the
        step after which TF1's rate changes most."""
        found = []
        for rates in map(self.rates, self.groups):
            tops = [max(side) or 1 for side in zip(*rates.values(), strict=True)]
            found += [
                step
                for step, (ours, theirs) in rates.items()
                if not math.isclose(ours / tops[0], theirs / tops[1], rel_tol=2e-3, abs_tol=2e-6)
            ][:1]
            changes = {n: abs(rates[n][0] - rates[n + 1][0]) for n in rates if n + 1 in rates}
            found += [max(changes, key=lambda n: changes[n])] if any(changes.values()) else []
        return list(dict.fromkeys(found))

    @cached_property
    def _timed(self) -> tuple[list[Node], list[Node]]:
        """The ops of each side that follow from its counters alone."""
        trace, pairs = self.stepper.trace, self.optimizers.pairs
        step = self.flow.needed([*self.stepper.reading.old_ops, *self.stepper.losses])
        arrays = [name for name in step if self.flow[name].op in VARIABLES]
        arrays = [name for name in arrays if self.flow[name].declared_shape]
        ours = _computed_from(self.flow, pairs.old_clocks, arrays) & step
        weights = {*trace.weight_nodes.values(), *trace.inputs} - set(self._port_clocks)
        theirs = _computed_from(trace.flow, self._port_clocks, weights)
        return self.flow.in_order(ours), trace.flow.in_order(theirs)

    @cached_property
    def _port_clocks(self) -> list[str]:
        nodes = (self.stepper.trace.node_of(v) for v, _ in self.optimizers.pairs.port_clocks)
        return [node for node in nodes if node]

    def turns(self, *, tests_only: bool) -> list[int]:
        """The numbers that meet a counter on either side. A test is a comparison or a remainder."""
        ours, theirs = (
            [n for n in side if n.op in TESTS or not tests_only] for side in self._timed
        )
        trace = self.stepper.trace
        values = [
            self._held.get(node.name, trace.flow.constant(node.output))
            for node in _operands(trace.flow, theirs)
            if node.name not in self._port_clocks
        ]
        found = {number for value in values for number in _whole_numbers(value)}
        found |= self._old_steps(_operands(self.flow, ours))
        return sorted(turn for turn in _merged(found, self._worked_out) if turn > 2)

    @property
    def tabled(self) -> set[int]:
        """The turns at which the rates themselves are compared."""
        return {
            turn for group in self.groups if self.rates(group) for turn in self._turns_of(group)
        }

    @property
    def reaches_loss(self) -> bool:
        """Whether a loss reads the step, as for a weight on one of its terms that grows."""
        trace, clocks = self.stepper.trace, self.optimizers.pairs.old_clocks
        ours = self.flow.upstream(self.stepper.losses).intersection(clocks)
        return bool(ours or trace.flow.upstream(trace.losses).intersection(self._port_clocks))


def _turns_among(flow: Flow, nodes: Iterable[Node], source: Source) -> set[int]:
    return {turn for node in nodes for turn in turns_of(flow, node, source, HORIZON)}


def _merged(turns: set[int], more: set[int]) -> set[int]:
    """The steps on either side of a turn are tried too."""
    turns = set(turns)
    for turn in sorted(more):
        if turns.isdisjoint((turn - 1, turn + 1)):
            turns.add(turn)
    return turns


def _computed_from(flow: Flow, sources: Iterable[str], others: Iterable[str]) -> set[str]:
    return flow.downstream(sources) - flow.downstream(others)


def _operands(flow: Flow, nodes: list[Node]) -> list[Node]:
    """What these ops are given, through copies and arithmetic on a few numbers."""

    def behind(node: Node) -> list[Node]:
        return flow.parents(node) if node.op in COPIES | ops("Add AddV2 Sub Mul") else []

    return list(flow.walk([tensor for node in nodes for tensor in node.inputs], behind))


def _whole_numbers(value: Any) -> list[int]:
    if not isinstance(value, int | float | list | tuple | np.ndarray) or np.size(value) > 1000:
        return []
    numbers = [n for n in np.ravel(value) if isinstance(n, np.integer | np.floating)]
    return [int(number) for number in numbers if 1 <= number < HORIZON]
