"""Values for the placeholders that set a mode, a dropout rate or a learning rate."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfparity.errors import InputError
from tfparity.graph.endpoints import placeholders, sets_dropout
from tfparity.graph.flow import COPIES, VARIABLES, Array, node_name, ops
from tfparity.graph.noise import RANDOM
from tfparity.graph.runner import GraphRunner
from tfparity.graph.taps import COMPARISONS
from tfparity.graph.weights import FUSED_NORMS

MEANS_INFERENCE = re.compile(r"(?i)test|tst|eval|infer|predict|determin")
MEANS_MODE = re.compile(rf"{MEANS_INFERENCE.pattern}|train|phase|learn")
CONDITIONS = (COPIES - {"Switch"}) | COMPARISONS | ops("LogicalNot LogicalAnd LogicalOr Squeeze")
CHOICES = {("Switch", 1), ("If", 0), ("StatelessIf", 0), ("Select", 0), ("SelectV2", 0)}


def read_feeds(runner: GraphRunner, feeds: Mapping[str, Any]) -> dict[str, Array]:
    found = {}
    for key, value in feeds.items():
        tensor = runner.find(key)
        dtype = runner.dtype(tensor)
        try:
            if isinstance(value, str) != (dtype.name == "string"):
                raise ValueError
            found[tensor] = np.asarray(value, dtype.as_numpy_dtype)
        except ValueError, TypeError:
            raise InputError(f"{tensor} takes a {dtype.name}, not {value!r}") from None
    return found


def default_of(runner: GraphRunner, tensor: str) -> Array | None:
    node = runner.flow[tensor]
    if node.op in VARIABLES:
        return runner.model.values.get(node.name)
    return runner.flow.constant(node.inputs[0]) if node.inputs else None


def without_dropout(runner: GraphRunner, tensor: str) -> float:
    """1 for a share to keep, 0 for a share to drop. Dropout divides by the share kept."""
    flow = runner.flow
    for node in flow.walk([tensor], flow.children):
        if node.op == "RealDiv":
            on_the_way = flow.downstream([tensor]) & flow.upstream(node.inputs[1:])
            return float(sum(flow[name].op == "Sub" for name in on_the_way) % 2 == 0)
    return float("keep" in tensor.lower() or "drop" not in tensor.lower())


def settings(runner: GraphRunner, fetches: Sequence[str]) -> list[str]:
    """The placeholders that are no data, and the variables that hold a mode or a dropout rate."""
    flow, values = runner.flow, runner.model.values
    trained = set(map(node_name, runner.model.collections.get("trainable_variables", ())))
    scalars = [n for n in flow.in_order(flow.needed(fetches)) if n.op in VARIABLES]
    scalars = [n for n in scalars if n.name not in trained and not n.declared_shape]
    held = [
        node.output
        for node in scalars
        if runner.dtype(node.output).is_bool or (node.name in values and sets_dropout(flow, node))
    ]
    return [*placeholders(runner, fetches)[1], *held]


def switches(runner: GraphRunner, fetches: Sequence[str]) -> list[str]:
    """The settings by which the graph tells training from inference."""
    return [
        tensor
        for tensor in settings(runner, fetches)
        if _is_flag(runner, tensor)
        or _sets_noise(runner, tensor)
        or _branches_to_training(runner, tensor)
    ]


def _is_flag(runner: GraphRunner, tensor: str) -> bool:
    """A bool with a default may switch something else than the mode, such as attention."""
    if not runner.dtype(tensor).is_bool:
        return False
    undecided = default_of(runner, tensor) is None
    return undecided or bool(MEANS_MODE.search(tensor)) or _branches_to_training(runner, tensor)


def _branches_to_training(runner: GraphRunner, tensor: str) -> bool:
    """Whether it chooses a branch that draws random numbers, normalises or writes."""
    flow = runner.flow
    tests = flow.walk([tensor], lambda n: [c for c in flow.children(n) if c.op in CONDITIONS])
    choices = [n for test in tests for n, i in flow.readers(test) if (n.op, i) in CHOICES]
    switches = [node.name for node in choices if node.op == "Switch"]
    inside = [
        *flow.walk(switches, lambda n: flow.dependants(n) if n.op != "Merge" else []),
        *(node for node in flow.nodes.values() if node.caller and node.outermost in choices),
        *(n for c in choices if "Select" in c.op for n in flow.nearby(c, flow.parents, 24)),
    ]
    return any(n.op in RANDOM or n.op in FUSED_NORMS or runner.written_by(n) for n in inside)


def _sets_noise(runner: GraphRunner, tensor: str) -> bool:
    """Whether it is a dropout rate, or the factor on random numbers."""
    flow, node = runner.flow, runner.flow[tensor]
    if not runner.dtype(tensor).is_floating:
        return False
    products = [n for n in flow.nearby(node, flow.children, 6) if n.op == "Mul"]
    factors = (other for n in products for other in flow.nearby(n, flow.parents, 8))
    return sets_dropout(flow, node) or any(other.op in RANDOM for other in factors)


def complete_feeds(
    runner: GraphRunner, fetches: list[str], given: Mapping[str, Array], *, training: bool
) -> tuple[dict[str, Array], list[str]]:
    """The values that can be inferred, and the placeholders whose value only the user knows."""
    guessed, unknown, signed = {}, [], runner.model.signature_inputs.values()
    for tensor in settings(runner, fetches):
        dtype, default = runner.dtype(tensor), default_of(runner, tensor)
        served = bool(signed) and default is not None and tensor not in signed
        if tensor in given or (served and not training):
            continue
        if _is_flag(runner, tensor):
            inverted = bool(MEANS_INFERENCE.search(tensor.split("/")[-1]))
            guessed[tensor] = np.asarray(training != inverted)
        elif _sets_noise(runner, tensor):
            drops = sets_dropout(runner.flow, runner.flow[tensor])
            off = without_dropout(runner, tensor) if drops else 0.0
            if not training:
                guessed[tensor] = np.asarray(off, dtype.as_numpy_dtype)
            elif default is None or default == off:
                unknown.append(tensor)
        elif default is None and runner.flow[tensor].op == "Placeholder":
            unknown += [] if counts_rows(runner, tensor) else [tensor]
        elif training and _branches_to_training(runner, tensor):
            unknown.append(tensor)
    return guessed, unknown


def row_counts(runner: GraphRunner) -> list[str]:
    """The placeholders that are told the size of the batch."""
    holes = [node.output for node in runner.flow.nodes.values() if node.op == "Placeholder"]
    return [t for t in holes if counts_rows(runner, t) and not runner.shape(t)]


def counts_rows(runner: GraphRunner, tensor: str) -> bool:
    return bool(runner.dtype(tensor).is_integer and re.search(r"(?i)batch", tensor))
