"""Give a built port the old model's weights, and leave it at the end as it was."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any

import tensorflow as tf

from tfparity.graph.flow import Array
from tfparity.memory import page_out
from tfparity.ports.calling import Signature
from tfparity.ports.port import Port
from tfparity.ports.snapshots import keep
from tfparity.ports.step_trace import Part
from tfparity.ports.tracing import Trace
from tfparity.weights.layouts import Link


class PortRunner:
    """`undo` takes back every change made to the port."""

    def __init__(self, code: Port, undo: ExitStack) -> None:
        self.code, self.model, self.undo = code, code.model, undo
        self.weights = code.weights
        self._owners = code.owners()
        self._loaded: dict[int, list[Any]] = {}
        self._traces: dict[tuple[Any, ...], Trace] = {}
        if not code.is_disposable:
            keep(undo, [variable.value for variable in (*self.model.variables, *self.weights)])

    def layer_of(self, index: int) -> Any:
        return self._owners.get(id(self.weights[index]))

    def trace_call(self, signature: Signature, examples: list[Array], *, training: bool) -> Trace:
        def step(tensors: list[Any]) -> Any:
            return signature.call(self.model, tensors, training=training)

        key: tuple[Any, ...] = (training, *((x.shape[1:], x.dtype.kind) for x in examples))
        if key in self._traces and not self._traces[key].any_rows:
            key = (*key, len(examples[0]))
        if key not in self._traces:
            self._traces[key] = Trace(self.code, step, examples, "calling the port")
        return self._traces[key]

    def drop_traces(self) -> None:
        """Note that a layer's settings have changed."""
        self._traces.clear()

    def load(self, links: Iterable[Link], state: Mapping[str, Array]) -> None:
        """Weights that the port already has from the same arrays are kept."""
        for link in links:
            made_of = [link, *(state[part] for part in link.parts)]
            if list(map(id, made_of)) != list(map(id, self._loaded.get(link.index, []))):
                variable = self.weights[link.index].value
                variable.assign(tf.cast(link.value(state), variable.dtype), read_value=False)
                self._loaded[link.index] = made_of
        page_out()

    def forget(self, ran: Trace | None = None, part: Part | None = None) -> None:
        """Note that this trace ran, or that part of it, or else that any weight has changed."""
        written = ran.written_weights if ran and ran.loss is None else None
        for index, weight in enumerate(self.weights):
            may_change = not weight.trainable or written is None or index in written
            if part.ops.may_write(weight.value) if part else may_change:
                self._loaded.pop(index, None)
