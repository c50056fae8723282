"""The two runners, and the setup that says what is compared with what."""

import math
from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tfparity.checking.options import Options
from tfparity.checking.port_runner import PortRunner
from tfparity.checking.samples import user_data
from tfparity.checking.samples.batches import Batch, Generator
from tfparity.checking.samples.states import revealing
from tfparity.errors import InputError
from tfparity.graph.endpoints import Endpoints
from tfparity.graph.flow import Array
from tfparity.graph.inference_form import InferenceForm
from tfparity.graph.runner import GraphRunner, State
from tfparity.graph.training import Training
from tfparity.graph.weights import Weight
from tfparity.ports.calling import Signature
from tfparity.ports.step_trace import Part
from tfparity.ports.tracing import Result, Trace
from tfparity.weights.layouts import Link
from tfparity.weights.pairing import Pairing

LARGE = 5_000_000  # numbers in the weights or in one row, above which batches are fewer and smaller


@dataclass(frozen=True)
class Old:
    """The old graph, ready to run, with what was read from it."""

    runner: GraphRunner
    ends: Endpoints
    trainings: list[Training]
    training: Training | None  # the one that is checked
    loss: str | None
    weights: list[Weight]
    state: State  # as saved
    shadows: dict[str, str]  # for each averaged variable, the variable that holds its average
    inference: InferenceForm | None = None  # of a graph that was saved in training mode

    _revealed: dict[frozenset[str], State] = field(default_factory=dict)

    @cached_property
    def large(self) -> bool:
        rows = [(self.runner.shape(tensor) or [])[1:] for tensor in self.ends.inputs]
        shapes = [weight.shape for weight in self.weights], [[n or 1 for n in row] for row in rows]
        return any(sum(map(math.prod, each)) > LARGE for each in shapes)

    def revealing_state(self, pairing: Pairing) -> State:
        """The saved state, with weights that make every paired layer matter."""
        key = frozenset(pairing.taken)
        if key not in self._revealed:
            self._revealed.clear()
            self._revealed[key] = revealing(self.state, pairing.links.values())
        return self._revealed[key]


@dataclass(frozen=True, kw_only=True)
class Setup:
    generator: Generator
    data: user_data.Examples | None = None
    rows: int | None = None  # of every batch, if either side or the user fixes them
    any_rows: bool = True  # whether the port was traced for batches of any size
    signature: Signature
    outputs: list[str]
    headless: Sequence[int] = ()  # outputs compared before the port's softmax or sigmoid
    row_counts: list[str]  # placeholders that are told the size of the batch
    feeds: dict[str, Array]  # in inference
    train_feeds: dict[str, Array] = field(default_factory=dict)
    training_inputs: dict[str, int] = field(default_factory=dict)  # of a copy made for training
    pairing: Pairing = field(default_factory=Pairing)
    spare: Sequence[Link] = ()  # for the port's weights that no output and no loss reads
    called_in_training: bool = False  # the mode of a plain call, on both sides

    @cached_property
    def links(self) -> list[Link]:
        return list(self.pairing.links.values())


@dataclass(frozen=True)
class Rig:
    """Both sides, set to take the same weights, batches and random numbers.

    A search or a trial makes another rig with `using`, and never edits one.
    """

    old: Old
    port: PortRunner
    options: Options
    setup: Setup

    def using(self, **changes: Any) -> Rig:
        return replace(self, setup=replace(self.setup, **changes))

    def batch(self, number: int, style: str = "normal") -> Batch:
        setup = self.setup
        # Two sizes tell a sum over the batch from a constant factor.
        rows = setup.rows or (2 if self.old.large else 5 + (number % 2 if setup.any_rows else 0))
        return user_data.next_batch(setup.data, setup.generator, rows, style, number)

    @cached_property
    def revealing_state(self) -> State:
        return self.old.revealing_state(self.setup.pairing)

    @cached_property
    def trace(self) -> Trace:
        """A plain call of the port."""
        signature, training = self.setup.signature, self.setup.called_in_training
        examples = signature.select(self.batch(0).inputs)
        trace = self.port.trace_call(signature, examples, training=training)
        if not trace.returned:
            raise InputError("the port returns no tensor")
        return trace.before_heads(self.setup.headless)

    def load(self, state: Mapping[str, Array]) -> None:
        self.port.load([*self.setup.links, *self.setup.spare], state)

    def run_port(
        self, trace: Trace, batch: Batch, state: Mapping[str, Array], part: Part | None = None
    ) -> Result:
        self.load(state)
        trace.noise.seed = batch.seed
        trains = trace.loss is not None
        arrays = self.setup.signature.select(batch.inputs) + (batch.labels if trains else [])
        try:
            return (part or trace).run(arrays)
        finally:
            self.port.forget(trace, part)

    def feeds(self, batch: Batch, *, training: bool) -> dict[str, Array]:
        setup = self.setup
        feeds = {tensor: np.asarray(len(batch.inputs[0])) for tensor in setup.row_counts}
        feeds |= dict(zip(self.old.ends.inputs, batch.inputs, strict=True))
        if not training:
            return feeds | setup.feeds | (self.old.inference.feeds if self.old.inference else {})
        feeds |= {tensor: batch.inputs[i] for tensor, i in setup.training_inputs.items()}
        feeds |= {s.tensor: y for s, y in zip(setup.generator.labels, batch.labels, strict=True)}
        return feeds | setup.train_feeds

    def run_old(
        self, fetches: Sequence[str], batch: Batch, state: Mapping[str, Array], *, training: bool
    ) -> dict[str, Array]:
        runner, form = self.old.runner, None if training else self.old.inference
        runner.noise.seed, runner.noise.fixed = batch.seed, form.draws if form else {}
        try:
            return runner.run(fetches, self.feeds(batch, training=training), state)
        finally:
            runner.noise.fixed = {}
