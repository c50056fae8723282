"""Values for the placeholders that set a mode, a dropout rate or a learning rate."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfparity.checking.options import name_of
from tfparity.errors import InputError
from tfparity.tf1.endpoints import placeholders, sets_dropout
from tfparity.tf1.flow import Array
from tfparity.tf1.program import Program

MEANS_INFERENCE = re.compile(r"(?i)test|tst|eval|infer|predict|determin")


def read_feeds(program: Program, feeds: Mapping[Any, Any]) -> dict[str, Array]:
    found = {}
    for key, value in feeds.items():
        tensor = program.find(name_of(key))
        dtype = program.dtype(tensor)
        try:
            if isinstance(value, str) != (dtype.name == "string"):
                raise ValueError
            found[tensor] = np.asarray(value, dtype.as_numpy_dtype)
        except (ValueError, TypeError):
            raise InputError(f"{tensor} takes a {dtype.name}, not {value!r}") from None
    return found


def default_of(program: Program, tensor: str) -> Array | None:
    node = program.flow[tensor]
    return program.flow.constant(node.inputs[0]) if node.inputs else None


def without_dropout(program: Program, tensor: str) -> float:
    """1 for a share to keep, 0 for a share to drop. Dropout divides by the share kept."""
    flow = program.flow
    for node in flow.walk([tensor], flow.children):
        if node.op == "RealDiv":
            on_the_way = flow.downstream([tensor]) & flow.upstream(node.inputs[1:])
            return float(sum(flow[name].op == "Sub" for name in on_the_way) % 2 == 0)
    return float("keep" in tensor.lower() or "drop" not in tensor.lower())


def complete_feeds(
    program: Program, fetches: list[str], given: Mapping[str, Array], *, training: bool
) -> tuple[dict[str, Array], list[str]]:
    """The values that can be inferred, and the placeholders whose value only the user knows."""
    guessed, unknown = {}, []
    for tensor in placeholders(program, fetches)[1]:
        dtype, default = program.dtype(tensor), default_of(program, tensor)
        if tensor in given:
            continue
        if dtype.is_bool:
            inverted = bool(MEANS_INFERENCE.search(tensor.split("/")[-1]))
            guessed[tensor] = np.asarray(training != inverted)
        elif sets_dropout(program.flow, program.flow[tensor]):
            off = without_dropout(program, tensor)
            if not training:
                guessed[tensor] = np.asarray(off, dtype.as_numpy_dtype)
            elif default is None or default == off:
                unknown.append(tensor)
        elif program.flow[tensor].op == "Placeholder" and not counts_rows(program, tensor):
            unknown.append(tensor)
    return guessed, unknown


def row_counts(program: Program) -> list[str]:
    """The placeholders that are told the size of the batch."""
    holes = [node.output for node in program.flow.nodes.values() if node.op == "Placeholder"]
    return [t for t in holes if counts_rows(program, t) and not program.shape(t)]


def counts_rows(program: Program, tensor: str) -> bool:
    return bool(program.dtype(tensor).is_integer and re.search(r"(?i)batch", tensor))
