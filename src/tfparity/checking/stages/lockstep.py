"""The training stages: loss, gradients, update and moving statistics, each judged apart."""

import itertools
from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass
from functools import partial

import numpy as np

from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.checking.samples.batches import Batch
from tfparity.checking.setup.readings import Reading, readings
from tfparity.checking.setup.train_ops import by_hand
from tfparity.checking.setup.training import trace_step
from tfparity.checking.stages.coverage import TRAINING_STAGES, enter_steps
from tfparity.checking.stages.evidence import Evidence, Taken
from tfparity.checking.stages.judging import measured_step
from tfparity.checking.stages.optimizers import Optimizers
from tfparity.checking.stages.runs import FRESH, Runs
from tfparity.checking.stages.schedule import Schedule
from tfparity.checking.stages.stepping import AS_IT_IS, Step, Stepper, Values
from tfparity.checking.stages.taking import take_steps
from tfparity.checking.trials.masks import share_masks
from tfparity.checking.verdict import STAGES, Compared, Verdict
from tfparity.errors import InputError
from tfparity.graph.flow import Array
from tfparity.graph.runner import State, TooSlowError
from tfparity.ports.step_trace import StepTrace

MOST_READINGS = 16


@dataclass
class Lockstep:
    """Both sides, bound for training."""

    optimizers: Optimizers
    schedule: Schedule

    @property
    def rig(self) -> Rig:
        return self.optimizers.rig

    @property
    def trace(self) -> StepTrace:
        return self.optimizers.stepper.trace

    @property
    def losses(self) -> list[str]:
        return self.optimizers.stepper.losses

    @property
    def carried(self) -> set[str]:
        """TF1's slots and counters that `carry` gives the port."""
        return self.optimizers.carried

    def compare(self, batch: Batch, state: State, step: int | None = None) -> Compared | None:
        """The losses, the gradients and the untrained weights. None where TF1 gives NaN."""
        optimizers, stepper = self.optimizers, self.optimizers.stepper
        state = optimizers.start_fresh(state, step or 0)
        taken = measured_step(stepper, batch, state, AS_IT_IS, update=False)
        optimizers.fresh.restore()
        if taken is None:
            return None
        taken.drop_agreeing_arrays()
        if taken.failing_stages:
            evidence = Evidence(optimizers, self.schedule, [Taken(FRESH, step or 0, taken)])
            return Compared(passes=False, sharp=False, mismatch=evidence)
        measures = taken.measures.items()
        sharp = all(each.is_sharp(stage) for stage, found in measures for each in found.values())
        return Compared(passes=True, sharp=sharp, mismatch=None)

    def run_port(self, batch: Batch, state: State) -> Values:
        stepper = self.optimizers.stepper
        self.optimizers.fresh.restore()
        try:
            return stepper.run_port(batch, state)
        finally:
            self.optimizers.fresh.restore()

    def resized(self, rig: Rig) -> Lockstep:
        """The same for a rig that was made from `self.rig`, and has batches of other sizes."""
        optimizers = self.optimizers.with_stepper(_traced_again(self.optimizers, rig))
        return Lockstep(optimizers, Schedule(optimizers))

    def carry(self) -> str | None:
        """Give the port's optimizers TF1's saved state, and say what that was."""
        self.optimizers.resume()
        counts = dict.fromkeys(map(self.optimizers.steps_taken, self.optimizers.trainings))
        words = " and ".join(f"{count} ({basis})" for count, basis in counts)
        return f"slots and step count {words}" if counts else None


def _traced_again(optimizers: Optimizers, rig: Rig) -> Stepper:
    optimizers.fresh.restore()
    reading = optimizers.stepper.reading
    trace = trace_step(rig, reading.packing)
    trace.noise.per_feature = reading.trace.noise.per_feature
    return Stepper(replace(reading, rig=rig, trace=trace))


def updates_taken_again(evidence: Evidence) -> Iterator[Step]:
    """The same steps, after a change to the port. Only their updates are measured."""
    optimizers = Optimizers(_traced_again(evidence.optimizers, evidence.rig))
    runs = Runs(optimizers, Schedule(optimizers))
    return (taken.step for taken in take_steps(runs, only_updates=True))


class _Attempt:
    """The steps of one reading, taken only as far as they are asked for."""

    def __init__(self, stepper: Stepper) -> None:
        self.optimizers = Optimizers(stepper)
        self.masks = _share_masks(stepper)
        self.runs = Runs(self.optimizers, Schedule(self.optimizers))
        self.evidence = Evidence(self.optimizers, self.runs.schedule, [])
        self._coming = take_steps(self.runs)

    def agrees(self) -> bool:
        """Go on up to the first step that differs."""
        for taken in self._coming:
            self.evidence.steps.append(taken)
            if taken.step.failing_stages:
                return False
        return True

    def finish(self) -> None:
        self.evidence.steps += self._coming

    @property
    def progress(self) -> tuple[int, ...]:
        """How near a reading that differs came to agreeing."""
        last = self.evidence.steps[-1].step
        first = min(map(STAGES.index, last.failing_stages))
        stepper = self.evidence.stepper
        taped = {index for tape in stepper.trace.tapes for index in tape.weights}
        trained = {k.index for k in stepper.rig.setup.links if k.parts[0] in stepper.trained}
        return (
            -len(taped ^ trained),
            len(self.evidence.steps),
            first,
            -sum(len(last.failing(s)) for s in STAGES),
        )


def check_training(rig: Rig, verdict: Verdict, *, forward_agrees: bool) -> Lockstep | None:
    old = rig.old
    if not rig.port.code.compiled:
        verdict.skip(TRAINING_STAGES, "the port is not compiled with an optimizer", owed=False)
        return None
    if not (old.loss or old.trainings or old.runner.model.trains or by_hand(rig)):
        verdict.skip(TRAINING_STAGES, "the TF1 model has no train op", owed=False)
        return None
    if not forward_agrees:
        reason = "the models differ before it" if verdict.mismatches else "as for forward"
        verdict.skip(TRAINING_STAGES, reason, owed=True)
        return None

    try:
        attempt = _best(itertools.islice(readings(rig), MOST_READINGS))
    except InputError as error:
        verdict.skip(TRAINING_STAGES, str(error), owed=True)
        return None
    enter_steps(attempt.evidence, attempt.runs, attempt.masks, verdict)
    return Lockstep(attempt.optimizers, attempt.runs.schedule)


def _best(candidates: Iterator[Reading]) -> _Attempt:
    """The first reading with which the port agrees or, if there is none, the nearest."""
    failed, errors = list[_Attempt](), []
    for reading in candidates:
        alone = reading.is_the_only_one
        stepper = Stepper(reading)
        start = stepper.save()
        try:
            attempt = _Attempt(stepper)
            if alone:
                attempt.finish()
            if alone or attempt.agrees():
                return attempt
            failed.append(attempt)
        except TooSlowError:
            raise
        except InputError as error:
            errors.append(error)
        start.restore()
    if not failed:
        raise errors[0]
    attempt = _Attempt(max(failed, key=lambda each: each.progress).optimizers.stepper)
    attempt.finish()
    return attempt


def _share_masks(stepper: Stepper) -> list[Finding]:
    rig = stepper.rig
    batch, state, saved = rig.batch(0), rig.revealing_state, stepper.save(update=False)

    def old_loss() -> Array:
        values = rig.run_old([stepper.loss], batch, state, training=True)
        return np.asarray(values[stepper.loss].sum())

    port_loss = partial(stepper.port_loss, batch, state)
    return share_masks(rig, stepper.trace, old_loss, port_loss, saved.restore)
