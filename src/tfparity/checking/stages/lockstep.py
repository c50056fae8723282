"""The training stages: loss, gradients, update and moving statistics, each judged apart."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tfparity.checking.ledger.specials import port_fails
from tfparity.checking.ledger.tally import Tally
from tfparity.checking.port_runner import keep
from tfparity.checking.rig import Rig
from tfparity.checking.setup.training import prepare_training
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.judging import NOISY, judged_step
from tfparity.checking.stages.optimizers import Optimizers
from tfparity.checking.stages.settings import crash_on_repeats, needless_averages, unseen_setting
from tfparity.checking.stages.stepping import Step, Stepper
from tfparity.checking.trials.batches import Batch
from tfparity.checking.trials.masks import share_masks
from tfparity.checking.verdict import STAGES, Stage, Verdict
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


def check_training(rig: Rig, verdict: Verdict, *, forward_agrees: bool) -> Optimizers | None:
    if not rig.port.code.compiled:
        verdict.skip(TRAINING_STAGES, "the port is not compiled with an optimizer", owed=False)
        return None
    if rig.old.loss is None and not rig.old.trainings and not rig.old.runner.model.trains:
        verdict.skip(TRAINING_STAGES, "the TF1 model has no train op", owed=False)
        return None
    if not forward_agrees:
        reason = "the models differ before it" if verdict.mismatches else "as for forward"
        verdict.skip(TRAINING_STAGES, reason, owed=True)
        return None

    trace, tally = None, Tally(verdict)
    try:
        rig, trace = prepare_training(rig, verdict)
        stepper = Stepper(rig, trace)
        keep(rig.port.undo, stepper.variables)
        optimizers = Optimizers(rig, stepper, verdict)
        mask_findings = share_masks(rig, stepper)
        steps = list(_steps(optimizers, tally))
    except InputError as error:
        verdict.skip(TRAINING_STAGES, str(error), owed=True)
        if trace and isinstance(error, PortError) and (finding := crash_on_repeats(rig, trace)):
            verdict.mismatches.append(finding)
        return None

    evidence = Evidence(rig, stepper, optimizers, steps)
    _note_coverage(evidence, verdict)
    off_schedule = optimizers.schedule.mismatch is not None
    if off_schedule or any(map(evidence.first_failure, STAGES)):
        verdict.mismatches.append(evidence)
    if rig.old.training:
        if not off_schedule and not evidence.first_failure("update"):
            verdict.mismatches += filter(None, [unseen_setting(evidence)])
        verdict.mismatches += needless_averages(evidence)
    if not verdict.mismatches:
        verdict.mismatches += mask_findings
    if not verdict.mismatches:
        tally.withhold_if_blurred()
    return optimizers


def _note_coverage(evidence: Evidence, verdict: Verdict) -> None:
    rig, checked = evidence.rig, verdict.checked
    count, measures = f"{len(evidence.steps)} steps", evidence.steps[0][1].measures
    if evidence.stepper.outputs:
        checked["forward"] += f"; training, {count}"
    checked["loss"] = count
    if rig.old.training is None:
        owed = bool(rig.old.runner.model.trains or rig.old.trainings)
        reason = "found no train op that minimises this loss" if owed else "TF1 has no train op"
        verdict.skip(TRAINING_STAGES[1:], reason, owed=owed)
        return
    runs = dict.fromkeys(name for name, _ in evidence.steps)
    checked["gradients"] = f"{len(measures['gradients'])} tensors, {count}"
    checked["update"] = f"{count}: {', '.join(runs)}"
    untrained = len(measures["state"])
    checked["state"] = f"{untrained} untrained weights, {count}" if untrained else "there is none"
    if rig.old.shadows and not rig.port.model.optimizer.use_ema:
        checked["state"] += "; not TF1's weight averages, which the port does not keep"


def _runs(optimizers: Optimizers) -> Iterator[Run]:
    """Each run puts the port's optimizer in its state as it begins."""
    rig = optimizers.rig
    changed = rig.revealing_state
    # From zero, a moving variance shows exactly what one batch adds to it.
    zeroed = {
        part: np.zeros_like(changed[part])
        for weight in rig.old.weights
        for part in weight.parts
        if weight.role in ("mean", "variance") and part in optimizers.stepper.statistics
    }
    # Tiny gradients reveal an epsilon, and huge ones clipping.
    steps = [("normal", 1e-4), ("outliers", 1e-2), ("uniform", 1.0), ("normal", 1e6)]
    if rig.old.large:
        steps = [("normal", 1e-4), ("uniform", 1.0), ("outliers", 1e6)]
    batches = [(rig.batch(i, style), scale) for i, (style, scale) in enumerate(steps)]
    yield Run(FRESH, optimizers.start_fresh(changed | zeroed), batches)

    count = rig.options.steps or (1 if rig.old.large else 3)
    batches = [(rig.batch(len(steps) + i, "uniform"), 1.0) for i in range(count)]
    yield Run(SAVED, optimizers.resume(rig.old.state), batches)

    schedule, batches = optimizers.schedule, [(rig.batch(i), 1.0) for i in range(2)]
    if (change := schedule.steepest_change) is not None:
        yield Run(LATER, optimizers.start_fresh(changed, change), batches)
    for step in schedule.steps_to_take():
        yield Run(LATER, optimizers.start_fresh(changed, step), batches[:1])


def _steps(optimizers: Optimizers, tally: Tally) -> Iterator[tuple[str, Step]]:
    rig, stepper = optimizers.rig, optimizers.stepper
    paired = [part for link in rig.setup.links for part in link.parts]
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
                    tally.verdict.mismatches.append(port_fails("loss", batch, error))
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
