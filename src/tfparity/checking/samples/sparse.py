"""Fill the placeholders of a sparse matrix with parts that fit each other."""

from typing import Any

import numpy as np

from tfparity.graph.flow import Array
from tfparity.graph.runner import GraphRunner
from tfparity.graph.sparse_inputs import sparse_inputs

DENSITY = 0.5


def sparse_parts(runner: GraphRunner, rows: int, random: Any) -> dict[str, Array]:
    """Each matrix is square, as a graph's adjacency is, unless its columns are fixed."""
    parts: dict[str, Array] = {}
    for matrix in sparse_inputs(runner):
        shape = rows, matrix.columns or rows
        present = (random.random(shape) < DENSITY) | np.eye(*shape, dtype=bool)
        indices = np.argwhere(present)
        parts |= {matrix.indices: indices, matrix.shape: np.array(shape)}
        parts[matrix.values] = random.uniform(0.5, 1.5, len(indices))
        parts |= dict.fromkeys(matrix.counts, np.array([len(indices)]))
    return {name: array.astype(runner.dtype(name).as_numpy_dtype) for name, array in parts.items()}
