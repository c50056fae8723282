"""Fill a port from a checkpoint that has no graph. Only a map can say what goes where."""

import re
from contextlib import ExitStack
from typing import Any

from tfparity.checking import optimizer_state
from tfparity.checking.layouts import Link
from tfparity.checking.optimizer_state import SlotRule
from tfparity.checking.options import Options
from tfparity.checking.outline import layer_rows
from tfparity.checking.port import Port
from tfparity.checking.report import STAGES, Finding, Report
from tfparity.checking.sides import averaged, keep
from tfparity.checking.weight_map import map_links
from tfparity.errors import InputError
from tfparity.tf1.files import Tf1Model
from tfparity.tf1.program import State
from tfparity.tf1.training import shadows, steps_taken
from tfparity.tf1.weights import Weight

SLOT = re.compile(r"/(Adam|Momentum|RMSProp|Adagrad|Adadelta|Ftrl)(_\d)?$")
BOOKKEEPING = re.compile(r"global_step$|beta\d_power(_\d+)?$|/ExponentialMovingAverage$")
# With no graph to experiment on, only optimizers whose slots are known can take TF1's.
STOCK_SLOTS = {
    "Adam": ("Adam", [SlotRule(0), SlotRule(1)]),
    "SGD": ("Momentum", [SlotRule(0, -1, 1)]),
    "Adagrad": ("Adagrad", [SlotRule(0)]),
    "Adadelta": ("Adadelta", [SlotRule(0), SlotRule(1)]),
    "Ftrl": ("Ftrl", [SlotRule(0), SlotRule(1)]),
}


def fill_without_graph(model: Tf1Model, port: Port, options: Options, undo: ExitStack) -> Report:
    weights, state = port.model.weights, dict(model.values)
    names = [name for name in state if not SLOT.search(name) and not BOOKKEEPING.search(name)]
    if not weights:
        raise InputError("with no graph to give the input's shape, the port must come built")
    if options.weight_map is None:
        raise InputError(
            "this checkpoint has no graph, so say what goes where with --map FILE, a JSON object "
            f'such as {{"{weights[0].path}": "{next(iter(names), "")}"}}'
        )
    state |= averaged(state, shadows(state), options.ema)
    links = map_links(options.weight_map, port, [Weight(n, state[n].shape, [n]) for n in state])
    report = Report(layers=list(layer_rows(port, links, {}).values()))
    report.checked["weights"] = f"{len(links)} of the port's {len(weights)} paired by the map"
    report.not_checked = dict.fromkeys(STAGES[1:], "the checkpoint has no graph")
    owners, filled = port.owners(), {link.index for link in links}
    for weight in (weight for i, weight in enumerate(weights) if i not in filled):
        layer = owners.get(id(weight))
        cause = f"the map does not fill {weight.path} {tuple(weight.shape)}"
        report.findings.append(Finding("weights", layer and layer.name, cause, "add it to the map"))
    used = {part for link in links for part in link.parts}
    for name in (name for name in names if name not in used and state[name].shape):
        cause = f"TF1's {name} {state[name].shape} has no partner in the port"
        report.findings.append(Finding("weights", None, cause, "add it to the map", tf1_op=name))
    if not report.findings:
        keep(undo, [weight.value for weight in weights])
        for link in links:
            weights[link.index].assign(link.value(state))
        if port.compiled and any(SLOT.search(name) for name in state):
            report.carried = _fill_optimizer(port.model, links, state, undo)
    return report


def _fill_optimizer(model: Any, links: list[Link], state: State, undo: ExitStack) -> str:
    optimizer = model.optimizer
    if not optimizer.built:
        optimizer.build(model.trainable_variables)
    keep(undo, [variable.value for variable in optimizer.variables])
    variables = optimizer_state.keras_slots(optimizer, model.weights)
    if hasattr(optimizer, "tf1_name"):
        kind, rules = optimizer.tf1_name, [SlotRule(n) for n in range(3)]
    else:
        kind, rules = STOCK_SLOTS.get(type(optimizer).__name__, ("", []))
    powers = {
        name: getattr(optimizer, f"beta_{match[1]}", 0.0)
        for name in state
        if (match := re.search(r"beta([12])_power$", name))
    }
    step = next((int(state[name]) for name in state if name.endswith("global_step")), None)
    count, basis = steps_taken(state, step, powers)
    optimizer._iterations.assign(count)
    rate = optimizer_state.rate_at(optimizer, max(count - 1, 0))
    for link in (link for link in links if model.weights[link.index].trainable):
        suffixes = [f"/{kind}", f"/{kind}_1", f"/{kind}_2"]
        slots = {p: [p + s for s in suffixes if p + s in state] for p in link.parts}
        values = optimizer_state.slot_values(link, slots, state)
        if not values or len(values) != len(variables.get(link.index, ())):
            raise InputError(
                f"the slots of {link.parts[0]} do not fit {type(optimizer).__name__}: use the "
                "optimizer of `tfparity.compat` that TF1 used, or leave the port uncompiled"
            )
        optimizer_state.assign_slots(variables[link.index], values, rules, rate)
    return f"slots and step count {count} ({basis})"
