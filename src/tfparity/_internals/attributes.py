"""Swap an attribute of one Keras object while its step is traced for several replicas."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def swapped(target: Any, name: str, value: Any) -> Iterator[None]:
    # Written to `__dict__`, past the tracking that Keras does in `__setattr__`.
    before = {name: vars(target)[name]} if name in vars(target) else {}
    vars(target)[name] = value
    try:
        yield
    finally:
        del vars(target)[name]
        vars(target).update(before)
