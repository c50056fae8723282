"""Trace the port's `train_step`, with a hand on what each `GradientTape` gives its optimizer."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfparity._internals.optimizers import on_each_apply
from tfparity.errors import InputError
from tfparity.graph.flow import Array
from tfparity.ports.port import Port
from tfparity.ports.pruning import Pruned
from tfparity.ports.tracing import Result, Trace

MOST_TAPES = 16


class Factors(NamedTuple):
    """On the gradients of a tape, and on their weights, between the tape and the optimizer."""

    gradients: float = 1.0
    weights: float = 1.0


@dataclass
class Tape:
    """One loss that the step differentiates."""

    loss: str
    weights: set[int] = field(default_factory=set)  # those that get a gradient, by index


class Part(NamedTuple):
    """Less than a whole run, which holds every activation and writes every weight."""

    run: Callable[[list[Array]], Result]
    ops: Pruned


class StepTrace(Trace):
    """A run gives its gradients by tape and weight. `steerable` weights take `Factors.weights`."""

    def __init__(
        self,
        port: Port,
        step: Callable[[list[Any]], Any],
        examples: list[Array],
        steerable: Collection[int],
    ) -> None:
        self._steerable = steerable
        self._factors = tf.Variable(np.ones((MOST_TAPES, 2), np.float32), trainable=False)
        self._probes: list[None] = []  # copies of the trace share it
        super().__init__(port, step, examples, "the port's train_step")

    @property
    def losses(self) -> list[str]:
        return [tape.loss for tape in self.tapes]

    @property
    def probing(self) -> bool:
        """Whether the present run is one of which only the update is compared."""
        return bool(self._probes)

    @contextmanager
    def probe(self) -> Iterator[None]:
        self._probes.append(None)
        try:
            yield
        finally:
            self._probes.pop()

    @contextmanager
    def steered(self, factors: dict[int, Factors]) -> Iterator[None]:
        """`factors` are by the number of the tape."""
        self._factors.assign([factors.get(number, Factors()) for number in range(MOST_TAPES)])
        try:
            yield
        finally:
            self._factors.assign(np.ones(self._factors.shape, np.float32))

    def part(self, tensors: Collection[str], *, gradients: bool = True, update: bool) -> Part:
        """A run that gives only these tensors, and may skip the gradients and the update."""
        watched, taped = self._function.structured_outputs
        places = {id(tensor): place for place, tensor in enumerate(self._graph.outputs)}
        wanted = {name: watched[name] for name in tensors}, taped if gradients else {}
        flat = tf.nest.flatten(wanted, expand_composites=True)
        idle = [] if update else self._stepped()
        pruned = Pruned(self._function, [places[id(t)] for t in flat if t is not None], idle)

        def call(given: list[Any]) -> Any:
            results = iter(pruned.call(given))
            filled = [None if tensor is None else next(results) for tensor in flat]
            return tf.nest.pack_sequence_as(wanted, filled, expand_composites=True)

        return Part(lambda arrays: self._run(arrays, call), pruned)

    def _stepped(self) -> list[Any]:
        """The weights that get a gradient, and their slots. Not counters, which may seed noise."""
        weights = [self.port.weights[index] for tape in self.tapes for index in tape.weights]
        slots = [v for each in set(self.optimizers.values()) for v in each.variables if v.ndim]
        return [variable.value for variable in (*weights, *slots)]

    @property
    def sparse_gradients(self) -> list[int]:
        return [i for (_, i), g in self._taped.items() if isinstance(g, tf.IndexedSlices)]

    @property
    def gradient_tensors(self) -> list[str]:
        """As the tapes give them."""
        taped = self._taped.values()
        return [(g.values if isinstance(g, tf.IndexedSlices) else g).name for g in taped]

    @property
    def variables(self) -> list[Any]:
        return [variable for variable in super().variables if variable is not self._factors]

    def node_of(self, variable: Any) -> str | None:
        """Where a `tf.Variable` enters the graph. `variables` lacks those used by handle only."""
        return self._captured.get(id(variable.handle))

    @cached_property
    def _captured(self) -> dict[int, str]:
        return {id(outer): inner.op.name for outer, inner in self._graph.captures}

    def _body(self, step: Callable[[list[Any]], Any], arrays: list[Any], argument: Any) -> Any:
        self.tapes: list[Tape] = []
        self._taped: dict[tuple[int, int], Any] = {}
        self._targets: list[list[int]] = []
        self.optimizers: dict[int, Any] = {}  # the one that steps each weight, by its index
        with on_each_apply(self._on_apply):
            watched, _ = super()._body(step, arrays, argument)
        return watched, self._taped

    def _on_apply(self, optimizer: Any, weights: list[Any]) -> None:
        indices = self._indices()
        self.optimizers |= {indices[id(w)]: optimizer for w in weights if id(w) in indices}

    def _indices(self) -> dict[int, int]:
        weights = self.port.weights
        return {id(form): i for i, weight in enumerate(weights) for form in (weight, weight.value)}

    def _watched(self) -> list[Any]:
        # A step with no tape has no loss, but it still takes labels, which `loss` tells.
        found: dict[str, Any] = {}
        for loss in reversed(self.losses or [tf.zeros([]).name]):
            self.loss = loss
            found |= {tensor.name: tensor for tensor in super()._watched()}
        return list(found.values())

    def _on_gradient(self, target: Any, sources: Any, gradients: Any) -> Any:
        if tf.compat.v1.get_default_graph() is not self._graph:
            return gradients  # inside a loop or a branch, which hands out none of its tensors
        weights, indices = self.port.weights, self._indices()
        flat, factors = tf.nest.flatten(gradients), None
        for place, source in enumerate(tf.nest.flatten(sources)):
            index = indices.get(id(source))
            if index is None or flat[place] is None:
                continue
            if factors is None:
                number = self._tape_of(target)
                factors = Factors(*tf.unstack(self._factors[number]))
            self.tapes[number].weights.add(index)
            self._taped[number, index] = flat[place]
            flat[place] = _scaled(flat[place], factors.gradients)
            if index in self._steerable:
                variable = weights[index].value
                scaled = variable * tf.cast(factors.weights, variable.dtype)
                variable.assign(scaled, read_value=False)
        return tf.nest.pack_sequence_as(gradients, flat)

    def _tape_of(self, target: Any) -> int:
        """One loss may be differentiated in parts, as for a rate for each group of weights."""
        terms = tf.nest.flatten(target)
        if (key := list(map(id, terms))) not in self._targets:
            if len(self.tapes) == MOST_TAPES:
                raise InputError(f"the port's train_step has over {MOST_TAPES} losses")
            self._targets.append(key)
            self.tapes.append(Tape(tf.add_n([tf.reduce_sum(term) for term in terms]).name))
        return self._targets.index(key)


def _scaled(gradient: Any, factor: Any) -> Any:
    """A factor of 0 gives 0 even for a NaN."""
    if isinstance(gradient, tf.IndexedSlices):
        values = _scaled(gradient.values, factor)
        return tf.IndexedSlices(values, gradient.indices, gradient.dense_shape)
    return tf.math.multiply_no_nan(gradient, tf.cast(factor, gradient.dtype))
