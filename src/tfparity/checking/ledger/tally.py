"""Enter measures in the report, and notice tensors that were only ever compared coarsely."""

from collections import Counter
from collections.abc import Hashable, Mapping

from tfparity.checking.report import Report, Stage, StepResult
from tfparity.measure import COARSEST, Measure

SHARP_BATCHES = 2  # on which each tensor must agree closely


class Tally:
    def __init__(self, report: Report) -> None:
        self.report = report
        self._sharp: Counter[tuple[Stage, Hashable]] = Counter()
        self._blurred: Counter[tuple[Stage, Hashable]] = Counter()

    def add(self, stage: Stage, measures: Mapping[int, Measure], *, scaled: bool = False) -> None:
        """One batch. The absolute errors of a `scaled` one say nothing about real training."""
        if not measures:
            return
        report = self.report
        number = 1 + sum(step.stage == stage for step in report.steps)
        worst = max(measures.values(), key=lambda measure: measure.excess)
        amounts = map(worst.relative, (worst.error, worst.floor, worst.limit))
        report.steps.append(StepResult(stage, number, *amounts))
        if not scaled:
            largest = max(measure.largest for measure in measures.values())
            report.largest_errors[stage] = max(report.largest_errors.get(stage, 0.0), largest)
        for key, measure in measures.items():
            if measure.passes:
                (self._sharp if measure.is_sharp(stage) else self._blurred)[stage, key] += 1

    def withhold_if_blurred(self) -> None:
        """Noise can be so large that a fault would pass too. That is no verdict."""
        for stage, key in self._blurred:
            if self._sharp[stage, key] < SHARP_BATCHES:
                reason = (
                    f"the model is so noisy on these batches that the sides are over "
                    f"{COARSEST[stage]:g} apart, and a fault would not show: try other --data"
                )
                self.report.skip([stage], reason, owed=True)
