"""The order in which rows are trained on."""

from collections import Counter
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

# For each model and seed. It outlives a trainer, since a script may make one for every epoch.
_SHUFFLES_USED: WeakKeyDictionary[Any, Counter[int]] = WeakKeyDictionary()


def epoch_order(rows: int, seed: int, epoch: int) -> NDArray[np.int32]:
    """A shuffle that depends on its arguments alone, so that a resumed run can repeat it."""
    # NumPy promises that RandomState's stream never changes; Generator's may.
    return np.random.RandomState([seed, epoch]).permutation(rows).astype(np.int32)


class Shuffles:
    """A new order for each pass over the data, going on from where the model's last `fit` ended."""

    def __init__(self, model: Any, seed: int, *, within_batches: bool) -> None:
        self._used = _SHUFFLES_USED.setdefault(model, Counter())
        self._seed, self._within_batches = seed, within_batches

    def go_to(self, epoch: int) -> None:
        self._used[self._seed] = epoch

    def __call__(self, rows: int, batch_size: int) -> NDArray[np.int32]:
        order = epoch_order(rows, self._seed, self._used[self._seed])
        self._used[self._seed] += 1
        if self._within_batches:
            return order[np.argsort(order // batch_size, kind="stable")]
        return order
