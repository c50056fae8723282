"""Enter measures in the verdict, and notice tensors that were only ever compared coarsely."""

from collections import Counter
from collections.abc import Hashable, Mapping

from tfparity.checking.verdict import Stage, StepResult, Verdict
from tfparity.measure import COARSEST, Measure

SHARP_BATCHES = 2  # on which each tensor must agree closely


class Tally:
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict
        self._sharp: Counter[tuple[Stage, Hashable]] = Counter()
        self._blurred: Counter[tuple[Stage, Hashable]] = Counter()

    def add(self, stage: Stage, measures: Mapping[int, Measure], *, scaled: bool = False) -> None:
        """One batch. The absolute errors of a `scaled` one say nothing about real training."""
        if not measures:
            return
        verdict = self.verdict
        number = 1 + sum(step.stage == stage for step in verdict.steps)
        # A tensor that is all rounding would show as an error of 100% that agrees.
        telling = [each for each in measures.values() if not each.passes or each.limit < each.size]
        worst = max(telling or measures.values(), key=lambda measure: measure.excess)
        amounts = map(worst.relative, (worst.error, worst.floor, worst.limit))
        verdict.steps.append(StepResult(stage, number, *amounts))
        if not scaled:
            largest = max(measure.largest for measure in measures.values())
            verdict.largest_errors[stage] = max(verdict.largest_errors.get(stage, 0.0), largest)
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
                self.verdict.skip([stage], reason, owed=True)
