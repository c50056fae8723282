"""What all the blocks of one model share: the arguments of `build`, and the file of constants."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfparity.emitting.code import Code, Hole, Namespace, call, code, literal, of, snake
from tfparity.graph.simplify.stored import Array, Stored
from tfparity.graph.simplify.values import Value
from tfparity.model.blocks import Unknown

LONGEST_LITERAL = 64  # characters; a longer list goes into the file of constants
CONSTANTS_FILE = "constants.npz"


@dataclass(frozen=True)
class Argument:
    """An argument of `build`, for a value that was fed in training and is not in the file."""

    name: str
    default: Any


@dataclass
class Surroundings:
    arguments: Mapping[str, Argument] = field(default_factory=dict)  # by the tensor that was fed
    untrained: frozenset[str] = frozenset()  # the variables that no optimizer changes
    frozen: bool = False  # whether constants may be weights, since nothing marks those
    era: str = "TF1"  # what comments call the old framework
    inputs: Mapping[str, str] = field(default_factory=dict)  # the name for each fed tensor
    ranks: dict[Value, int] = field(default_factory=dict)  # as seen, where the graph has none
    constants: dict[str, Array] = field(default_factory=dict)
    _keys: Namespace = field(default_factory=Namespace)

    def argument(self, unknown: Unknown, label: str | None = None) -> Hole:
        name = self.arguments[unknown.tensor].name
        return Hole(f"1 - {name}" if unknown.complement else name, label or name, open=True)

    def is_weight(self, stored: Stored) -> bool:
        if "float" not in stored.dtype:
            return False
        if stored.kind != "constant":
            return True
        array = stored.value
        return self.frozen and array is not None and array.size > 4 and bool(np.ptp(array))

    def trains(self, stored: Stored) -> bool:
        return self.untrained.isdisjoint(stored.names) and (
            stored.kind != "constant" or self.frozen
        )

    def array(self, array: Array, name: str, dtype: str) -> Code:
        """A constant as a tensor."""
        maker = "tf.constant" if dtype == "string" else "ops.array"
        typed = [] if dtype == "float32" else [dtype]
        if dtype != "string" and array.size != 1 and (array == array.flat[:1]).all():
            filler, shape = array.flat[0] if array.size else 0, of(array.shape, "shape")
            if filler in (0, 1):
                return call("ops.ones" if filler else "ops.zeros", shape, *typed)
            return call("ops.full", shape, filler, dtype)
        if "int" in dtype and array.size > 4 and len(steps := np.unique(np.diff(array.flat))) == 1:
            start, step = int(array.flat[0]), int(steps[0])
            bounds = [start, start + step * array.size, step]
            counted = call(
                "ops.arange", *(bounds[1:2] if bounds[::2] == [0, 1] else bounds), dtype=dtype
            )
            return call("ops.reshape", counted, array.shape) if array.ndim > 1 else counted
        if is_long(array):
            return call(maker, self.filed(array, name), *typed)
        return call(maker, Hole(literal(array), snake(name.rpartition("/")[2])), *typed)

    def listed(self, items: Any, name: str) -> Code:
        """A setting that is a list, such as a vocabulary."""
        if not is_long(items):
            return of(items, name)
        return code(t"{self.filed(np.asarray(items), name)}.tolist()")

    def filed(self, array: Array, name: str) -> Code:
        array = array.astype(bytes) if array.dtype == object else array
        same = (key for key, known in self.constants.items() if _same(known, array))
        key = next(same, None) or self._keys.claim(snake(name, "constant"))
        self.constants[key] = array
        return code(t"CONSTANTS[{key:key}]")


def is_long(items: Any) -> bool:
    """Whether it is a list of numbers or of text that would not fit on a line."""
    if not isinstance(items, list | tuple | np.ndarray) or not np.iterable(items):
        return False
    array = np.asarray(items, object)
    if not all(
        isinstance(each, int | float | str | bytes) for each in array.flat[:LONGEST_LITERAL]
    ):
        return False
    return array.size > LONGEST_LITERAL or len(literal(items)) > LONGEST_LITERAL


def _same(a: Array, b: Array) -> bool:
    return a.dtype == b.dtype and np.array_equal(a, b)
