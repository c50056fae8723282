"""Turn the failing steps of training into findings, the root cause first."""

from collections.abc import Callable

from tfparity.checking.ledger.specials import with_special
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.checking.verdict import Coverage, Stage
from tfparity.diagnosis import rules
from tfparity.diagnosis.divergence import Divergence
from tfparity.diagnosis.forward import as_finding
from tfparity.diagnosis.rules import gradients, loss, penalty, reduction, state, update
from tfparity.diagnosis.unknown_update import unknown_update

RULES: dict[Stage, list[Callable[[Evidence, Step], Finding | None]]] = {
    "loss": [
        penalty.in_loss,
        loss.setting_of_one,
        loss.swapped,
        loss.output_weights,
        loss.broadcast,
        loss.setting,
        loss.logits_for_probabilities,
        reduction.ratio,
        loss.guarded_logarithm,
        loss.other_loss,
    ],
    "gradients": [
        gradients.frozen,
        gradients.stopped,
        penalty.in_gradient,
        gradients.scaled,
        loss.guarded_logarithm,
    ],
    "update": [update.guarded, update.confirmed],
    "state": [state.averages, state.not_updated, state.momentum, state.variance],
}
PLACES = {
    "loss": loss.unknown,
    "gradients": gradients.unknown,
    "update": unknown_update,
    "state": state.unknown,
}


def explain_training(evidence: Evidence, report: Coverage) -> list[Finding]:
    # Each of these stages feeds the next, so only the first to differ is a finding.
    first = None
    if step := evidence.first_failure("forward") or evidence.first_failure("loss"):
        first = with_special(_explain_values(evidence, step), step.batch)
    elif step := evidence.first_failure("gradients"):
        first = with_special(_explain("gradients", evidence, step), step.batch)
    findings = [first] if first else []

    if evidence.rig.old.training is None:
        return findings
    if step and (step.rows or not evidence.stepper.reading.shares_gradients):
        report.skip(["update"], "the gradients differ, and these cannot be shared", owed=True)
    elif step := evidence.first_failure("update"):
        # It was judged on the same gradients, so a known fault in it is one of its own.
        found = _cause("update", evidence, step) if first else _explain("update", evidence, step)
        findings += filter(None, [found])
    statistics_follow = first is not None and first.stage == "forward"
    if (step := evidence.first_failure("state")) and not statistics_follow:
        findings.append(_explain("state", evidence, step))
    return findings


def _cause(stage: Stage, evidence: Evidence, step: Step) -> Finding | None:
    finding = rules.first_answer(RULES[stage], evidence, step)
    return finding and _with_error(finding, stage, step)


def _explain(stage: Stage, evidence: Evidence, step: Step) -> Finding:
    return _cause(stage, evidence, step) or _with_error(PLACES[stage](evidence, step), stage, step)


def _with_error(finding: Finding, stage: Stage, step: Step) -> Finding:
    measures = [step.measures[stage][key] for key in step.failing(stage)]
    finding.error = max(measure.relative(measure.error) for measure in measures)
    return finding


def _explain_values(evidence: Evidence, step: Step) -> Finding:
    stage: Stage = "forward" if step.failing("forward") else "loss"
    stepper = evidence.stepper
    if stage == "forward" or (not stepper.outputs and not step.tf1.focus):
        evidence.optimizers.fresh.restore()
        divergence = Divergence(evidence.rig, stepper.trace, step.batch, step.state, training=True)
        if stage == "forward" or divergence.is_in_network:
            finding = as_finding(divergence, divergence.parting(by_loss=stage == "loss"))
            finding.cause = f"in training, {finding.cause}"
            return _with_error(finding, stage, step)
    return _explain("loss", evidence, step)
