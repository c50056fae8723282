"""Account for every saved variable: it is linked, carried, or named as left out."""

from collections.abc import Container

from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.errors import InputError
from tfparity.graph import modes
from tfparity.graph.flow import node_name
from tfparity.graph.inference_form import statistics
from tfparity.graph.variables import is_model_variable
from tfparity.graph.weights import FUSED_NORMS, PRODUCTS
from tfparity.weights.layouts import Link
from tfparity.weights.spare import spare_links

# Reasons that hold for a checkpoint without a graph too.
REPLACED_BY_AVERAGE = "--ema takes its moving average instead"
AVERAGE_NOT_TAKEN = "a moving average of a weight, which --ema takes"
NO_PLACE = "state of training that the port has no place for"


def unread_links(rig: Rig) -> list[Link]:
    """For the weights of the port that are carried, though nothing compared reads them."""
    runner = rig.old.runner
    if len(rig.setup.links) == len(rig.port.weights):
        return []
    called = {}
    for statistic in statistics(runner, rig.setup.outputs):
        node = runner.flow[statistic.tensor]
        if node.op in FUSED_NORMS:
            spread = statistic.tensor.endswith(":2")
        else:
            near = runner.flow.nearby(node, runner.flow.parents, 6)
            spread = any(other.op in ("Square", "SquaredDifference") for other in near)
        called[statistic.variable] = "moving_variance" if spread else "moving_mean"
    return spare_links(rig.setup.pairing, rig.port.weights, runner.model.values, called)


def left_out(rig: Rig, of_optimizers: Container[str]) -> dict[str, str]:
    """The reason for each saved variable that `convert` would not write."""
    old, saved = rig.old, len(rig.port.model.weights)
    links = {part: link for link in (*rig.setup.links, *rig.setup.spare) for part in link.parts}
    averaged = {shadow: name for name, shadow in old.shadows.items()}
    switches = set(map(node_name, modes.switches(old.runner, rig.setup.outputs)))
    training = {
        name
        for each in old.trainings
        for name in (*each.counters, *(s for v in each.variables.values() for s in v.slots))
    }
    reasons = {}
    for name, value in old.runner.model.values.items():
        if name in links and links[name].index >= saved:
            reasons[name] = "a stateful RNN's state, which Keras does not save"
        elif name in links and name in old.shadows and rig.options.ema:
            reasons[name] = REPLACED_BY_AVERAGE
        elif name in links or name in of_optimizers:
            continue
        elif name in averaged and averaged[name] in links:
            if not rig.options.ema:
                reasons[name] = AVERAGE_NOT_TAKEN
        elif name in switches:
            reasons[name] = "it holds the mode, which Keras passes as `training`"
        elif name in training or not is_model_variable(name, value):
            reasons[name] = NO_PLACE
        else:
            reasons[name] = "neither the outputs nor the loss that were checked read it"
    return reasons


def averages_not_kept(rig: Rig) -> list[Finding]:
    """A port that trains must keep the averages that the old model predicts with."""
    old, flow = rig.old, rig.old.runner.flow
    if not rig.port.code.compiled or not old.trainings:
        return []
    after = flow.downstream(name for name in old.shadows.values() if name in flow)
    if rig.options.output is None:
        readers = [node.output for node in flow.in_order(after) if node.op in PRODUCTS]
    else:
        readers = [tensor for tensor in rig.setup.outputs if node_name(tensor) in after]
    if readers and rig.options.output is not None and rig.port.model.optimizer.use_ema:
        raise InputError(
            f"{readers[-1]} reads averages of the weights, which are not trained. To check "
            "training, name the output of the trained copy with --output"
        )
    if not readers or rig.port.model.optimizer.use_ema:
        return []
    cause = f"TF1 computes {readers[-1]} from moving averages of the weights; the port keeps none"
    fix = "pass `use_ema=True` to the optimizer; for inference alone, convert uncompiled with --ema"
    return [Finding("state", None, cause, fix, tf1_op=readers[-1])]
