"""Take the steps of the runs on both sides, and measure each."""

from collections.abc import Iterator

from tfparity.checking.stages.evidence import Taken
from tfparity.checking.stages.judging import judged_probe, judged_step, noisy_stages
from tfparity.checking.stages.runs import FRESH, LATER, SAVED, Runs
from tfparity.checking.stages.stepping import Step
from tfparity.checking.verdict import Stage
from tfparity.errors import InputError

# A late rate is a high power, or the difference of two close numbers, and rounds accordingly.
LATE_SLACK, LATE_FLOOR = 10, 1e-6


def take_steps(runs: Runs, *, only_updates: bool = False) -> Iterator[Taken]:
    optimizers, stepper, rig = runs.optimizers, runs.optimizers.stepper, runs.rig
    paired = [part for link in rig.setup.links for part in link.parts]
    confirmed: set[Stage] = set()
    largest: dict[int, float] = {}
    for run in runs:
        state, taken = run.state, 0
        for number, (batch, steering, whole) in enumerate(run.trials, run.first_step):
            # A fault before the update makes the later stages differ too, however often they run.
            doubted = noisy_stages(stepper) - confirmed
            doubted = doubted if confirmed <= {"update", "state"} else set()
            if "update" in confirmed and not whole:
                continue
            if whole and not only_updates:
                step = judged_step(stepper, batch, state, steering, doubted)
            else:
                step = judged_probe(stepper, batch, state, steering)
            if step is None:
                continue
            taken += 1
            if whole and not only_updates:
                optimizers.compare_averages(step)
            if run.name == LATER:
                allow_for_late_rates(step, largest)

            # Only real training goes on from the new weights. Steered steps would wreck them.
            kept = {} if run.name == SAVED else {part: state[part] for part in paired}
            state, step.after = step.after | kept, {}
            if step.failing_stages <= confirmed:
                step.forget_arrays()
            confirmed |= step.failing_stages
            yield Taken(run.name, number, step)
        if not taken and run.name in (FRESH, SAVED):
            raise InputError(f"TF1 gives NaN {run.name}: pass real batches with --data")


def allow_for_late_rates(step: Step, largest: dict[int, float]) -> None:
    """`largest` keeps the largest step of each weight so far."""
    for index, measure in step.measures.get("update", {}).items():
        if abs(step.steering.weights) <= 1:
            largest[index] = max(largest.get(index, 0.0), measure.size)
        measure.slack = LATE_SLACK * measure.slack + LATE_FLOOR * largest.get(index, 0.0)
