"""Find how a TF1 graph trains: its loss, gradients, optimizer, slots and step count."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfparity.graph.flow import ADDS, CALLS, VARIABLES, Array, Flow, Node, node_name
from tfparity.graph.runner import GraphRunner

SHADOW = re.compile(r"(.*)/ExponentialMovingAverage(_\d+)?")
GRADIENT = re.compile(r"(^|/)gradients(_\d+)?/.*_grad(_\d+)?/")
APPLY = re.compile(r"(?:Resource)?(?:Sparse)?Apply(\w+?)(?:V2)?")
# The kernels' argument names, as Keras spells them.
SETTINGS = {
    "lr": "learning_rate", "alpha": "learning_rate", "beta1": "beta_1", "beta2": "beta_2",
    "epsilon": "epsilon", "momentum": "momentum", "rho": "rho", "lr_power": "learning_rate_power",
    "l1": "l1_regularization_strength", "l2": "l2_regularization_strength",
    "l2_shrinkage": "l2_shrinkage_regularization_strength",
}  # fmt: skip


@dataclass
class Trained:
    """How one variable is trained."""

    gradient: str  # as differentiation gives it, before any clipping; empty if there is none
    indices: str | None  # the rows, if the gradient is sparse
    slots: list[str]
    optimizer: str
    settings: dict[str, str]  # tensors
    flags: dict[str, bool]
    write: Node


@dataclass
class Training:
    loss: str | None
    targets: list[str]  # what one step runs
    variables: dict[str, Trained]
    counters: list[str]  # other variables of the optimizer: the global step, Adam's powers
    statistics: list[str]  # the ops of a step that change untrained weights, as batch norm's do
    loose_updates: list[str]  # UPDATE_OPS that the step leaves out

    @property
    def main(self) -> Trained:
        return max(self.variables.values(), key=lambda trained: len(trained.settings))


def gradient_scopes(flow: Flow) -> dict[str, Node]:
    """The name scope of each call of `tf.gradients`, with the tensor of ones that starts it."""
    scopes = {}
    for node in flow.nodes.values():
        scope, _, last = node.name.rpartition("/")
        seeds = re.fullmatch(r"Fill|grad_ys_0", last) and node.op in ("Fill", "Const")
        if seeds and scope and not node.caller:
            near = flow.nearby(node, flow.children, 50)
            if any(re.match(rf"{re.escape(scope)}/.*_grad(_\d+)?/", n.name) for n in near):
                scopes[f"{scope}/"] = node
    return {scope: seed for scope, seed in scopes.items() if not re.search(r"_grad(_\d+)?/", scope)}


def gradient_ops(flow: Flow) -> set[str]:
    scopes = tuple(gradient_scopes(flow))
    named = {name for name in flow.nodes if name.startswith(scopes) or GRADIENT.search(name)}
    return named - _kept_for_gradients(flow) if named else named


def _kept_for_gradients(flow: Flow) -> set[str]:
    """The forward loops and branches of TensorFlow 2, with all that they need.

    Differentiating one adds ops to it that save its values, and those are named like gradients.
    """
    calls = [node.name for node in flow.nodes.values() if node.op in CALLS and not node.caller]
    seeds = [seed.name for seed in gradient_scopes(flow).values()] if calls else []
    backward = {node.name for node in flow.walk(seeds, flow.dependants)}
    return flow.needed(name for name in calls if name not in backward)


def shadows(values: Mapping[str, Array]) -> dict[str, str]:
    """For each variable that has a moving average, the variable that holds it."""
    found = {}
    for name in values:
        if match := SHADOW.fullmatch(name):
            # Inside a variable scope, the scope's name comes twice.
            parts = match[1].split("/")
            owners = ("/".join(parts[i:]) for i in range(len(parts)))
            if owner := next((owner for owner in owners if owner in values), None):
                found[owner] = name
    return found


def find_trainings(runner: GraphRunner) -> list[Training]:
    """One for each loss that the graph minimises, and for each alternative way of doing so."""
    flow, by_loss = runner.flow, defaultdict(list)
    for scope, seed in gradient_scopes(flow).items():
        by_loss[_differentiated(flow, scope, seed)].append(scope)
    # A gradient that a loss reads, as a gradient penalty does, is a part of that loss.
    in_losses = flow.upstream(loss for loss in by_loss if loss)
    found, every = [], gradient_ops(flow)
    for loss, scopes in by_loss.items():
        gradients = {name for name in every if name.startswith(tuple(scopes))}
        if gradients.isdisjoint(in_losses):
            alternatives = _train_ops(runner, gradients, flow.upstream([loss] if loss else []))
            found += [_training(runner, loss, gradients, targets) for targets in alternatives]
    return [training for training in found if training.variables]


def last_ops(runner: GraphRunner, writes: Iterable[str]) -> list[str]:
    """Whatever waits for these writes, and has nothing waiting for it."""
    flow, found = runner.flow, []
    # An assignment to a resource variable ends in a read of it, and one in a branch in a merge.
    waiting = ("NoOp", "Identity", "ReadVariableOp", "Merge", "RefMerge")
    writes = list(writes)
    for node in flow.walk(writes, flow.dependants):
        last = not (flow.dependants(node) or node.caller or flow.in_loop(node))
        if last and (node.op in waiting or runner.written_by(node)):
            found.append(node.name)
    covered = flow.needed(found)
    return found + [flow[name].outermost.name for name in writes if name not in covered]


def _train_ops(runner: GraphRunner, gradients: set[str], forward: set[str]) -> list[list[str]]:
    """The ops of each step, the one that trains most first. Two that each update the same weight
    are alternatives, as for a warm-up and the training after it."""
    flow = runner.flow
    after = {node.name for node in flow.walk(gradients, flow.dependants)}
    writes = [node.name for node in flow.in_order(after) if runner.written_by(node)]

    def updates(end: str) -> dict[str, str]:
        behind = flow.walk([end], lambda n: [p for p in flow.prerequisites(n) if p.name in after])
        nodes = reversed(flow.in_order(node.name for node in behind if runner.written_by(node)))
        return {name: n.name for n in nodes for name in runner.written_by(n) if name in forward}

    steps: list[tuple[list[str], dict[str, str]]] = []
    ends = {end: updates(end) for end in last_ops(runner, writes)}
    for end, own in sorted(ends.items(), key=lambda item: -len(item[1])):
        for targets, taken in steps:
            if all(taken.get(name, write) == write for name, write in own.items()):
                targets.append(end)
                taken.update(own)
                break
        else:
            steps.append(([end], own))
    return [targets for targets, _ in steps]


def _differentiated(flow: Flow, scope: str, seed: Node) -> str | None:
    """The loss. Gradient ops are named after the op they differentiate; a sum may have none."""
    terms = set()
    inside = flow.walk([seed.name], lambda n: [] if "_grad/" in n.name else flow.children(n))
    for node in inside:
        match = re.match(rf"{re.escape(scope)}(.*?)_grad(_\d+)?/", node.name)
        if match and match[1] in flow:
            terms.add(match[1])
    if not terms:
        return None
    weighted = flow.downstream(n.name for n in flow.nodes.values() if n.op in VARIABLES)
    sums = set(terms)  # also those of one term and a constant, as `0 + penalty` is
    for node in flow.in_order(flow.downstream(terms)):
        summed = [name for name in map(node_name, node.inputs) if name in weighted]
        if node.op in ADDS | {"Identity"} and sums.issuperset(summed) and not node.controls:
            sums.add(node.name)
            if len(summed) > 1 or (node.op == "Identity" and terms.issuperset(summed)):
                terms.add(node.name)
    last = flow.in_order(terms)[-1]
    return flow.origin(last.output, ["Identity"]).output


def _training(
    runner: GraphRunner, loss: str | None, gradients: set[str], targets: list[str]
) -> Training:
    flow = runner.flow
    forward = flow.upstream([loss]) if loss else set()
    variables = _trained_variables(runner, gradients, flow.needed(targets), forward)
    loss = _without_loss_scale(flow, loss, variables) if loss else None
    return describe_step(runner, loss, targets, variables, forward)


def describe_step(
    runner: GraphRunner,
    loss: str | None,
    targets: list[str],
    variables: dict[str, Trained],
    forward: set[str],
) -> Training:
    """Sort out what else a step touches, besides the `variables` that it trains."""
    flow, averages = runner.flow, set(shadows(runner.model.values).values())
    runs = flow.in_order(flow.needed(targets))
    slots = {slot for trained in variables.values() for slot in trained.slots}
    others = [
        n for n in runs if n.op in VARIABLES and n.name not in slots and n.name not in averages
    ]
    counters = [
        node.name
        for node in others
        if not node.declared_shape and (node.name not in forward or _counts(node))
    ]
    untrained = {node.name for node in others} - {*variables, *counters}
    updates = dict.fromkeys(map(node_name, runner.model.collections.get("update_ops", ())))
    statistics = [
        node.name
        for node in runs
        if not (node.caller or flow.in_loop(node))
        and (node.name in updates or untrained.intersection(runner.written_by(node)))
    ]
    running = {node.name for node in runs}
    loose = [name for name in updates if name in flow and name not in running]
    return Training(loss, targets, variables, counters, statistics, loose)


def _counts(variable: Node) -> bool:
    whole = tf.as_dtype(variable.attr["dtype"].type).is_integer
    return bool(whole or variable.name.endswith("global_step"))


def _trained_variables(
    runner: GraphRunner, gradients: set[str], step: set[str], forward: set[str]
) -> dict[str, Trained]:
    """The variables that the loss reads, and that are written after its gradients are taken."""
    flow = runner.flow
    writes = defaultdict(list)
    after = {node.name for node in flow.walk(gradients, flow.dependants)}
    for node in flow.in_order(after & step):
        for name in runner.written_by(node):
            writes[name].append(node)

    variables, from_gradients = {}, flow.downstream(gradients)
    read = slots_read(runner, writes, forward, gradients)
    for name in (name for name in writes if name in forward):
        # A decay may come before the optimizer's own kernel.
        write = next((node for node in writes[name] if "Apply" in node.op), writes[name][0])
        slots = list(dict.fromkeys([*runner.written_by(write)[1:], *read[name]]))
        updates = [node.name for each in (name, *slots) for node in writes[each][:2]]
        updates = [update for update in updates if update in from_gradients]
        if gradient := _gradient(runner, name, updates, gradients):
            optimizer, settings, flags = _optimizer(runner, write, slots)
            variables[name] = Trained(*gradient, slots, optimizer, settings, flags, write)
    return variables


def slots_read(
    runner: GraphRunner, writes: Mapping[str, list[Node]], forward: set[str], sources: set[str]
) -> dict[str, list[str]]:
    """For each weight, the variables of its shape that its update reads and that the step writes.

    `sources` are the gradients, from which a slot is made. Clipping by a global norm lets every
    update read every slot, so the nearest weight has it.
    """
    flow, made = runner.flow, runner.flow.downstream(sources)
    others = {
        name
        for name, nodes in writes.items()
        if name not in forward and (flow[name].declared_shape or nodes[0].name in made)
    }
    nearest: dict[str, tuple[int, str]] = {}
    for weight in (name for name in writes if name in forward):
        behind = flow.walk([node.name for node in writes[weight]], flow.parents, sources)
        for distance, node in enumerate(behind):
            if node.name in others and node.declared_shape == flow[weight].declared_shape:
                claim = distance, weight
                nearest[node.name] = min(claim, nearest.get(node.name, claim))
    slots = defaultdict(list)
    for name in (name for name in flow.nodes if name in nearest):  # in the order of their creation
        slots[nearest[name][1]].append(name)
    return slots


def _without_loss_scale(flow: Flow, loss: str, variables: dict[str, Trained]) -> str:
    """Undo a factor on the loss that is taken off every gradient again, as for float16."""
    factors = [flow.scalar(tensor) for tensor in flow[loss].inputs]
    scale = next((factor for factor in factors if factor), None)
    if flow[loss].op != "Mul" or scale is None or None not in factors:
        return loss
    undoing = {("RealDiv", scale), ("Mul", 1 / scale)}
    unscaled = {
        name: reader.output
        for name, trained in variables.items()
        for reader in flow.children(flow[trained.gradient])
        if trained.gradient in reader.inputs
        and any((reader.op, flow.scalar(tensor)) in undoing for tensor in reader.inputs)
    }
    if unscaled.keys() != variables.keys():
        return loss
    for name, gradient in unscaled.items():
        variables[name].gradient = gradient
    return flow[loss].inputs[factors.index(None)]


def _gradient(
    runner: GraphRunner, variable: str, writes: list[str], gradients: set[str]
) -> tuple[str, str | None] | None:
    flow, values, indices = runner.flow, None, None
    shape = list(flow[variable].declared_shape)
    sparse = False
    for node in flow.walk(writes, flow.parents, gradients):
        if node.name in gradients or node.caller:
            continue
        sparse |= values is None and bool(re.search("Sparse|Scatter|SegmentSum", node.op))
        for tensor in (t for t in node.inputs if node_name(t) in gradients):
            if runner.dtype(tensor).is_floating:
                values = values or tensor
            elif flow.origin(tensor).op not in ("Const", "Shape", "VariableShape"):
                indices = indices or tensor
        if values and (not sparse or indices):
            break
    if values is None or (sparse and indices is None and runner.shape(values) != shape):
        return None
    return values, indices if sparse else None


def _optimizer(
    runner: GraphRunner, write: Node, slots: list[str]
) -> tuple[str, dict[str, str], dict[str, bool]]:
    match = APPLY.fullmatch(write.op)
    if not match:
        # Sparse Adam and sparse gradient descent have no kernel of their own.
        if any(slot.endswith("/Adam") for slot in slots):
            scope = write.name.partition("update_")[0]
            names = {"learning_rate": "learning_rate", "beta1": "beta_1", "beta2": "beta_2"}
            names["epsilon"] = "epsilon"
            known = {key: f"{scope}{n}:0" for n, key in names.items() if scope + n in runner.flow}
            return "Adam", known, {}
        return "GradientDescent" if "Scatter" in write.op and not slots else "hand-written", {}, {}
    arguments = runner.graph.get_operation_by_name(write.outermost.name).op_def.input_arg
    inputs = dict(zip((argument.name for argument in arguments), write.inputs, strict=False))
    settings = {key: inputs[name] for name, key in SETTINGS.items() if name in inputs}
    name, flags = match[1].removeprefix("Centered"), {}
    if name == "Momentum":
        flags["nesterov"] = write.flag("use_nesterov")
    if name == "Adam" and write.flag("use_nesterov"):
        name = "Adam with Nesterov momentum"
    if name == "RMSProp":
        flags["centered"] = "Centered" in write.op
    return name, settings, flags


def on_new_weight(flow: Flow, gradient: str, write: Node) -> set[str]:
    """The ops from the sum of a weight and its step to its write: Keras 2.2's constraint."""
    way, weight = (
        flow.downstream([gradient]) & flow.upstream([write.name]),
        flow.origin(write.inputs[0]),
    )
    sums = (flow[name] for name in way if flow[name].op in ADDS | {"Sub"})
    return way & flow.downstream(n.name for n in sums if weight in map(flow.origin, n.inputs))


def clipping(flow: Flow, gradient: str, write: Node) -> tuple[str, float | None] | None:
    """How a gradient is clipped on its way to the update: the Keras argument, and the limit."""
    way = flow.downstream([gradient]) & flow.upstream([write.name])
    path = flow.in_order(way - on_new_weight(flow, gradient, write))
    kinds = {node.op for node in path}

    def having(*names: str) -> list[Node]:
        return [node for node in path if node.op in names]

    def first_number(nodes: list[Node]) -> float | None:
        numbers = (flow.scalar(tensor) for node in nodes for tensor in node.inputs)
        return next((abs(number) for number in numbers if number), None)

    if "L2Loss" in kinds:  # limit * min(1 / norm, 1 / limit)
        products = [reader for node in having("Minimum") for reader in flow.children(node)]
        return "global_clipnorm", first_number(products)
    if {"Maximum", "Sum"} <= kinds:  # gradient * limit / max(norm, limit)
        return "clipnorm", first_number(having("Maximum"))
    if {"GreaterEqual", "Sum", "Sqrt"} <= kinds:  # Keras 2.2 scales where norm >= limit
        return "global_clipnorm", first_number(having("GreaterEqual"))
    # Keras 2.2 takes a square root of values that it has clipped to [0, inf].
    bound = first_number(having("Minimum", "ClipByValue"))
    return ("clipvalue", bound) if bound and bound < math.inf else None


def global_step(training: Training, values: Mapping[str, Array]) -> str | None:
    counters = [name for name in training.counters if name in values and "_power" not in name]
    named = [name for name in counters if "step" in name.lower()]
    return next(iter(named or [n for n in counters if values[n].dtype.kind == "i"]), None)


def steps_taken(
    values: Mapping[str, Array], step: int | None, betas: Mapping[str, float]
) -> tuple[int, str]:
    """How many updates have been made, and how that is known.

    `betas` has Adam's rate for each variable that holds a power of it. A power starts at its
    rate, and underflows: 0.9 after 828 steps, 0.999 after some 87,000.
    """
    tiny = float(np.finfo(np.float32).tiny)
    rates = {name: math.log(np.float32(beta)) for name, beta in betas.items() if 0 < beta < 1}
    for name in sorted(rates, key=lambda name: rates[name]):
        if float(values[name]) > tiny * 1e3:
            count = max(round(math.log(values[name]) / rates[name]) - 1, 0)
            if step is None or abs(step - count) > count // 1000:
                return count, f"from {name}"
            return step, "from the global step"
    least = max((math.ceil(math.log(tiny * 1e3) / rate) for rate in rates.values()), default=0)
    if step is not None and step >= least - 1:
        return step, "from the global step"
    if rates:
        return least, "at least: Adam's powers have underflowed, so any larger count acts the same"
    return 0, "not recorded"


def adam_powers(training: Training, settings: Mapping[str, float]) -> dict[str, float]:
    """For each variable that holds a power of one of Adam's rates, that rate."""
    return {
        name: settings[f"beta_{match[1]}"]
        for name in training.counters
        if (match := re.search(r"beta([12])_power", name)) and f"beta_{match[1]}" in settings
    }


def read_settings(
    runner: GraphRunner, trained: Trained, feeds: Mapping[str, Array], state: Mapping[str, Array]
) -> dict[str, float]:
    """The optimizer's hyper-parameters, less those that come from a placeholder not fed."""
    flow, known = runner.flow, {}
    for key, tensor in trained.settings.items():
        holes = [n for n in flow.needed([tensor]) if flow[n].op == "Placeholder"]
        if (value := flow.scalar(tensor)) is not None:
            known[key] = value
        elif all(f"{name}:0" in feeds for name in holes) and flow.fetchable(flow[tensor]):
            known[key] = float(str(runner.run([tensor], feeds, state)[tensor]))
    return known
