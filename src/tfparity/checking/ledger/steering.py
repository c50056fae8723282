"""Search for a trial that meets an open duty. It takes only the side that has the test."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tfparity.checking.ledger import knobs
from tfparity.checking.ledger.benches import Bench, Trial
from tfparity.checking.ledger.duties import Duty, Key, Ledger, Seen, Test
from tfparity.checking.ledger.knobs import Knob
from tfparity.errors import InputError
from tfparity.graph.runner import TooSlowError

HALVINGS, FEW_HALVINGS = 24, 6
MOST_COLUMNS = 4096  # in which the one that a test reads is searched for


class OutOfRunsError(Exception):
    """A count of runs, and not a clock, ends the search, so that a verdict repeats."""


@dataclass
class Budget:
    runs: int

    def spend(self, runs: int) -> None:
        if self.runs <= 0:
            raise OutOfRunsError
        self.runs -= runs


@dataclass
class Search:
    """What became of the search for one duty."""

    refused: bool = False  # TF1 does not run on the data that would meet it
    closing: bool = False  # the values still came nearer where a knob ended
    sided: Trial | None = None  # in which they were on the wanted side, though not near the limit


@dataclass
class Steering:
    bench: Bench
    ledger: Ledger
    base: Trial
    budget: Budget
    _probes: dict[Hashable, dict[Key, Seen] | None] = field(default_factory=dict)

    def ways(self, duty: Duty, search: Search) -> Iterator[list[Trial]]:
        """Groups of trials. Each group meets the duty, or shows that nothing comes nearer."""
        for knob in self._knobs(duty.test, duty.key):
            for ladder in knob.ladders:
                if amounts := self._climb(duty, knob, ladder, search):
                    yield list(map(knob.turn, amounts))

    def at_once(self, duty: Duty) -> Iterator[Trial]:
        """Where a test reads an input as it is, each row can aim at another of the op's limits."""
        test = duty.test
        if test.reading.movers - {"sizes"} != {"data"}:
            return
        alike = [d for d in self.ledger.open if d.test.node is test.node]
        for place, columns in self._cells(test, duty.key):
            low, high = knobs.allowed(test, self.base, place)
            wanted = [duty, *(d for d in alike if d.test.reading.many)]
            values = list({v: None for d in wanted for v in d.targets() if low <= v <= high})
            if test.side.specs[place].kind not in knobs.CONTINUOUS:
                values = [value for value in values if value % 1 == 0]
            rows = len(self.base.batch.inputs[0])
            count = max(rows - 1, 1)
            for start in range(0, len(values), count):
                some = np.reshape(values[start : start + count], (-1, 1))
                trial = knobs.with_cells(self.base, place, slice(len(some)), columns, some)
                found = self._hear(test.side.is_old, trial) or {}
                if not any(d.key in found and d.is_met(found[d.key]) for d in wanted):
                    break
                yield trial
                # A mask may ask that all of a step's features have the value.
                if test.reading.kind == "equal" and test.side.specs[place].kind == "values":
                    yield knobs.padded_with(self.base, place, test.limit)

    def _knobs(self, test: Test, key: Key) -> Iterator[Knob]:
        movers = test.reading.movers
        if "noise" in movers and "weights" not in movers:
            yield knobs.seed_knob(self.base)
        if "weights" in movers:
            yield from knobs.weight_knobs(test, self.base)
        else:
            for place in test.places:
                yield from knobs.padding_knobs(test, self.base, place)
            for place, columns in self._cells(test, key):
                yield knobs.cell_knob(test, self.base, place, columns)
        for place in test.places:
            yield from knobs.input_knobs(test, self.base, place)
        if "weights" not in movers or test.whole:
            yield from knobs.size_knobs(self.bench, self.base)
        if "steps" in movers:
            yield knobs.step_knob(self.base)

    def _cells(self, test: Test, key: Key) -> Iterator[tuple[int, slice]]:
        """For each input that the test reads, a column that moves it."""
        for place in test.places:
            array = knobs.arrays_of(self.base.batch)[place]
            if test.side.specs[place].kind in ("text", "one-hot", "sparse"):
                continue
            start, stop = 0, array[0].size
            if stop > MOST_COLUMNS:
                yield place, slice(None, None, 3)
                continue
            while stop - start > 1:
                middle = (start + stop) // 2
                moved, still = (self._nudged(key, place, start, end) for end in (middle, start))
                start, stop = (start, middle) if moved != still else (middle, stop)
            yield place, slice(start, stop)

    def _nudged(self, key: Key, place: int, start: int, stop: int) -> Seen | None:
        spec, array = (
            self.ledger.tests[key].side.specs[place],
            knobs.arrays_of(self.base.batch)[place],
        )
        values = array.reshape(len(array), -1)[:, start:stop]
        values = values + 1.25 if spec.kind in knobs.CONTINUOUS else (values + 1) % spec.limit
        trial = knobs.with_cells(self.base, place, slice(None), slice(start, stop), values)
        return self._probe(key, ("nudge", place, start, stop) if start < stop else "base", trial)

    def _climb(
        self, duty: Duty, knob: Knob, ladder: Sequence[float], search: Search
    ) -> list[float] | None:
        last: tuple[float, Seen] | None = None
        idle = 0
        for amount in ladder:
            seen = self._turn(duty, knob, amount)
            if seen is None:
                failed = self._probes[duty.key.is_old, (knob.name, amount)] is None
                overshot = failed and knob.whole
                if last and overshot and (met := self._before_refusal(duty, knob, last[0], amount)):
                    return met
                # That TF1 takes no other size says nothing about a test of values.
                fits = knob.resizes == (duty.test.reading.movers == {"sizes"})
                search.refused |= knob.whole and fits and failed
                if last and failed:
                    break
                continue
            if duty.is_met(seen):
                return [amount]
            if duty.is_tight and (seen.above if duty.sign > 0 else seen.below) and not search.sided:
                search.sided = knob.turn(amount)
            if last and knob.ordered:
                if seen.crossed(last[1]) and duty.test.reading.kind in ("step", "equal"):
                    return self._bracket(duty, knob, last, amount)
                nearer = duty.shortfall(seen) < duty.shortfall(last[1])
                idle = 0 if nearer else idle + 1
                search.closing |= nearer and amount == ladder[-1] > ladder[0]
                if idle == (1 if knob.resizes else 3):
                    break
            last = amount, seen
        return None

    def _before_refusal(self, duty: Duty, knob: Knob, taken: float, refused: float) -> list[float]:
        """A rung may overshoot what TF1 takes, such as the length of its table of positions."""
        for _ in range(FEW_HALVINGS):
            middle = (taken + refused) // 2
            if middle in (taken, refused):
                break
            if (seen := self._turn(duty, knob, middle)) and duty.is_met(seen):
                return [middle]
            taken, refused = (middle, refused) if seen else (taken, middle)
        return []

    def _bracket(
        self, duty: Duty, knob: Knob, start: tuple[float, Seen], stop: float
    ) -> list[float]:
        """Close in on an amount at which a value crosses the limit."""
        (near, before), far = start, stop
        for _ in range(HALVINGS):
            middle = (near + far) // 2 if knob.whole else (near + far) / 2
            if middle in (near, far) or (seen := self._turn(duty, knob, middle)) is None:
                break
            if duty.is_met(seen):
                return [middle]
            near, far = (near, middle) if seen.crossed(before) else (middle, far)
        # With an integer between them there is nothing nearer. A float that jumps past is not met.
        return [near, far] if knob.whole or duty.want != "at" else []

    def _turn(self, duty: Duty, knob: Knob, amount: float) -> Seen | None:
        name = knob.name, amount
        known = (duty.key.is_old, name) in self._probes
        return self._probe(duty.key, name, self.base if known else knob.turn(amount))

    def _probe(self, key: Key, name: Hashable, trial: Trial) -> Seen | None:
        """Every open test of that side is heard, so that duties share their probes."""
        if (key.is_old, name) not in self._probes:
            self._probes[key.is_old, name] = self._hear(key.is_old, trial)
        return (self._probes[key.is_old, name] or {}).get(key)

    def _hear(self, is_old: bool, trial: Trial) -> dict[Key, Seen] | None:
        self.budget.spend(1)
        try:
            if is_old and trial.step is None:
                bench, side = self.bench, self.bench.old
            else:
                bench = self.bench.for_trial(trial)
                side = bench.old if is_old else bench.port
            hear = bench.hear_old if is_old else bench.hear_port
            return self.ledger.note(side, hear(trial, self.ledger.wanted(side)))
        except TooSlowError:
            raise
        except InputError:
            return None
