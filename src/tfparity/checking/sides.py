"""The TF1 graph and the port, set up to take the same weights, batches and random numbers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.checking.options import Options, by_name, name_of, names_of
from tfparity.checking.report import Report
from tfparity.checking.trials import batches, user_data
from tfparity.checking.trials.batches import Batch
from tfparity.checking.trials.states import revealing
from tfparity.errors import InputError
from tfparity.graph import endpoints, modes, training, weights
from tfparity.graph import inputs as sources
from tfparity.graph.flow import VARIABLES, Array
from tfparity.graph.original import Original
from tfparity.graph.runner import GraphRunner, State, TooSlowError
from tfparity.ports import calling
from tfparity.ports.port import Port, find_builder, sublayers
from tfparity.ports.tracing import Result, Trace
from tfparity.weights.layouts import Link, find_cells
from tfparity.weights.pairing import Choices, Pairer
from tfparity.weights.weight_map import map_links

LARGE = 5_000_000  # numbers in the weights, above which batches are fewer and smaller


class Sides:
    """`undo` takes back every change made to the port, and closes the Session."""

    def __init__(self, model: Original, port: Any, options: Options, undo: ExitStack) -> None:
        self.options, self.undo, self.report = options, undo, Report()
        builder = find_builder(port)
        self.port = Port(builder)
        self._read_graph(model)
        self._read_weights()
        self._bind(builder)
        self.training_inputs: dict[str, int] = {}  # where training has a network of its own
        self._loaded: dict[int, list[Any]] = {}
        self._revealing: tuple[Any, State] | None = None
        keep(undo, [weight.value for weight in self.port.model.variables])
        self.forward_in_training = False  # for a graph that has no inference mode
        self.headless: list[int] = []  # outputs compared before the port's softmax or sigmoid
        self.trace = self.trace_forward()
        self.pair()

    def guess(self, text: str) -> None:
        self.report.guesses.append(text)

    def _read_graph(self, model: Original) -> None:
        options = self.options
        named = [*names_of(options.inputs), *names_of(options.labels)]
        runner = self.runner = GraphRunner(model).fed_at(named)
        self.undo.callback(runner.close)
        self.given_feeds = modes.read_feeds(runner, by_name(options.feed))
        self.train_feeds = modes.read_feeds(runner, by_name(options.train_feed))
        self._find_training()

        inputs, outputs, labels = (
            [runner.find(name) for name in names_of(given)]
            for given in (options.inputs, options.output, options.labels)
        )
        fed = [*self.given_feeds, *self.train_feeds]
        self.ends = endpoints.find_endpoints(runner, self.loss, inputs, outputs, labels, fed)
        sources.require_usable(runner, self.ends, fed)
        self.outputs = list(self.ends.outputs)

        guessed, unknown = modes.complete_feeds(
            runner, self.outputs, self.given_feeds, training=False
        )
        if unknown:
            tensor = unknown[0]
            raise InputError(f"the graph does not say what {tensor} is: pass --feed {tensor}=VALUE")
        self.feeds = guessed | self.given_feeds
        for tensor, value in guessed.items():
            self.guess(f"--feed {tensor}={value}")
        self._row_counts = modes.row_counts(runner)

    def _find_training(self) -> None:
        flow = self.runner.flow
        self.trainings = training.find_trainings(self.runner)
        self.training = self.trainings[0] if len(self.trainings) == 1 else None
        self.loss = self.training.loss if self.training else None
        if self.options.loss is not None:
            self.loss = self.runner.find(name_of(self.options.loss))
            for each in self.trainings:
                if each.loss and flow.origin(each.loss) is flow.origin(self.loss):
                    self.training = each

    def _read_weights(self) -> None:
        flow, values, ends = self.runner.flow, self.runner.model.values, self.ends
        self.originals, constants = weights.graph_weights(flow, values, ends.inputs, self.outputs)
        if self.loss is not None and self.port.compiled:
            self.originals += self._weights_of_loss(self.loss)
        self.state: State = {**constants, **values}
        for part in (part for weight in self.originals for part in weight.parts):
            if part not in self.state and flow[part].op in VARIABLES:
                raise InputError(
                    f"the graph and the checkpoint are mismatched: no value for {part}"
                )
        self.shadows = training.shadows(values)
        self.state |= averaged(self.state, self.shadows, self.options.ema)
        self.large = sum(math.prod(weight.shape) for weight in self.originals) > LARGE

    def _weights_of_loss(self, loss: str) -> list[weights.Weight]:
        """Those that the outputs do not use, such as an auxiliary head's."""
        runner, known = self.runner, {weight.name for weight in self.originals}
        inputs = dict.fromkeys([*self.ends.inputs, *self.ends.loss_inputs])
        found, _ = weights.graph_weights(
            runner.flow, runner.model.values, inputs, [*self.outputs, loss]
        )
        found = [w for w in found if w.name not in known and w.required and w.uses]
        for weight in found:
            weight.only_in_training = True
        return found

    def _bind(self, builder: Any) -> None:
        runner, options = self.runner, self.options
        self.sources = [sources.describe_input(runner, tensor) for tensor in self.ends.inputs]
        signed = {tensor: key for key, tensor in runner.model.signature_inputs.items()}
        keys = [signed.get(t) or sources.key_of(runner, t) for t in self.ends.inputs]
        keyed = isinstance(options.inputs, Mapping)
        keys = list(options.inputs) if keyed else keys
        signature = calling.declared_signature(self.port.model, self.sources, keys)
        for source in self.sources:
            if source.shape is None and options.data is None:
                source.shape = [None]
                self.guess(f"{source.tensor} has no shape, so it is given one number a row")
        self.generator = batches.Generator(runner, self.sources)
        self.data: user_data.Examples | None = None
        if options.data is not None:
            labels = [t for t in self.ends.labels if t not in self.ends.inputs]
            self.data = user_data.read_data(options.data, self.sources, labels, keys)
        self.any_rows = True
        self.fixed_rows = next((s.shape[0] for s in self.sources if s.shape and s.shape[0]), None)
        self._try_several_rows()
        inputs = self.batch(0).inputs
        if signature is None:
            self.port, signature = calling.probe_signature(
                builder, self.port, self.sources, keys, inputs, keyed=keyed
            )
        self.signature, self.likeliest_order = signature, list(signature.order)
        told = {self.sources[i].kind for i in signature.order}
        self.generator.zero_is_padding = not told & {"lengths", "mask"}

    def _try_several_rows(self) -> None:
        """An input cut out of a graph for one example may, or may not, take a batch."""
        if self.runner.widened:
            batch = self.batch(0)
            try:
                values = self.run_tf1(self.outputs[:1], batch, self.state, training=False)
            except TooSlowError:
                raise
            except InputError:
                values = {}
            if not values or len(values[self.outputs[0]]) != len(batch.inputs[0]):
                self.fixed_rows = 1

    def batch(self, number: int, style: str = "normal") -> Batch:
        """A batch of the user's data if there is any, else a generated one."""
        # Two sizes tell a sum over the batch from a constant factor.
        varied = 2 if self.large else 5 + (number % 2 if self.any_rows else 0)
        rows = self.fixed_rows or self.options.batch_size or varied
        if self.data is None:
            return self.generator.make(rows, style, number)
        return user_data.cut_batch(self.data, self.generator, rows, style, number)

    def trace_forward(self) -> Trace:
        def step(tensors: list[Any]) -> Any:
            return self.signature.call(self.port.model, tensors, training=self.forward_in_training)

        trace = Trace(
            self.port, step, self.signature.select(self.batch(0).inputs), "calling the port"
        )
        self.any_rows &= trace.any_rows
        if not trace.outputs:
            raise InputError("the port returns no tensor")
        trace.stop_before_heads(self.headless)
        return trace

    def pair(self) -> None:
        model, trace = self.port.model, self.trace
        self.weights, self.owners = model.weights, self.port.owners()
        self.ported = []
        for i, variable in enumerate(self.weights):
            nodes = [trace.weight_nodes[i]] if i in trace.weight_nodes else []
            trained = variable.trainable and bool(self.runner.model.values)
            self.ported.append(
                weights.Weight(str(i), tuple(variable.shape), nodes, trained=trained)
            )
        weights.describe(trace.flow, self.ported, trace.inputs, trace.outputs)
        self.cells = find_cells(sublayers(model, recursive=True), self.weights)
        self.pairer = Pairer(
            self.runner.flow,
            self.originals,
            [w for w, v in zip(self.ported, self.weights, strict=True) if "float" in v.dtype],
            [weight.path for weight in self.weights],
            [cell for _, cell in self.cells],
            map_links(self.options.weight_map, self.port, self.originals),
        )
        self.choose(Choices())

    def choose(self, choices: Choices) -> None:
        self.choices, self.pairing = choices, self.pairer.pair(self.signature.order, choices)

    def revealing_state(self) -> State:
        """The saved state, with weights that make every layer matter."""
        key = frozenset(self.pairing.taken), len(self.state)
        if self._revealing is None or self._revealing[0] != key:
            self._revealing = key, revealing(self.state, self.links)
        return self._revealing[1]

    @property
    def links(self) -> list[Link]:
        return list(self.pairing.links.values())

    def layer_of(self, index: int) -> Any:
        return self.owners.get(id(self.weights[index]))

    def load(self, state: Mapping[str, Array]) -> None:
        """Give the port TF1's weights. Those that it already has from the same arrays are kept."""
        for link in self.links:
            made_of = [link, *(state[part] for part in link.parts)]
            if list(map(id, made_of)) != list(map(id, self._loaded.get(link.index, []))):
                variable = self.weights[link.index].value
                variable.assign(tf.cast(link.value(state), variable.dtype), read_value=False)
                self._loaded[link.index] = made_of

    def forget(self, *, trained: bool) -> None:
        """Note that the port ran, and may have changed its weights."""
        for index, weight in enumerate(self.weights):
            if trained or not weight.trainable:
                self._loaded.pop(index, None)

    def run_port(
        self, trace: Trace, batch: Batch, state: Mapping[str, Array], gradient_scale: float = 1.0
    ) -> Result:
        self.load(state)
        trace.noise.seed = batch.seed
        trains = trace is not self.trace
        arrays = self.signature.select(batch.inputs) + (batch.labels if trains else [])
        try:
            return trace.run(arrays, gradient_scale)
        finally:
            self.forget(trained=trains)

    def tf1_feeds(self, batch: Batch, *, training: bool) -> dict[str, Array]:
        feeds = {tensor: np.asarray(len(batch.inputs[0])) for tensor in self._row_counts}
        feeds |= dict(zip(self.ends.inputs, batch.inputs, strict=True))
        if not training:
            return feeds | self.feeds
        feeds |= {tensor: batch.inputs[i] for tensor, i in self.training_inputs.items()}
        feeds |= {s.tensor: y for s, y in zip(self.generator.labels, batch.labels, strict=True)}
        return feeds | self.train_feeds

    def run_tf1(
        self, fetches: Sequence[str], batch: Batch, state: Mapping[str, Array], *, training: bool
    ) -> dict[str, Array]:
        self.runner.noise.seed = batch.seed
        return self.runner.run(fetches, self.tf1_feeds(batch, training=training), state)


def keep(undo: ExitStack, variables: Iterable[Any]) -> None:
    """Put these variables back, at the end, as they are now."""
    saved = [(variable, variable.read_value()) for variable in variables]
    undo.callback(lambda: [variable.assign(value) for variable, value in saved])


def averaged(state: State, shadows: Mapping[str, str], ema: bool | None) -> State:
    if ema and not shadows:
        raise InputError("--ema was given, but the TF1 model has no moving averages of its weights")
    return {name: state[shadow] for name, shadow in shadows.items() if ema}
