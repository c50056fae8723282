"""Find the port's optimizers: the compiled one, those it wraps, and those kept as attributes."""

from typing import Any

import keras

from tfparity._internals.layers import sublayers
from tfparity._internals.optimizers import built_for, own_variables
from tfparity.ports.port import users_code


def optimizers_of(model: Any) -> list[Any]:
    """A wrapper comes before those that it wraps."""
    found: dict[int, Any] = {}
    queue = [model, *sublayers(model, recursive=True)]
    for holder in queue:
        for value in vars(holder).values():
            values = value.values() if isinstance(value, dict) else value
            for thing in values if isinstance(value, dict | list | tuple) else [value]:
                if isinstance(thing, keras.Optimizer) and id(thing) not in found:
                    found[id(thing)] = thing
                    queue.append(thing)
    return list(found.values())


def start_afresh(optimizers: list[Any]) -> None:
    """An optimizer that has trained no longer shows how it starts. A copy of it does."""
    for optimizer in optimizers:
        if int(optimizer.iterations):
            with users_code("copying the port's optimizer"):
                twin = type(optimizer).from_config(optimizer.get_config())
                twin.build(built_for(optimizer))
            for variable, fresh in zip(own_variables(optimizer), own_variables(twin), strict=True):
                variable.assign(fresh)
