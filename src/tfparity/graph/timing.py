"""Work out the steps at which a test of a counter changes its answer.

Its constants do not always say: `step // 500 < 10` turns at 5000. These only show where to look.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.graph.flow import COPIES, RESHAPES, Array, Flow, Node
from tfparity.graph.taps import COMPARISONS, TABLES

ARITHMETIC: dict[str, Any] = {
    "Add": np.add, "AddV2": np.add, "AssignAdd": np.add, "Sub": np.subtract, "Mul": np.multiply,
    "RealDiv": np.divide, "Div": np.divide, "DivNoNan": np.divide, "FloorDiv": np.floor_divide,
    "FloorMod": np.mod, "Mod": np.mod, "Pow": np.power, "Minimum": np.minimum,
    "Maximum": np.maximum, "Floor": np.floor, "Ceil": np.ceil, "Round": np.rint, "Abs": np.abs,
    "Neg": np.negative, "Exp": np.exp, "Log": np.log, "Sqrt": np.sqrt, "Square": np.square,
    "Cos": np.cos, "Sin": np.sin,
}  # fmt: skip
LOOKS = TABLES | {"StridedSlice"}
MOST_STAIRS = 12
GRID, FIRST_TURNS = 2000, 2  # a test that comes round is followed no further

# The value of a variable or a placeholder at these steps, or None for any other node.
type Source = Callable[[Node, Array], Any]


def turns_of(flow: Flow, node: Node, source: Source, horizon: int) -> set[int]:
    """The first steps at which a comparison, or a look into a list of constants, answers anew."""
    table = _stairs(flow, node)
    if table is None and node.op not in COMPARISONS:
        return set()

    def changes(steps: Array) -> Array:
        """By interval between the steps, and by element."""
        left, right = (_value(flow, tensor, source, steps[:, None]) for tensor in node.inputs[:2])
        if table is None:
            answers = np.nan_to_num(np.sign(left - right))
        else:
            answers = table.take(np.nan_to_num(right).astype(int), mode="clip")
        answers = np.broadcast_arrays(answers, steps[:, None])[0]
        return np.asarray(answers[1:] != answers[:-1])

    grid, found = np.unique(np.geomspace(2, horizon, GRID).astype(int)), set()
    with np.errstate(all="ignore"):
        for element, changed in enumerate(changes(grid).T):
            for at in np.flatnonzero(changed)[: FIRST_TURNS if table is None else MOST_STAIRS]:
                steps = np.arange(grid[at], grid[at + 1] + 1)
                found.add(int(steps[1 + changes(steps)[:, element].argmax()]))
    return found


def _stairs(flow: Flow, node: Node) -> Array | None:
    """The list that the op looks into. One with many values is a curve, which any step samples."""
    table = flow.constant(node.inputs[0]) if node.op in LOOKS else None
    if table is None or table.ndim != 1:
        return None
    return table if 0 < np.count_nonzero(table[1:] != table[:-1]) <= MOST_STAIRS else None


def _value(flow: Flow, tensor: str, source: Source, steps: Array) -> Any:
    """A row for each step. NaN where the ops are not simple arithmetic on a few numbers."""
    node = flow[tensor]
    given = flow.constant(tensor) if node.op == "Const" else source(node, steps)
    if given is not None:
        given = np.asarray(given)
        if given.dtype.kind not in "biuf" or (given.shape != steps.shape and given.size > 100):
            return np.nan
        return (given if given.shape == steps.shape else given.ravel()).astype(float)
    if node.op in ARITHMETIC:
        return ARITHMETIC[node.op](*(_value(flow, each, source, steps) for each in node.inputs))
    is_index = node.op == "Pack" and len(node.inputs) == 1
    if not (node.inputs and (is_index or node.op in COPIES | RESHAPES)):
        return np.nan
    value = _value(flow, node.inputs[0], source, steps)
    whole = node.op == "Cast" and tf.as_dtype(node.attr["DstT"].type).is_integer
    return np.trunc(value) if whole else value
