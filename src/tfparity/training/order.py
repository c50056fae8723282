"""The order in which rows are trained on."""

import numpy as np
from numpy.typing import NDArray


def epoch_order(rows: int, seed: int, epoch: int) -> NDArray[np.int32]:
    """A shuffle that depends on its arguments alone, so that a resumed run can repeat it."""
    # NumPy promises that RandomState's stream never changes; Generator's may.
    return np.random.RandomState([seed, epoch]).permutation(rows).astype(np.int32)
