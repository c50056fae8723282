"""Rules for gradients that differ although the loss agrees."""

from tfparity.checking.findings import at_weight
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.rules.evidence import UNKNOWN, factor_between
from tfparity.graph.flow import VARIABLES, Flow


def frozen(evidence: Evidence, step: Step) -> Finding | None:
    rig = evidence.rig
    for index in evidence.failing(step, "gradients"):
        name = rig.setup.pairing.links[index].originals[0].name
        if index not in step.tf1.gradients:
            cause = f"TF1 does not train {name} (it is frozen), but LAYER is trainable"
            return at_weight(rig, "gradients", index, cause, "pass `trainable=False`")
        if not rig.port.weights[index].trainable:
            cause = f"TF1 trains {name}, but LAYER is frozen (trainable=False)"
            return at_weight(rig, "gradients", index, cause, "make it trainable")
    return None


def _stops(flow: Flow, losses: list[str]) -> list[str]:
    """Where a gradient is stopped, leaving out those that `moments` and the losses put in."""
    reads = [n.name for n in flow.nodes.values() if n.op in VARIABLES | {"ReadVariableOp"}]
    return [
        node.name
        for node in flow.in_order(flow.upstream(losses) & flow.downstream(reads))
        if node.op == "StopGradient"
        and not any(reader.op == "SquaredDifference" for reader in flow.children(node))
    ]


def stopped(evidence: Evidence, step: Step) -> Finding | None:
    """A stop that one side has more, and that lies after every weight whose gradient differs."""
    rig, trace, flow = evidence.rig, evidence.stepper.trace, evidence.rig.old.runner.flow
    failing, links = evidence.failing(step, "gradients"), rig.setup.pairing.links
    ours, theirs = _stops(flow, evidence.stepper.losses), _stops(trace.flow, trace.losses)
    old_weights = {links[index].parts[0] for index in failing}
    port_weights = {trace.weight_nodes.get(index) for index in failing}
    for stop in ours if len(ours) > len(theirs) else ():
        if old_weights <= flow.upstream([stop]):
            cause = f"TF1 stops the gradient at {stop}, after LAYER; the port lets it through"
            fix = "apply `keras.ops.stop_gradient` there"
            return at_weight(rig, "gradients", failing[-1], cause, fix)
    cut = len(theirs) > len(ours) and any(port_weights <= trace.flow.upstream([s]) for s in theirs)
    missing = [index for index in failing if index not in step.port.gradients]
    if cut or missing:
        how = "a stop_gradient after it cuts" if cut else "`train_step` leaves out"
        cause = f"TF1 trains LAYER, but {how} its gradient in the port"
        index = (missing or failing)[-1]
        return at_weight(rig, "gradients", index, cause, "let the gradient reach it")
    return None


def scaled(evidence: Evidence, step: Step) -> Finding | None:
    index = evidence.failing(step, "gradients")[-1]
    factor = factor_between(step.tf1.gradients[index], step.port.gradients[index])
    if factor is None or abs(factor - 1) < 0.02:
        return None
    cause = f"TF1's gradient for LAYER is {factor:.4g} times the port's"
    return at_weight(evidence.rig, "gradients", index, cause, "scale the gradient as TF1 does")


def unknown(evidence: Evidence, step: Step) -> Finding:
    index = evidence.failing(step, "gradients")[-1]
    cause = f"{UNKNOWN}: the loss agrees, but going back from it the gradients part at LAYER"
    fix = "look for a custom or stopped gradient between it and the next layer"
    return at_weight(evidence.rig, "gradients", index, cause, fix)
