"""What every contestant is given, and what it must offer."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tfparity.data.examples import take

ROWS = 20480  # 64 MB of images: more than a processor's cache holds, as with real data
PROBE_ROWS = 256


@dataclass
class Job:
    model: str
    batch_size: int
    device: str
    inputs: Any  # the distinct rows, which `data` repeats
    labels: Any
    kernel_settings: dict  # environment variables
    convolutional: bool = False
    arguments: dict = field(default_factory=dict)
    weights: dict = field(default_factory=dict)  # the common start, under TF1's names
    features: Any = None  # a table's rows as numbers, for the peers, which have no string ops

    def data(self, *, encoded=False, rows=ROWS):
        inputs = self.features if encoded and self.features is not None else self.inputs
        repeated = np.arange(rows) % len(self.labels)
        return take(inputs, repeated), self.labels[repeated]

    def probe(self, *, encoded=False):
        return self.data(encoded=encoded, rows=PROBE_ROWS)

    def batches(self, steps):
        """Shuffled row numbers [steps, batch size]."""
        order = np.random.default_rng(0).permutation(ROWS).astype(np.int32)
        return np.resize(order, (steps, self.batch_size))


@dataclass
class OldGraph:
    graph_def: bytes
    values: dict  # of its variables
    columns: list  # the tensors that take the inputs, and then the labels
    outputs: list
    loss: str
    train_ops: list
    feed: dict
    train_feed: dict


@dataclass
class RealJob:
    """A saved model and its port, on random rows."""

    model: str
    batch_size: int
    device: str
    inputs: list
    labels: list
    old: OldGraph
    port: Path
    kernel_settings: dict = field(default_factory=dict)

    def columns(self):
        return [*self.inputs, *self.labels]

    def data(self, rows=slice(None)):
        """As the port takes them. An autoencoder's labels are its inputs."""
        parts = [[column[rows] for column in part] for part in (self.inputs, self.labels)]
        x, y = (tuple(part) if part[1:] else part[0] for part in (parts[0], parts[1] or parts[0]))
        return x, y

    def probe(self):
        return self.data(slice(self.batch_size))

    def batches(self, steps):
        order = np.random.default_rng(0).permutation(len(self.inputs[0])).astype(np.int32)
        return np.resize(order, (steps, self.batch_size))


class Contestant(Protocol):
    """Made from `(job, threads)` in a process of its own. `threads` is `(per kernel, kernels)`."""

    def train(self, batches) -> float | None:
        """Take one step per row, and wait for the last. May return the seconds that count."""

    def loss(self, training) -> float:
        """On `job.probe()`."""

    def placement(self) -> tuple[str, int | None]:
        """The device that holds the weights, and the peak bytes there if it is a GPU."""
