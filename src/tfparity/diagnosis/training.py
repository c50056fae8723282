"""Turn the failing steps of training into findings, the root cause first."""

from tfparity.checking.ledger.specials import with_special
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.checking.verdict import Coverage, Stage
from tfparity.diagnosis import rules
from tfparity.diagnosis.divergence import Divergence, locate


def explain_training(evidence: Evidence, report: Coverage) -> list[Finding]:
    # Each of these stages feeds the next, so only the first to differ is a finding.
    first = None
    if step := evidence.first_failure("forward") or evidence.first_failure("loss"):
        first = with_special(_explain_values(evidence, step), step.batch)
    elif step := evidence.first_failure("gradients"):
        first = rules.explain("gradients", evidence, step)
    findings = [first] if first else []

    if evidence.rig.old.training is None:
        return findings
    if step and step.rows:
        report.skip(["update"], "the gradients differ, and sparse ones cannot be shared", owed=True)
    elif update := _explain_update(evidence):
        # It was judged on the same gradients, so a known fault in it is one of its own.
        findings += [] if first and update.cause.startswith(rules.UNKNOWN) else [update]
    statistics_follow = first is not None and first.stage == "forward"
    if (step := evidence.first_failure("state")) and not statistics_follow:
        findings.append(rules.explain("state", evidence, step))
    return findings


def _explain_values(evidence: Evidence, step: Step) -> Finding:
    stage: Stage = "forward" if step.failing("forward") else "loss"
    measure = step.measures[stage][step.failing(stage)[0]]
    trace = evidence.stepper.trace
    divergence = locate(evidence.rig, trace, step.batch, step.state, training=True)
    if stage == "forward" or (not evidence.stepper.outputs and _is_in_network(divergence)):
        finding, _ = rules.explain_forward(divergence)
        finding.cause = f"in training, {finding.cause}"
    else:
        finding = rules.explain("loss", evidence, step)
    finding.error = measure.relative(measure.error)
    return finding


def _is_in_network(divergence: Divergence) -> bool:
    """Whether the sides part in a layer, and not in the loss that follows the layers."""
    trace = divergence.trace
    if divergence.matching.complete:
        return False
    network = trace.flow.upstream(trace.outputs)
    return any(
        node.name in network and trace.maker(node) and node.op not in ("Softmax", "Sigmoid")
        for node in divergence.port.ops
    )


def _explain_update(evidence: Evidence) -> Finding | None:
    step = evidence.first_failure("update")
    if step is None and evidence.optimizers.schedule.mismatch is not None:
        step = evidence.steps[0][1]
    return rules.explain("update", evidence, step) if step else None
