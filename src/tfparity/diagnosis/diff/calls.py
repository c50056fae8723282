"""Call a layer of the port again, with other inputs, arguments or settings."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity._internals.layers import sublayers
from tfparity._internals.ops import on_each_op
from tfparity.checking.rig import Rig
from tfparity.graph.flow import Array
from tfparity.graph.noise import RANDOM
from tfparity.graph.runner import State
from tfparity.ports.port import is_library_object
from tfparity.ports.tracing import Call, Result, Trace

type Edits = Sequence[tuple[Any, str, Any]]  # a layer, its attribute, and another value


@contextmanager
def edited(edits: Edits) -> Iterator[None]:
    with ExitStack() as stack:
        for layer, name, value in edits:
            if name in vars(layer):  # past Keras, which would track a weight anew
                stack.callback(layer.__dict__.__setitem__, name, vars(layer)[name])
                layer.__dict__[name] = value
            else:
                stack.callback(setattr, layer, name, getattr(layer, name))
                setattr(layer, name, value)
        yield


def parts_of(layer: Any) -> list[Any]:
    """A layer and those inside it, such as its cell or its two directions."""
    return [layer, *sublayers(layer, recursive=True)]


def parameters_of(call: Call) -> list[str]:
    return list(inspect.signature(call.layer.call).parameters)


def arguments_of(call: Call) -> dict[str, Any]:
    """By name, the input first."""
    return dict(zip(parameters_of(call), call.args, strict=False)) | call.kwargs


@dataclass
class Replayer:
    rig: Rig
    trace: Trace
    result: Result
    state: State

    def __call__(
        self,
        call: Call,
        tensors: Mapping[str, Array] | None = None,
        edits: Edits = (),
        arguments: Mapping[str, Any] | None = None,
    ) -> list[Array]:
        """`tensors` replace the traced ones of those names."""

        def value(item: Any) -> Any:
            if tf.is_symbolic_tensor(item):
                given = (tensors or {}).get(item.name, self.result.tensors[item.name])
                return tf.identity(tf.convert_to_tensor(given, item.dtype))  # drops a hidden mask
            return tf.constant(item) if isinstance(item, np.ndarray) else item

        changes = dict(arguments or {})
        args = [changes.pop(n, x) for n, x in zip(parameters_of(call), call.args, strict=False)]
        args, kwargs = keras.tree.map_structure(
            value, [[*args, *call.args[len(args) :]], call.kwargs | changes]
        )
        parts = parts_of(call.layer)
        draws = any("seed_generator" in vars(part) for part in parts) and kwargs.get("training")
        draws = draws or (self.trace.draws and not is_library_object(call.layer))
        try:
            with edited(edits):
                if draws:
                    results = self._sharing_noise(lambda: call.layer(*args, **kwargs))
                else:
                    results = call.layer(*args, **kwargs)
        finally:
            if any(part.non_trainable_weights or vars(part).get("stateful") for part in parts):
                self.rig.port.forget(self.rig.trace)
                self.rig.load(self.state)
        return [np.asarray(x) for x in keras.tree.flatten(results) if tf.is_tensor(x)]

    def _sharing_noise(self, function: Callable[[], Any]) -> Any:
        """Only in a graph can an op's result be replaced."""

        def share(op: str, inputs: Any, _: Any, outputs: Any, **where: Any) -> Any:
            if op not in RANDOM or where.get("graph") is None:
                return None
            (own,) = outputs
            shared = tf.numpy_function(
                lambda shape: self.trace.noise.draw("replay", op, own.dtype, shape),
                inputs[:1],
                own.dtype,
            )
            return [tf.ensure_shape(shared, own.shape)]

        def traced() -> Any:
            with on_each_op(share):
                return function()

        return tf.function(traced, autograph=False).get_concrete_function()()
