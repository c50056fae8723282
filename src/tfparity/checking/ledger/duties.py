"""What the trials owe: each side of every test that either graph makes."""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from tfparity.checking.ledger.ranges import ANY, UNIT, Range, Ranges
from tfparity.checking.ledger.readings import Reading, read
from tfparity.checking.ledger.sides import Side
from tfparity.graph.flow import COPIES, RESHAPES, Array, Node
from tfparity.graph.taps import BUCKETS, Heard

type Place = tuple[bool, str, int]  # a `Key` without its limit
type Want = Literal["below", "above", "at"]

CLOSE = 1e-3  # of its size: how near to a threshold the values must come, from both sides
BEYOND = 0.02  # of its size: how far past a clip they must go
# Limits outside these guard against underflow and overflow, and are not tried.
SMALLEST, LARGEST = 1e-6, 1e6


class Key(NamedTuple):
    is_old: bool
    node: str
    part: int  # an op may make several tests
    limit: float


class Seen(NamedTuple):
    """The values that one test got in one trial."""

    low: float
    high: float
    under: float  # the nearest on each side of the limit
    over: float
    at: bool
    above: int  # how many
    below: int
    total: float

    def crossed(self, before: Seen) -> bool:
        """Whether a value changed sides, and there are not merely more of them."""
        return (self.above - before.above) * (self.below - before.below) < 0


@dataclass(eq=False)
class Test:
    side: Side
    node: Node
    limit: float
    reading: Reading  # its arrays are dropped
    whole: bool
    range: Range
    close: float
    mirrored: bool = False
    known: bool = False  # from the audit of inference, which has placed its limit

    @property
    def is_vouched_for(self) -> bool:
        """Whether it may stay unreached."""
        return self.mirrored or self.known

    @cached_property
    def places(self) -> list[int]:
        """Of the inputs and labels that it reads, in a batch."""
        behind = self.side.flow.upstream(self.reading.tensors, self.side.entries)
        return sorted({place for name, place in self.side.entries.items() if name in behind})

    @property
    def reads_codes(self) -> bool:
        """Whether it gets only the ids of words or buckets, each of which has had its trial."""
        side = self.side

        def back(node: Node) -> list[Node]:
            return [] if node.op in BUCKETS or "Cross" in node.op else side.flow.parents(node)

        behind = [node.name for node in side.flow.walk(self.reading.tensors, back, side.entries)]
        kinds = {side.specs[side.entries[name]].kind for name in behind if name in side.entries}
        coded = self.whole and self.reading.movers & {"data", "weights", "noise"} == {"data"}
        return coded and kinds <= {"text"}

    def __str__(self) -> str:
        flow, reading = self.side.flow, self.reading
        whose = "TF1's" if self.side.is_old else "the port's"
        text = f"{whose} {reading.word} {self.node.name}"
        after = (
            n for n in flow.nearby(self.node, flow.children, 6)[1:] if n.name in self.side.live
        )
        reader = next((node.op for node in after if node.op not in COPIES | RESHAPES), None)
        return f"{text}, before {reader}" if reader and reading.movers == {"sizes"} else text


@dataclass(frozen=True)
class Duty:
    key: Key
    want: Want
    test: Test = field(compare=False)

    @property
    def is_tight(self) -> bool:
        """A jump is placed only by values on both sides of it, and near. Noise is shared."""
        reading = self.test.reading
        jumps = reading.kind == "step" and not self.test.known
        return jumps and "noise" not in reading.movers and self.want != "at"

    @property
    def sign(self) -> int:
        return {"below": -1, "at": 0, "above": 1}[self.want]

    @property
    def room(self) -> float:
        """How far past the limit the values can go."""
        return self.sign * (self.test.range[self.sign > 0] - self.test.limit)

    def is_possible(self) -> bool:
        test, (low, high) = self.test, self.test.range
        if self.want == "at":
            return low <= test.limit <= high
        takes_limit = test.reading.kind != "clip" and test.reading.inclusive == (self.sign > 0)
        return self.room >= 0 if takes_limit else self.room > 0

    def is_met(self, seen: Seen) -> bool:
        test, above = self.test, self.sign > 0
        if self.want == "at":
            return seen.at
        nearest = abs((seen.over if above else seen.under) - test.limit)
        if self.is_tight:
            return nearest <= (test.reading.inclusive != above if test.whole else test.close)
        if test.reading.kind != "clip":
            return nearest < np.inf
        margin = min(BEYOND * abs(test.limit), self.room / 2)
        return self.sign * ((seen.high if above else seen.low) - test.limit) > margin

    def shortfall(self, seen: Seen) -> float:
        """How far the values are from where they are wanted."""
        limit = self.test.limit
        if self.is_tight or self.want == "at":
            return min(limit - seen.under, seen.over - limit)
        return limit - seen.high if self.sign > 0 else seen.low - limit

    def targets(self) -> list[float]:
        """Values of the tested tensor that would meet it."""
        test = self.test
        if self.is_tight or self.want == "at":
            step = (test.reading.inclusive != (self.sign > 0)) if test.whole else test.close / 2
            return [test.limit + self.sign * step]
        return [test.limit + self.sign * min(max(abs(test.limit), 1), self.room * 0.9)]

    def __str__(self) -> str:
        what = "a size" if self.test.reading.movers == {"sizes"} else "a value"
        where = {"at": "of"}.get(self.want, f"{'just ' * self.is_tight}{self.want}")
        test, source = self.test, ""
        if test.reading.movers == {"data"}:
            source = f" from {test.side.specs[test.places[0]].tensor}"
        return f"{what} {where} {test.limit:.7g}{source} at {test}"


class Ledger:
    """Duties are entered as their ops first run, so a branch that opens brings its own."""

    def __init__(self, known: Container[Hashable]) -> None:
        self._known = known
        self.tests: dict[Key, Test] = {}
        self.marks: dict[Place, list[Array]] = {}  # of each tested tensor, in its first trial
        self.open: dict[Duty, None] = {}
        self.guards = 0  # limits that are not tried
        self._ranges: dict[Side, Ranges] = {}
        self._entered: set[tuple[bool, str]] = set()

    def wanted(self, side: Side) -> set[int]:
        owing = {(duty.key.is_old, duty.key.node) for duty in self.open}
        known = self._entered - owing
        return {n for n, node in side.tapped.items() if (side.is_old, node.name) not in known}

    def note(self, side: Side, heard: Heard) -> dict[Key, Seen]:
        """What the tests of one side got."""
        readings: dict[tuple[Node, int], list[Reading]] = defaultdict(list)
        for number, calls in heard.items():
            node = side.tapped[number]
            self._entered.add((side.is_old, node.name))
            for operands in calls:
                for part, reading in enumerate(read(side, node, operands)):
                    readings[node, part] += [reading] if reading.values.size else []
        found = {}
        for (node, part), runs in readings.items():
            # Positions grow with the batch, so each longer trial would bring duties for the next.
            is_known_ramp = (side.is_old, node.name, part) in self.marks and any(
                run.chosen is not None and run.limits.size > 1 for run in runs
            )
            for limit, seen in _summarize(runs):
                key = Key(side.is_old, node.name, part, limit)
                found[key] = seen
                if key not in self.tests and not is_known_ramp:
                    self._enter(key, side, node, runs, seen)
        return found

    def settle(self, found: dict[Key, Seen]) -> None:
        """For a trial that was compared sharply."""
        met = [d for d in self.open if d.key in found and d.is_met(found[d.key])]
        for duty in met:
            del self.open[duty]

    def _enter(self, key: Key, side: Side, node: Node, runs: list[Reading], seen: Seen) -> None:
        reading, limit = runs[0], key.limit
        if side not in self._ranges:
            self._ranges[side] = Ranges(side)
        bounds = self._ranges[side].of(reading.tensors[0]) if len(reading.tensors) == 1 else ANY
        close = CLOSE * (abs(limit) or min(seen.high - seen.low, 1) or 1)
        bare = replace(reading, values=np.empty(0), limits=np.empty(0))
        test = Test(side, node, limit, bare, reading.values.dtype.kind != "f", bounds, close)
        if key[:3] not in self.marks:
            self.marks[key[:3]] = [_mark(each) for each in runs[:: max(len(runs) - 1, 1)]]
        test.known = key in self._known
        self.tests[key] = test
        # A clip on probabilities decides the loss of every confident mistake.
        on_probabilities = bounds[0] >= 0 and bounds[1] <= UNIT[1] and reading.kind == "clip"
        if not abs(limit) < LARGEST or (0 < abs(limit) <= SMALLEST and not on_probabilities):
            self.guards += 1
            return
        duties = (Duty(key, want, test) for want in _wants(test))
        self.open |= dict.fromkeys(duty for duty in duties if duty.is_possible())

    def find_mirrors(self) -> None:
        """After the first trial, in which both sides had the same batch."""
        limits: dict[Place, list[Test]] = defaultdict(list)
        for key, test in self.tests.items():
            limits[key[:3]].append(test)
        alike = defaultdict(list)
        for place, tests in limits.items():
            alike[place[0], tests[0].reading.effect, self.marks[place][0][0]].append(place)
        for place in {duty.key[:3]: None for duty in self.open}:
            effect, marks = limits[place][0].reading.effect, self.marks[place]
            others = alike[not place[0], effect, marks[0][0]]
            twins = [t for p in others if _same_values(marks, self.marks[p]) for t in limits[p]]
            for test in limits[place] if twins else ():
                _mirror(test, twins)


def _mirror(test: Test, twins: list[Test]) -> None:
    """`twins` are the other side's tests of the same values."""
    for other in twins:
        apart = abs(other.limit - test.limit)
        if apart <= 1e-7 * abs(test.limit):
            test.mirrored |= other.reading.inclusive == test.reading.inclusive
        else:  # a value between the two limits would tell them apart
            test.close = min(test.close, apart / 2)


def _wants(test: Test) -> list[Want]:
    reading = test.reading
    if reading.kind in ("equal", "cut"):
        return ["at" if reading.kind == "equal" else "above"]
    exact = reading.kind == "step" and reading.movers == {"data"} and not test.whole
    return ["below", "above", "at"] if exact and _is_an_input(test) else ["below", "above"]


def _is_an_input(test: Test) -> bool:
    """Only then does neither side round a value that is exactly at the limit."""
    side, tensors = test.side, test.reading.tensors
    moves = COPIES | RESHAPES | {"StridedSlice", "Slice", "Unpack", "GatherV2", "Transpose"}
    return len(tensors) == 1 and side.flow.origin(tensors[0], moves).name in side.entries


def _summarize(runs: list[Reading]) -> Iterator[tuple[float, Seen]]:
    if not runs:
        return
    first = runs[0]
    values = np.concatenate([run.values.ravel() for run in runs])
    if all(run.limits.size == 1 and run.limits == first.limits for run in runs):
        groups = [(first.limits.item(), values)]
    else:
        limits = np.concatenate([np.broadcast_to(r.limits, r.values.shape).ravel() for r in runs])
        order = np.argsort(limits, kind="stable")
        distinct, starts = np.unique(limits[order], return_index=True)
        groups = list(zip(distinct.tolist(), np.split(values[order], starts[1:]), strict=True))
    for limit, x in groups:
        if first.chosen is None or len(groups) == 1 or limit in first.chosen:
            yield float(limit), _seen(x, limit, first)


def _seen(x: Array, limit: float, reading: Reading) -> Seen:
    low, high = float(np.fmin.reduce(x)), float(np.fmax.reduce(x))
    if reading.kind == "clip":  # most tests are a ReLU's, and their tensors are large
        return Seen(low, high, -np.inf, np.inf, False, 0, 0, float(x.sum()))
    x = x.astype(float)
    above = x >= limit if reading.inclusive else x > limit
    under, over = x[~above & (x <= limit)].max(initial=-np.inf), x[above].min(initial=np.inf)
    counts = int(above.sum()), int((~above).sum())
    return Seen(low, high, under, over, bool((x == limit).any()), *counts, float(x.sum()))


def _mark(reading: Reading) -> Array:
    """The same for equal values in any layout."""
    values = reading.values[..., 0] if reading.many else reading.values
    return np.array([values.size, values.min(), values.max(), np.abs(values).mean()], float)


def _same_values(first: list[Array], second: list[Array]) -> bool:
    return any(np.abs(x - y)[1:].max() <= 1e-4 * np.abs(x[1:]).max() for x in first for y in second)
