"""The values of a simplified graph. Each has a `dtype`, such as "float32", and a `shape`."""

import typing
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfparity.graph.simplify.stored import Stored

type Mode = typing.Literal["inference", "training"]
type Shape = tuple[int | None, ...] | None  # None if even the rank is unknown
type Value = Op | Input | Stored | Literal | Size


@dataclass(frozen=True, eq=False)
class Input:
    """A tensor that is fed, by its name in the raw graph ("x:0"), or a parameter of a `Body`."""

    name: str
    dtype: str
    shape: Shape


@dataclass(frozen=True)
class Literal:
    """A scalar of any type, or a small array of integers, flags or bytes as nested tuples.

    A float has the digits that it was written with: 0.1, not 0.10000000149.
    """

    value: Any
    dtype: str

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.shape(self.value))


@dataclass(frozen=True)
class Size:
    """`tf.shape(of)[axis]`, where that is known only at run time. `axis` is not negative.

    A shape is a `Literal` if it is all known, and otherwise a "Pack" of scalars such as these.
    """

    of: Value
    axis: int
    dtype: typing.ClassVar[str] = "int32"
    shape: typing.ClassVar[tuple[int, ...]] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """One operation, and its result. Equal ops are one object, unless they draw random numbers.

    `type` is a TensorFlow op, with its inputs in TensorFlow's order (lists laid out flat) and its
    attributes under the op definition's names. Defaults are filled in; attributes that follow from
    the inputs, as `T` and `N` do, are left out. Types and text are `str`, and lists are tuples.
    An "Add" stands for every sum of two. These types are our own:

    - "Item" (op; `index`): one result of an op that has a list of results or several. Such an op is
      read only through items. Its `dtype` is "", and `results` has the type and shape of each.
    - "ByMode" (value in inference, value in training). Only the side in use is computed.
    - "Scan" (steps, *initial states, *sequences, *captured; `body`, `states`, `sequences`, `axis`).
      The body takes (step number, *states, *one slice of each sequence along `axis`) and gives
      (*next states, *outputs). The items are (*last states, *outputs stacked along `axis`).
    - "While" (*initial states, *captured; `condition`, `body`, `states`): any other loop. Both
      bodies take the states, and the items are the last ones. A `TensorArray` among them is a
      "variant" that `TensorList...` ops work on.
    - "Cond" (flag, *captured; `then`, `otherwise`): bodies without parameters. It has items.
    - "Lookup" (x, keys, values, default): a hash table that is filled from the graph.
    - "Assign", "AssignAdd", "AssignSub" (`Stored`, value): a write to a variable of either kind. As
      a value it is the variable's new one. Control edges are dropped, so ask for a write by name.
    """

    type: str
    inputs: tuple[Value, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""  # of the first raw node that it came from
    dtype: str = "float32"
    shape: Shape = None
    results: tuple[tuple[str, Shape], ...] = ()

    def __repr__(self) -> str:
        return f"<{self.type} {self.name} {self.shape}>"


@dataclass(frozen=True, eq=False)
class Body:
    """The inside of a loop or a branch. `ops` are in running order.

    They read the parameters, each other, any `Literal` or `Stored`, and values from outside. Those
    are read directly, as a closure would, and are also the last inputs of the op with this body.
    """

    parameters: tuple[Input, ...]
    results: tuple[Value, ...]
    ops: tuple[Op, ...]


def operands(value: Value) -> tuple[Value, ...]:
    match value:
        case Op():
            return value.inputs
        case Size():
            return (value.of,)
    return ()


def bodies(op: Op) -> list[Body]:
    return [attr for attr in op.attrs.values() if isinstance(attr, Body)]


def own_inputs(op: Op) -> tuple[Value, ...]:
    """An op's inputs without those that its bodies capture."""
    if not bodies(op):
        return op.inputs
    count = (op.type != "While") + op.attrs.get("states", 0) + op.attrs.get("sequences", 0)
    return op.inputs[:count]


def with_bodies(ops: Iterable[Op]) -> list[Op]:
    found = []
    for op in ops:
        found += [*with_bodies(each for body in bodies(op) for each in body.ops), op]
    return found


def walk(
    start: Iterable[Value], stop: Container[Value] = (), mode: Mode | None = None
) -> list[Value]:
    """All that `start` is computed from, operands first, without those in `stop` and behind them.

    Bodies are not entered. With a `mode`, only that side of a "ByMode" is followed.
    """
    done: dict[Value, None] = {}
    entered: set[Value] = set()
    stack = list(start)[::-1]
    while stack:
        value = stack[-1]
        if value in stop:
            stack.pop()
        elif value in entered:
            done[stack.pop()] = None
        else:
            entered.add(value)
            before = operands(value)
            if mode and isinstance(value, Op) and value.type == "ByMode":
                before = (before[mode == "training"],)
            stack += [other for other in reversed(before) if other not in entered]
    return list(done)


def ops_of(start: Iterable[Value], stop: Container[Value] = ()) -> list[Op]:
    return [value for value in walk(start, stop) if isinstance(value, Op)]


def stored_in(ops: Iterable[Op]) -> list[Stored]:
    """The arrays that these ops read, also inside their bodies."""
    found: dict[Stored, None] = {}
    for op in ops:
        read = [*op.inputs, *(result for body in bodies(op) for result in body.results)]
        found |= {value: None for value in read if isinstance(value, Stored)}
        for body in bodies(op):
            found |= dict.fromkeys(stored_in(body.ops))
    return list(found)
