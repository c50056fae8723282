"""Settle every duty of one mode: by a trial, as impossible, as mirrored, or else as a gap."""

import math
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto

from tfparity.checking.ledger import knobs, oddities, sweeps
from tfparity.checking.ledger.benches import Bench, Trial, special
from tfparity.checking.ledger.duties import LARGEST, SMALLEST, Duty, Ledger
from tfparity.checking.ledger.specials import port_fails
from tfparity.checking.ledger.steering import Budget, OutOfRunsError, Search, Steering
from tfparity.checking.verdict import Gap, Mismatch, Verdict
from tfparity.errors import InputError
from tfparity.graph.runner import TooSlowError
from tfparity.ports.port import PortError

# A run costs about as much as its weights, the numbers that its tests get, and its ops.
WORK, PER_VALUE, PER_OP = 6e8, 4, 1000
FEWEST_RUNS, MOST_RUNS = 40, 1500
RUNS_PER_TRIAL = 6


class Result(Enum):
    SHARP = auto()
    BLURRED = auto()  # within the noise, which is too large to show a fault
    REFUSED = auto()  # TF1 fails on it, or gives NaN


class DiffersError(Exception):
    def __init__(self, mismatch: Mismatch) -> None:
        self.mismatch = mismatch


def audit(bench: Bench, verdict: Verdict) -> None:
    auditor = _Auditor(bench, verdict)
    try:
        auditor.run()
    except DiffersError as error:
        verdict.mismatches.append(error.mismatch)


class _Auditor:
    def __init__(self, bench: Bench, verdict: Verdict) -> None:
        self.bench, self.verdict, self.ledger = bench, verdict, Ledger(verdict.settled)
        self.base = Trial(bench.rig.batch(0), bench.rig.revealing_state)
        self.budget, self.trials, self.unreached = Budget(MOST_RUNS), 0, 0

    def run(self) -> None:
        bench, ledger, rig = self.bench, self.ledger, self.bench.rig
        self._try(self.base)
        ledger.find_mirrors()
        self.budget.runs = self._affordable_runs()
        steering = Steering(bench, ledger, self.base, self.budget)
        for place, spec in enumerate(bench.old.specs):
            self._sweep(sweeps.sweep(bench, self.base, place), spec.tensor)
        # A fault is best explained by the trial that was aimed at it, so those come first.
        with suppress(OutOfRunsError):
            for duty in list(ledger.open):
                if (
                    duty in ledger.open
                    and not duty.test.is_vouched_for
                    and not self._is_waived(duty)
                ):
                    self._aim_at_once(duty, steering)
        for trial in oddities.odd_batches(bench, self.base):
            self._try(trial)
        if ledger.open and not rig.old.large:
            self._try(Trial(rig.batch(2, "large"), rig.revealing_state))
        self._settle_all(steering)
        # Last, since they would settle duties whose effect is lost beside such values.
        for trial in oddities.far_batches(bench, self.base):
            self._try(trial)
        self._settle_all(steering)
        self._note_python_calls()
        self.verdict.settled |= ledger.tests.keys()
        self._note_coverage()

    def _settle_all(self, steering: Steering) -> None:
        ledger = self.ledger
        while ledger.open:  # a mirrored duty is steered too, if there are runs to spare
            duty = min(ledger.open, key=lambda duty: duty.test.is_vouched_for)
            if not self._settle(duty, steering) and not duty.test.is_vouched_for:
                self._note_gap(duty)
            ledger.open.pop(duty, None)

    def _affordable_runs(self) -> int:
        bench = self.bench
        weights = sum(math.prod(weight.shape) for weight in bench.rig.old.weights)
        values = sum(marks[0][0] for marks in self.ledger.marks.values())
        cost = weights + PER_VALUE * values + PER_OP * (len(bench.old.live) + len(bench.port.live))
        return min(max(int(WORK / cost / (1 + bench.training)), FEWEST_RUNS), MOST_RUNS)

    def _sweep(self, trials: Iterable[Trial], tensor: str) -> None:
        budget = Budget(max(self.budget.runs, MOST_RUNS // 4))
        try:
            for trial in trials:
                budget.spend(1)
                self._try(trial)
        except OutOfRunsError:
            what = f"{tensor} has more classes or words than the trials could hold"
            needs = "pass a larger --batch-size"
            self.verdict.gaps.append(Gap(self.bench.stage, tensor.partition(":")[0], what, needs))

    def _settle(self, duty: Duty, steering: Steering) -> bool:
        test, search = duty.test, Search()
        if self._is_waived(duty):
            return False
        if test.is_vouched_for and test.reading.kind == "clip" and self.bench.rig.old.large:
            return True
        try:
            results = self._aim_at_once(duty, steering)
            if duty not in self.ledger.open:
                return True
            for trials in steering.ways(duty, search):
                outcomes = {self._aim(duty, trial) for trial in trials}
                if outcomes == {Result.SHARP}:
                    return True
                results |= outcomes - {Result.SHARP}
            if search.sided:
                self._aim(duty, search.sided)
        except OutOfRunsError:
            return False
        if Result.BLURRED in results:
            return False
        # A limit that nothing crosses needs no placing. The duty of its other side still stands.
        if Result.REFUSED in results or search.refused or search.sided:
            return True
        if test.reading.movers == {"sizes"}:
            return not search.closing  # the size is fixed
        # No knob reaches it. That is no surprise for a guard against what is negative, empty or
        # missing, or for an id that no word or bucket has. The verdict counts those.
        guard = abs(test.limit) <= test.whole
        self.unreached += (guard or test.reads_codes) and not test.is_vouched_for
        return guard or test.reads_codes

    def _is_waived(self, duty: Duty) -> bool:
        return duty.test.node.name in self.bench.rig.options.accept

    def _aim_at_once(self, duty: Duty, steering: Steering) -> set[Result]:
        return {self._aim(duty, trial) for trial in steering.at_once(duty)}

    def _aim(self, duty: Duty, trial: Trial) -> Result:
        """Large values saturate what follows, so it is also tried with smaller kernels there."""
        self.budget.spend(RUNS_PER_TRIAL)
        trial, test = special(trial, str(duty)), duty.test
        result = self._try(trial)
        size = max(0 if test.whole else abs(test.limit), knobs.growth(self.base, trial))
        if size > 10:
            side = test.side
            after = side.flow.walk([test.node.name], side.flow.children, side.kernels)
            kernels = {w: None for node in after for w in side.kernels.get(node.name, ())}
            if kernels and self._try(knobs.scaled(trial, list(kernels), 1 / size)) is Result.SHARP:
                return Result.SHARP
        return result

    def _try(self, trial: Trial) -> Result:
        """Compare both sides, and enter what their tests got."""
        ledger, bench = self.ledger, self.bench
        try:
            bench = bench.for_trial(trial)
            with (
                bench.old.taps.listening(ledger.wanted(bench.old)) as old,
                bench.port.taps.listening(ledger.wanted(bench.port)) as port,
            ):
                compared = bench.comparer.compare(trial.batch, trial.state, trial.step)
        except TooSlowError:
            raise
        except PortError as error:
            raise DiffersError(port_fails(bench.stage, trial.batch, error)) from None
        except InputError:
            return Result.REFUSED
        if compared is None:
            return Result.REFUSED
        if compared.mismatch:
            raise DiffersError(compared.mismatch)
        self.trials += 1
        found = ledger.note(bench.old, old) | ledger.note(bench.port, port)
        if compared.sharp:
            ledger.settle(found)
        return Result.SHARP if compared.sharp else Result.BLURRED

    def _note_gap(self, duty: Duty) -> None:
        name, gaps = duty.test.node.name, self.verdict.gaps
        if all(gap.op != name for gap in gaps):
            sized = duty.test.reading.movers == {"sizes"}
            needs = "pass --data" + " or a --batch-size" * sized + " that gives one"
            gaps.append(Gap(self.bench.stage, name, f"no trial had {duty}", needs))

    def _note_python_calls(self) -> None:
        port, gaps = self.bench.port, self.verdict.gaps
        for node in port.flow.in_order(port.live):
            if node.op in ("PyFunc", "EagerPyFunc") and all(gap.op != node.name for gap in gaps):
                what = "the port calls Python, where its thresholds cannot be seen"
                gaps.append(Gap(self.bench.stage, node.name, what, "write that step in ops"))

    def _note_coverage(self) -> None:
        ledger, notes = self.ledger, []
        if ledger.tests:
            notes.append(f"{self.trials} more for {len(ledger.tests)} thresholds")
        if ledger.guards:
            notes.append(f"not {ledger.guards} under {SMALLEST:g} or over {LARGEST:g}")
        if self.unreached:
            notes.append(f"not {self.unreached} that guard against the negative, empty or missing")
        if notes and self.bench.stage in self.verdict.checked:
            self.verdict.checked[self.bench.stage] += f"; {', '.join(notes)}"
