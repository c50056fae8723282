"""The training stages: loss, gradients, update and moving statistics, each judged apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfparity.checking import rules
from tfparity.checking.forward import Failure, locate, record
from tfparity.checking.masks import share_masks
from tfparity.checking.measure import ATTEMPTS, NUDGE, jitter, revealing
from tfparity.checking.optimizers import Optimizers
from tfparity.checking.report import STAGES, Stage
from tfparity.checking.rules.evidence import Evidence
from tfparity.checking.rules.state import needless_averages
from tfparity.checking.rules.update import crash_on_repeats
from tfparity.checking.sides import Sides, keep
from tfparity.checking.stepping import Step, Stepper
from tfparity.checking.training_setup import prepare_training
from tfparity.errors import InputError
from tfparity.tf1.program import State

TRAINING_STAGES = STAGES[2:]
NOISY: tuple[Stage, ...] = ("forward", "loss", "gradients", "state")
# Tiny gradients reveal an epsilon, and huge ones clipping.
SCALES = (1e-4, 1.0, 1e3)


@dataclass
class Run:
    """Steps in a row. Each side keeps its own slots, which see the same gradients."""

    name: str
    state: State
    scales: tuple[float, ...]
    styles: tuple[str, ...]
    moves_on: bool = False  # whether a step starts from the weights that TF1's last one left


def check_training(sides: Sides, *, forward_agrees: bool) -> Optimizers | None:
    report = sides.report

    def skip(stages: tuple[Stage, ...], reason: str, *, owed: bool) -> None:
        report.not_checked |= dict.fromkeys(stages, reason)
        report.incomplete |= owed

    if not sides.port.compiled:
        skip(TRAINING_STAGES, "the port is not compiled with an optimizer", owed=False)
        return None
    if sides.loss is None and not sides.trainings and not sides.program.model.trains:
        skip(TRAINING_STAGES, "the TF1 model has no train op", owed=False)
        return None
    if not forward_agrees:
        skip(TRAINING_STAGES, "the models differ before it", owed=True)
        return None
    trace = None
    try:
        stepper = Stepper(sides, trace := prepare_training(sides))
        keep(sides.undo, stepper.variables)
        optimizers = Optimizers(sides, stepper)
        masks = share_masks(sides, stepper)
        steps = list(_steps(sides, stepper, optimizers))
    except InputError as error:
        skip(TRAINING_STAGES, str(error), owed=True)
        if trace and (finding := crash_on_repeats(sides, trace, error)):
            report.findings.append(finding)
        return None
    if not steps:
        skip(TRAINING_STAGES, "TF1 gives NaN on every batch: pass real ones with --data", owed=True)
        return None

    count = f"{len(steps)} steps"
    report.checked["forward"] += f"; training, {count}" if stepper.outputs else ""
    report.checked["loss"] = count
    if sides.training is None:
        skip(TRAINING_STAGES[1:], "the TF1 model has no train op", owed=sides.program.model.trains)
    else:
        report.checked["gradients"] = f"{len(steps[0][1].measures['gradients'])} tensors, {count}"
        report.checked["update"] = f"{count}, from {', '.join(dict.fromkeys(n for n, _ in steps))}"
        report.checked["state"] = f"{len(steps[0][1].measures['state'])} untrained weights, {count}"
        if sides.shadows and not sides.port.model.optimizer.use_ema:
            report.checked["state"] += "; not TF1's weight averages, which the port does not keep"
    evidence = Evidence(sides, stepper, optimizers, steps)
    _explain(sides, evidence)
    report.findings += needless_averages(evidence) if sides.training else []
    report.findings += masks if not report.findings else []
    return optimizers


def _runs(sides: Sides, optimizers: Optimizers) -> Iterator[Run]:
    changed = revealing(sides.state, sides.links)
    for weight in (w for link in sides.links for w in link.originals):
        # From zero, a moving variance shows exactly what one batch adds to it.
        if weight.role in ("mean", "variance") and weight.parts[0] in optimizers.stepper.statistics:
            changed |= {part: np.zeros_like(changed[part]) for part in weight.parts}
    yield Run(
        "a fresh optimizer",
        optimizers.start_fresh(changed),
        SCALES,
        ("normal", "uniform", "normal"),
    )
    count = sides.options.steps or (1 if sides.large else 3)
    yield Run("the saved state", optimizers.resume(sides.state), (1.0,) * count, ("uniform",), True)
    if (step := optimizers.steepest_change) is not None:
        state = optimizers.start_fresh(revealing(sides.state, sides.links), step)
        yield Run("a change of rate", state, (1.0, 1.0), ("normal",))


def _steps(sides: Sides, stepper: Stepper, optimizers: Optimizers) -> Iterator[tuple[str, Step]]:
    confirmed: set[Stage] = set()
    number, parts = 0, {part for link in sides.links for part in link.parts}
    for run in _runs(sides, optimizers):
        state = run.state
        for i, scale in enumerate(run.scales):
            batch = sides.batch(i if run.moves_on else number, run.styles[i % len(run.styles)])
            number += 1
            step = stepper.step(batch, state, scale)
            if step is None:
                continue
            _retry(
                stepper,
                step,
                [s for s in NOISY if s not in confirmed and not confirmed - {"state", "update"}],
            )
            optimizers.compare_averages(step)
            for stage, measures in step.measures.items():
                record(sides, stage, len(_numbers(sides, stage)) + 1, measures)
            failing = {stage for stage in step.measures if step.failing(stage)}
            kept = run.moves_on
            state = {
                k: v if kept or k not in parts else state[k] for k, v in step.after.items()
            } or state
            if not failing - confirmed:
                step.forget_arrays()
            confirmed |= failing
            yield run.name, step


def _numbers(sides: Sides, stage: Stage) -> list[Any]:
    return [result for result in sides.report.steps if result.stage == stage]


def _retry(stepper: Stepper, step: Step, stages: list[Stage]) -> None:
    """Acquit each tensor that agrees at a state nearby: it had met a kink, and no fault."""
    saved = stepper.save()
    for attempt in range(1, ATTEMPTS):
        if not any(map(step.failing, stages)):
            break
        moved = jitter(step.state, stepper.sides.links, NUDGE, attempt)
        again = stepper.step(step.batch, moved, step.scale)
        for stage in stages if again else ():
            for key in step.failing(stage):
                other = again and again.measures[stage].get(key)
                if other and other.passes:
                    step.measures[stage][key] = other
        stepper.restore(saved)


def _explain(sides: Sides, evidence: Evidence) -> None:
    report, trace = sides.report, evidence.stepper.trace
    step = evidence.first_failure("forward") or evidence.first_failure("loss")
    if step:
        stage: Stage = "forward" if step.failing("forward") else "loss"
        measure = step.measures[stage][step.failing(stage)[0]]
        divergence = locate(sides, trace, Failure(step.batch, step.state, measure), training=True)
        inside = not set(trace.outputs) <= divergence.matching.twins.keys() and any(
            node.name in trace.flow.upstream(trace.outputs)
            and trace.maker(node)
            and node.op not in ("Softmax", "Sigmoid")
            for node in divergence.port.ops
        )
        if stage == "forward" or (inside and not evidence.stepper.outputs):
            finding = rules.explain_forward(divergence)[0]
            finding.cause = f"in training, {finding.cause}"
        else:
            finding = rules.explain("loss", evidence, step)
        finding.error = measure.relative(measure.error)
        report.findings.append(finding)
    elif step := evidence.first_failure("gradients"):
        report.findings.append(rules.explain("gradients", evidence, step))
    # The update rule was judged on the same gradients, so a fault in it is one of its own.
    earlier = step is not None
    if step and step.rows:  # sparse ones cannot be shared once they differ
        report.not_checked["update"] = "the gradients differ, and some are sparse"
    elif step := evidence.first_failure("update") or (
        None if evidence.optimizers.rate_mismatch is None else evidence.steps[0][1]
    ):
        found = [rules.explain("update", evidence, step)]
        report.findings += [f for f in found if not (earlier and f.cause.startswith(rules.UNKNOWN))]
    if (step := evidence.first_failure("state")) and not any(
        f.stage == "forward" and f.cause.startswith("in training") for f in report.findings
    ):
        report.findings.append(rules.explain("state", evidence, step))
