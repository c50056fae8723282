"""Swap a layer's method for one with the same arithmetic, only while a step is traced."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras


@contextmanager
def replaced(target: Any, name: str, value: Any) -> Iterator[None]:
    # Written to `__dict__`, past the tracking that Keras does in `__setattr__`.
    before = {name: vars(target)[name]} if name in vars(target) else {}
    vars(target)[name] = value
    try:
        yield
    finally:
        del vars(target)[name]
        vars(target).update(before)


def all_layers(model: keras.Model) -> list[keras.Layer]:
    return list(model._flatten_layers())  # `model.layers` stops at the first custom layer


def layers_of(model: keras.Model, *kinds: Callable[..., Any]) -> list[keras.Layer]:
    """Layers of exactly these classes. What a subclass or a patched layer does is unknown."""
    return [
        layer for layer in all_layers(model) if type(layer) in kinds and "call" not in vars(layer)
    ]
