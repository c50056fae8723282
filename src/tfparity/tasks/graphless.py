"""Fill a port from a checkpoint that has no graph. Only a map can say what goes where."""

import json
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import ExitStack
from fnmatch import fnmatchcase
from typing import Any

from tfparity._internals.optimizers import step_counter
from tfparity.checking.ledger.variables import AVERAGE_NOT_TAKEN, NO_PLACE, REPLACED_BY_AVERAGE
from tfparity.checking.options import Options
from tfparity.checking.report import Finding, Report
from tfparity.checking.setup.old import averaged
from tfparity.checking.verdict import STAGES
from tfparity.diagnosis.outline import layer_rows
from tfparity.errors import InputError
from tfparity.graph.original import Original
from tfparity.graph.runner import State
from tfparity.graph.training import shadows, steps_taken
from tfparity.graph.variables import SLOT, is_model_variable
from tfparity.graph.weights import Weight
from tfparity.ports.port import Port
from tfparity.ports.snapshots import keep
from tfparity.weights import optimizer_state
from tfparity.weights.layouts import Link
from tfparity.weights.optimizer_state import SlotRule
from tfparity.weights.weight_map import map_links, read_map

POWER = re.compile(r"beta([12])_power$")
# With no graph to experiment on, only optimizers whose slots are known can take TF1's.
STOCK_SLOTS = {
    "Adam": ("Adam", [SlotRule(0), SlotRule(1)]),
    "SGD": ("Momentum", [SlotRule(0, -1, 1)]),
    "Adagrad": ("Adagrad", [SlotRule(0)]),
    "Adadelta": ("Adadelta", [SlotRule(0), SlotRule(1)]),
    "Ftrl": ("Ftrl", [SlotRule(0), SlotRule(1)]),
}


def fill_without_graph(model: Original, port: Port, options: Options, undo: ExitStack) -> Report:
    weights = port.model.weights
    if not weights:
        raise InputError(
            "with no graph to give the input's shape, the port must come built: start it with "
            "`keras.Input`, or call it once"
        )
    state = model.values | averaged(model.values, shadows(model.values), options.ema)
    if options.weight_map is None:
        raise InputError(
            "this checkpoint has no graph, so say what goes where with --map FILE, a JSON object "
            f"such as {_sample_entry(weights[0], state)}"
        )
    links = map_links(options.weight_map, port, [Weight(n, state[n].shape, [n]) for n in state])
    report = Report(layers=list(layer_rows(port, links, {}).values()))
    report.checked["weights"] = f"{len(links)} of the port's {len(weights)} paired by the map"
    report.not_checked = dict.fromkeys(STAGES[1:], "the checkpoint has no graph")
    report.findings += _unpaired(port, links, state, read_map(options.weight_map).ignored)
    if not report.findings:
        keep(undo, [weight.value for weight in weights])
        for link in links:
            weights[link.index].assign(link.value(state))
        if port.compiled:
            report.carried = _fill_optimizer(port.model, links, state, undo)
        report.left_out = _left_out(model.values, links, options, carried=bool(report.carried))
    return report


def _left_out(
    saved: State, links: list[Link], options: Options, *, carried: bool
) -> dict[str, str]:
    """The reason for each saved variable that is not written."""
    used, averages = {part for link in links for part in link.parts}, shadows(saved)
    averaged_weights = {shadow for name, shadow in averages.items() if name in used}
    reasons = {}
    for name, value in saved.items():
        if name in used:
            if options.ema and name in averages:
                reasons[name] = REPLACED_BY_AVERAGE
        elif name in averaged_weights:
            if not options.ema:
                reasons[name] = AVERAGE_NOT_TAKEN
        elif is_model_variable(name, value):
            reasons[name] = "the map does not name it"
        elif not (carried and _is_carried(name, used)):
            reasons[name] = NO_PLACE
    return reasons


def _is_carried(name: str, used: set[str]) -> bool:
    """Whether it is a count of steps, or the slot of a weight that the port has."""
    if slot := SLOT.fullmatch(name):
        return bool(_owner(slot["variable"], used))
    return name.endswith("global_step") or bool(POWER.search(name))


def _owner(path: str, names: Container[str]) -> str:
    """The variable scope in which the optimizer was made comes before the variable's name."""
    while path and path not in names:
        path = path.partition("/")[2]
    return path


def _sample_entry(weight: Any, state: State) -> str:
    fitting = (name for name, value in state.items() if value.shape == tuple(weight.shape))
    layer_and_weight = "/".join(weight.path.split("/")[-2:])
    return json.dumps({layer_and_weight: next(fitting, "its name in TF1")})


def _unpaired(port: Port, links: list[Link], state: State, ignored: list[str]) -> Iterator[Finding]:
    owners, filled = port.owners(), {link.index for link in links}
    for index, weight in enumerate(port.model.weights):
        if index not in filled:
            layer = owners.get(id(weight))
            cause = f"the map does not fill {weight.path} {tuple(weight.shape)}"
            yield Finding("weights", layer.name if layer else None, cause, "add it to the map")
    used = {part for link in links for part in link.parts}
    for name, value in state.items():
        if name in used or any(fnmatchcase(name, pattern) for pattern in ignored):
            continue
        if value.ndim and is_model_variable(name, value):  # a scalar is a rate or a counter
            cause = f"TF1's {name} {value.shape} has no partner in the port"
            fix = 'add it to the map, or to the map\'s "ignore" list'
            yield Finding("weights", None, cause, fix, tf1_op=name)


def _fill_optimizer(model: Any, links: list[Link], state: State, undo: ExitStack) -> str | None:
    optimizer = model.optimizer
    step = next((int(state[name]) for name in state if name.endswith("global_step")), None)
    has_slots = any(map(SLOT.fullmatch, state))
    if not optimizer.built:
        optimizer.build(model.trainable_variables)
    variables = optimizer_state.keras_slots(optimizer, model.weights)
    # A count without its slots would switch off Adam's correction for a cold start.
    if not has_slots and (variables or step is None):
        return None
    keep(undo, [variable.value for variable in optimizer.variables])
    powers = {
        name: getattr(optimizer, f"beta_{match[1]}", 0.0)
        for name in state
        if (match := POWER.search(name))
    }
    count, basis = steps_taken(state, step, powers)
    step_counter(optimizer).assign(count)
    if not has_slots:
        return f"step count {count} ({basis})"

    kind, rules = _slot_rules(optimizer)
    slots, rate = (
        _slots_by_variable(state, kind),
        optimizer_state.rate_at(optimizer, max(count - 1, 0)),
    )
    for link in (link for link in links if model.weights[link.index].trainable):
        values = optimizer_state.slot_values(link, slots, state)
        needed = len(variables.get(link.index, ()))
        if not 0 < needed <= len(rules) or any(r.source >= len(values) for r in rules[:needed]):
            raise InputError(
                f"the checkpoint's slots for {link.parts[0]} do not fit "
                f"{type(optimizer).__name__}: use the optimizer that TF1 used, or leave the port "
                "uncompiled"
            )
        optimizer_state.assign_slots(variables[link.index], values, rules, rate)
    return f"slots and step count {count} ({basis})"


def _slot_rules(optimizer: Any) -> tuple[str, list[SlotRule]]:
    """TF1's name for the optimizer, and the source of each of its slots."""
    if hasattr(optimizer, "tf1_name"):
        return optimizer.tf1_name, [SlotRule(number) for number in range(3)]
    if type(optimizer).__name__ == "RMSprop":
        # TF1 keeps the mean square, the mean gradient if centered, and the momentum.
        momentum = [SlotRule(2 if optimizer.centered else 1)] if optimizer.momentum else []
        return "RMSProp", [SlotRule(0), *momentum, *([SlotRule(1)] if optimizer.centered else [])]
    return STOCK_SLOTS.get(type(optimizer).__name__, ("", []))


def _slots_by_variable(state: State, kind: str) -> dict[str, list[str]]:
    slots = defaultdict(list)
    for name in sorted(state):
        if (match := SLOT.fullmatch(name)) and match["optimizer"] == kind:
            slots[_owner(match["variable"], state)].append(name)
    return slots
