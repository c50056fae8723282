"""Put variables back as they were."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np
import tensorflow as tf

FEW = 4096  # numbers


class Snapshot:
    """It takes no memory until a variable is written, and none for a slot that is still fresh."""

    def __init__(self, variables: Iterable[Any]) -> None:
        self._values, self._fills = [], []
        for variable in variables:
            if (number := _only_number(variable)) is None:
                self._values.append((variable, variable.read_value()))
            else:
                self._fills.append((variable, number))

    def restore(self) -> None:
        for variable, value in self._values:
            variable.assign(value, read_value=False)
        for variable, number in self._fills:
            if _only_number(variable) != number:
                variable.assign(tf.fill(variable.shape, number), read_value=False)


def keep(undo: ExitStack, variables: Iterable[Any]) -> None:
    """Put these variables back, at the end, as they are now."""
    undo.callback(Snapshot(variables).restore)


def _only_number(variable: Any) -> Any:
    """The number that a large variable is filled with, if it is."""
    if variable.dtype != tf.float32 or (variable.shape.num_elements() or 0) <= FEW:
        return None
    flat = np.asarray(variable.read_value()).ravel()
    return flat[0] if (flat[:FEW] == flat[0]).all() and flat.min() == flat.max() else None
