"""What each TF1 program hands to `save.py`."""

from typing import Any, Callable, NamedTuple

import numpy as np

ROWS = 6


class Job(NamedTuple):
    inputs: dict  # the port's name for an input: the tensor
    labels: Any
    output: Any
    loss: Any
    train_op: Any
    batch: Callable  # from a RandomState to the inputs' values in order, then the labels'
    training: Any = None  # feeds for training mode
    inference: Any = None
    form: str = "checkpoint"  # or "saved_model", "pb" or "pbtxt"
    steps: int = 30


def normal(random, *shape):
    return random.normal(size=(ROWS, *shape)).astype(np.float32)


def uniform(random, *shape):
    return random.uniform(size=(ROWS, *shape)).astype(np.float32)


def ids(random, count, *shape):
    return random.randint(count, size=(ROWS, *shape)).astype(np.int32)
