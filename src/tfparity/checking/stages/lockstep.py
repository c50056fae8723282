"""The training stages: loss, gradients, update and moving statistics, each judged apart."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tfparity.checking.ledger.specials import port_fails, special_labels
from tfparity.checking.ledger.tally import Tally
from tfparity.checking.report import STAGES, Stage
from tfparity.checking.setup.training import prepare_training
from tfparity.checking.sides import Sides, keep
from tfparity.checking.stages.judging import NOISY, judged_step
from tfparity.checking.stages.optimizers import Optimizers
from tfparity.checking.stages.stepping import Step, Stepper
from tfparity.checking.trials.batches import Batch
from tfparity.checking.trials.masks import share_masks
from tfparity.diagnosis.rules.evidence import Evidence
from tfparity.diagnosis.rules.sparse import crash_on_repeats
from tfparity.diagnosis.training import explain_training
from tfparity.errors import InputError
from tfparity.graph.runner import State
from tfparity.ports.port import PortError

TRAINING_STAGES = STAGES[2:]
FRESH, SAVED, LATER = "from a fresh optimizer", "from the saved state", "later in training"


@dataclass
class Run:
    """Steps in a row. Each side keeps its own slots, which see the same gradients."""

    name: str
    state: State
    steps: list[tuple[Batch, float]]  # each with a factor on its gradients


def check_training(sides: Sides, *, forward_agrees: bool) -> Optimizers | None:
    report = sides.report
    if not sides.port.compiled:
        report.skip(TRAINING_STAGES, "the port is not compiled with an optimizer", owed=False)
        return None
    if sides.loss is None and not sides.trainings and not sides.runner.model.trains:
        report.skip(TRAINING_STAGES, "the TF1 model has no train op", owed=False)
        return None
    if not forward_agrees:
        reason = "the models differ before it" if report.findings else "as for forward"
        report.skip(TRAINING_STAGES, reason, owed=True)
        return None

    trace, tally = None, Tally(report)
    try:
        trace = prepare_training(sides)
        stepper = Stepper(sides, trace)
        keep(sides.undo, stepper.variables)
        optimizers = Optimizers(sides, stepper)
        mask_findings = share_masks(sides, stepper)
        steps = list(_steps(optimizers, tally))
    except InputError as error:
        report.skip(TRAINING_STAGES, str(error), owed=True)
        if trace and (finding := crash_on_repeats(sides, trace, error)):
            report.findings.append(finding)
        return None

    evidence = Evidence(sides, stepper, optimizers, steps)
    _note_coverage(evidence)
    explain_training(evidence)
    if not report.findings:
        report.findings += mask_findings
    if not report.findings:
        tally.withhold_if_blurred()
    return optimizers


def _note_coverage(evidence: Evidence) -> None:
    sides, checked = evidence.sides, evidence.sides.report.checked
    count, measures = f"{len(evidence.steps)} steps", evidence.steps[0][1].measures
    if evidence.stepper.outputs:
        checked["forward"] += f"; training, {count}"
    checked["loss"] = count
    if sides.training is None:
        owed = bool(sides.runner.model.trains or sides.trainings)
        reason = "found no train op that minimises this loss" if owed else "TF1 has no train op"
        sides.report.skip(TRAINING_STAGES[1:], reason, owed=owed)
        return
    runs = dict.fromkeys(name for name, _ in evidence.steps)
    checked["gradients"] = f"{len(measures['gradients'])} tensors, {count}"
    checked["update"] = f"{count}: {', '.join(runs)}"
    untrained = len(measures["state"])
    checked["state"] = f"{untrained} untrained weights, {count}" if untrained else "there is none"
    if sides.shadows and not sides.port.model.optimizer.use_ema:
        checked["state"] += "; not TF1's weight averages, which the port does not keep"


def _runs(optimizers: Optimizers) -> Iterator[Run]:
    """Each run puts the port's optimizer in its state as it begins."""
    sides = optimizers.sides
    changed = sides.revealing_state()
    # From zero, a moving variance shows exactly what one batch adds to it.
    zeroed = {
        part: np.zeros_like(changed[part])
        for weight in sides.originals
        for part in weight.parts
        if weight.role in ("mean", "variance") and part in optimizers.stepper.statistics
    }
    # Tiny gradients reveal an epsilon, and huge ones clipping.
    steps = [("normal", 1e-4), ("outliers", 1e-2), ("uniform", 1.0), ("normal", 1e6)]
    if sides.large:
        steps = [("normal", 1e-4), ("uniform", 1.0), ("outliers", 1e6)]
    batches = [(sides.batch(i, style), scale) for i, (style, scale) in enumerate(steps)]
    yield Run(FRESH, optimizers.start_fresh(changed | zeroed), batches)

    count = sides.options.steps or (1 if sides.large else 3)
    batches = [(sides.batch(len(steps) + i, "uniform"), 1.0) for i in range(count)]
    yield Run(SAVED, optimizers.resume(sides.state), batches)

    if batches := [(batch, 1.0) for batch in special_labels(sides)]:
        yield Run(FRESH, optimizers.start_fresh(changed), batches)

    schedule, batches = optimizers.schedule, [(sides.batch(i), 1.0) for i in range(2)]
    if (change := schedule.steepest_change) is not None:
        yield Run(LATER, optimizers.start_fresh(changed, change), batches)
    for step in schedule.steps_to_take():
        yield Run(LATER, optimizers.start_fresh(changed, step), batches[:1])


def _steps(optimizers: Optimizers, tally: Tally) -> Iterator[tuple[str, Step]]:
    sides, stepper = optimizers.sides, optimizers.stepper
    paired = [part for link in sides.links for part in link.parts]
    confirmed: set[Stage] = set()
    for run in _runs(optimizers):
        state, taken = run.state, 0
        for batch, scale in run.steps:
            # A fault before the update makes the later stages differ too, however often they run.
            doubted = set(NOISY) - confirmed if confirmed <= {"update", "state"} else set()
            try:
                step = judged_step(stepper, batch, state, scale, doubted)
            except InputError as error:
                if not batch.special:
                    raise
                if isinstance(error, PortError) and not confirmed:
                    sides.report.findings.append(port_fails("loss", batch, error))
                    break
                continue
            if step is None:
                continue
            taken += 1
            optimizers.compare_averages(step)
            for stage, measures in step.measures.items():
                tally.add(stage, measures, scaled=stage == "update" and scale != 1)

            # Only real training goes on from the new weights. Scaled steps would wreck them.
            kept = {} if run.name == SAVED else {part: state[part] for part in paired}
            state, step.after = step.after | kept, {}
            failing = {stage for stage in step.measures if step.failing(stage)}
            if failing <= confirmed:
                step.forget_arrays()
            confirmed |= failing
            yield run.name, step
        if not taken and not run.steps[0][0].special:
            raise InputError(f"TF1 gives NaN {run.name}: pass real batches with --data")
