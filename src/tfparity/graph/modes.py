"""Values for the placeholders that set a mode, a dropout rate or a learning rate."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfparity.errors import InputError
from tfparity.graph.endpoints import placeholders, sets_dropout
from tfparity.graph.flow import Array
from tfparity.graph.runner import GraphRunner

MEANS_INFERENCE = re.compile(r"(?i)test|tst|eval|infer|predict|determin")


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
    return runner.flow.constant(node.inputs[0]) if node.inputs else None


def without_dropout(runner: GraphRunner, tensor: str) -> float:
    """1 for a share to keep, 0 for a share to drop. Dropout divides by the share kept."""
    flow = runner.flow
    for node in flow.walk([tensor], flow.children):
        if node.op == "RealDiv":
            on_the_way = flow.downstream([tensor]) & flow.upstream(node.inputs[1:])
            return float(sum(flow[name].op == "Sub" for name in on_the_way) % 2 == 0)
    return float("keep" in tensor.lower() or "drop" not in tensor.lower())


def complete_feeds(
    runner: GraphRunner, fetches: list[str], given: Mapping[str, Array], *, training: bool
) -> tuple[dict[str, Array], list[str]]:
    """The values that can be inferred, and the placeholders whose value only the user knows."""
    guessed, unknown = {}, []
    for tensor in placeholders(runner, fetches)[1]:
        dtype, default = runner.dtype(tensor), default_of(runner, tensor)
        if tensor in given:
            continue
        if dtype.is_bool:
            inverted = bool(MEANS_INFERENCE.search(tensor.split("/")[-1]))
            guessed[tensor] = np.asarray(training != inverted)
        elif sets_dropout(runner.flow, runner.flow[tensor]):
            off = without_dropout(runner, tensor)
            if not training:
                guessed[tensor] = np.asarray(off, dtype.as_numpy_dtype)
            elif default is None or default == off:
                unknown.append(tensor)
        elif runner.flow[tensor].op == "Placeholder" and not counts_rows(runner, tensor):
            unknown.append(tensor)
    return guessed, unknown


def row_counts(runner: GraphRunner) -> list[str]:
    """The placeholders that are told the size of the batch."""
    holes = [node.output for node in runner.flow.nodes.values() if node.op == "Placeholder"]
    return [t for t in holes if counts_rows(runner, t) and not runner.shape(t)]


def counts_rows(runner: GraphRunner, tensor: str) -> bool:
    return bool(runner.dtype(tensor).is_integer and re.search(r"(?i)batch", tensor))
