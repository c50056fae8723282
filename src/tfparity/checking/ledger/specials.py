"""Batches with the values that TF1 tests for: a void label, an unknown id, a missing number."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.checking.trials.batches import Batch
from tfparity.checking.verdict import Stage
from tfparity.graph.flow import Array
from tfparity.graph.inputs import InputSpec, readers_of
from tfparity.graph.runner import GraphRunner
from tfparity.ports.port import PortError

EQUALITIES = ("Equal", "NotEqual")
ORDERINGS = ("Less", "LessEqual", "Greater", "GreaterEqual")
MOST_VALUES = 4  # for each tensor


def special_inputs(rig: Rig) -> Iterator[Batch]:
    for i, source in enumerate(rig.setup.generator.inputs):
        for value in _tested_values(rig.old.runner, source):
            batch = rig.batch(0)
            batch.inputs[i] = _sprinkled(batch.inputs[i], value)
            yield replace(batch, special=f"{value:g} in {source.tensor}")
        if source.kind == "values" and len(source.shape or ()) == 3 and rig.setup.data is None:
            batch = rig.batch(0)  # a model may take the length of a row from its zeros
            batch.inputs[i][-1, batch.inputs[i].shape[1] // 2 + 1 :] = 0
            yield replace(batch, special=f"steps of zeros in {source.tensor}")


def special_labels(rig: Rig) -> Iterator[Batch]:
    for i, source in enumerate(rig.setup.generator.labels):
        for value in _tested_values(rig.old.runner, source):
            batch = rig.batch(0)
            batch.labels[i] = _sprinkled(batch.labels[i], value)
            yield replace(batch, special=f"{value:g} in {source.tensor}")


def _tested_values(runner: GraphRunner, source: InputSpec) -> list[float]:
    if source.kind in ("lengths", "mask", "text", "weights"):
        return []
    whole, found = np.issubdtype(source.dtype, np.integer), []
    for node, index in readers_of(runner, source.tensor):
        if node.op == "IsNan" and not whole:
            found.append(math.nan)
        elif node.op in EQUALITIES + ORDERINGS and "assert" not in node.name.lower():
            other = runner.flow.constant(node.inputs[1 - index])
            if other is not None and other.size == 1 and other.dtype.kind in "iuf":
                shifts = (0, 1, -1) if node.op in ORDERINGS else (0,)
                found += [float(other.item()) + shift for shift in shifts]
    if whole:
        limits = np.iinfo(source.dtype)
        found = [value for value in found if limits.min <= value <= limits.max]
    return list(dict.fromkeys(found))[:MOST_VALUES]


def _sprinkled(array: Array, value: float) -> Array:
    changed = array.copy()
    changed.flat[array.size // 2 :: 3] = value
    return changed


def with_special(finding: Finding, batch: Batch) -> Finding:
    """Say so if only a special batch showed the fault."""
    if batch.special:
        finding.cause += f" (only with {batch.special})"
    return finding


def port_fails(stage: Stage, batch: Batch, error: PortError) -> Finding:
    cause = f"TF1 takes a batch with {batch.special}, and the port fails on it: {str(error)[:300]}"
    return Finding(stage, None, cause, "treat that value as TF1 does")
