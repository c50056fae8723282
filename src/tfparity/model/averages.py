"""Find the variables that follow a value as a moving average, as batch norm's statistics do."""

import re
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tfparity.errors import InputError
from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.modes import sides
from tfparity.graph.simplify.scopes import Nodes
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Literal, Op, Value

WRITERS = ("Assign", "AssignSub", "AssignVariableOp", "AssignSubVariableOp")
GRADIENT = re.compile(r"_grad(_\d+)?/|^gradient_tape/")


@dataclass(frozen=True)
class Average:
    variable: Stored
    momentum: float
    writes: frozenset[str]  # raw nodes


def forward_writes(graph: Simplified) -> dict[str, Op]:
    """The writes that no optimizer makes, by their raw names."""
    found = {}
    for node in graph.nodes.of_kind(*WRITERS):
        with suppress(InputError):  # it is inside a loop
            if _is_forward(graph.nodes, node) and isinstance(write := graph.value(node.name), Op):
                found[node.name] = write
    return found


def find_averages(writes: Mapping[str, Op]) -> dict[Value, Average]:
    """By the value that is followed, before any reshape of it or correction by a count."""
    found: dict[Value, Average] = {}
    for name, write in writes.items():
        if step := _step(write):
            variable, followed = write.inputs[0], _uncorrected(step[0])
            if isinstance(variable, Stored):
                earlier = found[followed].writes if followed in found else frozenset()
                found[followed] = Average(variable, round(step[1], 7), earlier | {name})
    return found


def _is_forward(nodes: Nodes, write: Any) -> bool:
    """Reading an optimizer's writes would take in the whole backward pass."""
    queue, seen = deque([write]), {write.name}
    while queue and len(seen) < 64:
        for name, _ in nodes.inputs(queue.popleft()):
            if name not in seen:
                seen.add(name)
                queue.append(nodes[name])
    return not any(map(GRADIENT.search, seen))


def _now(value: Value) -> Value:
    return sides(value)[1]


def _step(write: Op) -> tuple[Value, float] | None:
    variable, new = write.inputs[0], _now(write.inputs[1])
    match write.type, new:
        case ("AssignSub", Op("Mul", [gap, rate])) | (
            "Assign",
            Op("Sub", [_, Op("Mul", [gap, rate])]),
        ):
            match gap, _now(rate):
                case Op("Sub", [old, followed]), Literal(float(share)) if old == variable:
                    return followed, 1 - share
        case "Assign", Op("Add", [Op("Mul", [followed, _]), Op("Mul", [old, momentum])]):
            if old == variable and isinstance(kept := _now(momentum), Literal):
                return followed, kept.value
        case "Assign", Op("Item", [Op("FusedBatchNormV3") as fused]):
            return new, 1 - fused.attrs["exponential_avg_factor"]
    return None


def _uncorrected(value: Value) -> Value:
    while True:
        match value:
            case Op("ByMode", [_, inner]) | Op("Reshape" | "Squeeze" | "ExpandDims", [inner, *_]):
                value = inner
            case Op("Mul", [inner, factor]) if factor.shape == () and _is_moment(inner):
                value = inner
            case _:
                return value


def _is_moment(value: Value) -> bool:
    return isinstance(value, Op) and value.type != "Sum"
