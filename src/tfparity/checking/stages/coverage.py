"""Enter the steps of training in the verdict: what differed, what was covered, and what was not."""

from tfparity.checking.ledger.tally import Tally
from tfparity.checking.report import Finding
from tfparity.checking.setup.readings import Reading
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.runs import SAVED, Runs
from tfparity.checking.stages.schedule import HORIZON
from tfparity.checking.stages.stepping import AS_IT_IS
from tfparity.checking.stages.unreached import unreached
from tfparity.checking.verdict import STAGES, Gap, Verdict
from tfparity.measure import COARSEST, SLACK

TRAINING_STAGES = STAGES[2:]
WORTH_SAYING = 1e-3  # a fault of this share of a gradient, if it could pass


def enter_steps(evidence: Evidence, runs: Runs, masks: list[Finding], verdict: Verdict) -> None:
    reading, tally = evidence.stepper.reading, Tally(verdict)
    verdict.guesses += [*reading.guesses, *evidence.optimizers.guesses, *reading.beside.notes]
    uncarried = _uncarried(evidence)
    if uncarried:
        evidence.steps = [taken for taken in evidence.steps if taken.run != SAVED]
    for _, _, step in evidence.steps:
        for stage, measures in step.measures.items():
            steered = stage in ("update", "state") and step.steering != AS_IT_IS
            tally.add(
                stage, measures, scaled=steered and (stage == "update" or not step.tf1.losses)
            )
    _note_coverage(evidence, verdict)
    if any(map(evidence.first_failure, STAGES)):
        verdict.mismatches.append(evidence)
    if evidence.rig.old.training:
        verdict.mismatches += _needless_averages(reading)
    if not verdict.mismatches:
        verdict.mismatches += masks
    if not verdict.mismatches:
        tally.withhold_if_blurred()
        verdict.gaps += [*reading.beside.gaps, *uncarried, *unreached(evidence, runs)]


def _needless_averages(reading: Reading) -> list[Finding]:
    """No step shows this: `fit` ends by putting Keras's averages in the weights' place."""
    if any(each.use_ema for each in reading.optimizers) and not reading.rig.old.shadows:
        cause = (
            "the port's optimizer overwrites the weights with their moving average; TF1 does not"
        )
        return [Finding("state", None, cause, "remove `use_ema`", "weight-averaging")]
    return []


def _uncarried(evidence: Evidence) -> list[Gap]:
    """A port that differs only from the saved state may keep its own in an unknown form."""
    optimizers, state = evidence.optimizers, evidence.rig.old.state
    if {taken.run for taken in evidence.steps if taken.step.failing_stages} != {SAVED}:
        return []
    first = next(taken.step for taken in evidence.steps if taken.step.failing_stages)
    lost = [
        name
        for name in sorted(optimizers.initial.keys() - optimizers.carried)
        if (state[name] != optimizers.initial[name]).any()
    ]
    if not lost or first.failing_stages != {"update"}:
        return []
    what = f"no variable of the port follows {lost[0]}, so its saved value cannot be carried over"
    return [Gap("update", lost[0], what, "keep that state as TF1 does")]


def _note_coverage(evidence: Evidence, verdict: Verdict) -> None:
    rig, checked, stepper = evidence.rig, verdict.checked, evidence.stepper
    whole = [taken.step for taken in evidence.steps if "loss" in taken.step.measures]
    count, measures = f"{len(whole)} steps", whole[0].measures
    if stepper.outputs:
        checked["forward"] += f"; training, {count}"
    checked["loss"] = count
    if rig.old.training is None:
        owed = bool(rig.old.runner.model.trains or rig.old.trainings)
        reason = "found no train op that minimises this loss" if owed else "TF1 has no train op"
        verdict.skip(TRAINING_STAGES[1:], reason, owed=owed)
        return
    runs = ", ".join(dict.fromkeys(taken.run for taken in evidence.steps))
    checked["gradients"] = f"{len(measures['gradients'])} tensors, {count}{_bound(evidence)}"
    checked["update"] = f"{len(evidence.steps)} steps: {runs} (up to step {HORIZON // 10:,})"
    untrained = len(measures["state"])
    checked["state"] = f"{untrained} untrained weights, {count}" if untrained else "there is none"
    if rig.old.shadows and not any(each.use_ema for each in stepper.reading.optimizers):
        checked["state"] += "; not TF1's weight averages, which the port does not keep"
    if not stepper.reading.shares_gradients:
        reason = "the sides do not take the same gradients of a loss, so whole steps are compared"
        verdict.skip(
            ["gradients"] if measures["loss"] else ["loss", "gradients"], reason, owed=False
        )


def _bound(evidence: Evidence) -> str:
    """The largest fault that could pass in one gradient, since each is held to its own noise."""
    shares: dict[int, float] = {}
    for _, _, step in evidence.steps:
        for index, measure in step.measures.get("gradients", {}).items():
            if measure.size and not measure.vanishes:
                coarsest = measure.slack * COARSEST["gradients"] / SLACK["gradients"]
                share = min(measure.limit, coarsest) / measure.size
                shares[index] = min(shares.get(index, share), share)
    worst = max((share for share in shares.values() if share < 1), default=0.0)
    faint = sum(share >= 1 for share in shares.values())
    words = f"; a fault of under {worst:.1%} of one could pass" if worst > WORTH_SAYING else ""
    return words + (f"; {faint} too small beside the others to show a fault" if faint else "")
