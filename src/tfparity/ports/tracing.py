"""Trace the port into a graph, as `fit` does, noting which layer made each op."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from tfparity._internals.layers import cpu_kernels, on_each_gradient
from tfparity._internals.ops import on_each_op
from tfparity.errors import InputError
from tfparity.graph.assignments import changed_by
from tfparity.graph.editing import editors
from tfparity.graph.flow import COPIES, RESHAPES, Array, Flow, Node
from tfparity.graph.noise import RANDOM, Noise
from tfparity.graph.taps import Taps, without_taps
from tfparity.ports.port import Port, calling_line, users_code


@dataclass(eq=False)
class Call:
    """One call of a layer. Its tensors are those of the traced graph."""

    layer: Any
    args: Any
    kwargs: dict[str, Any]
    line: str | None
    outputs: list[str] = field(default_factory=list)


@dataclass
class Result:
    tensors: dict[str, Any]
    gradients: dict[int, Any]  # by the weight's index; sparse ones stay sparse

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self.tensors[name])


class Trace:
    """`step` as a graph that gives all its intermediate values, and draws from a shared `Noise`.

    Its outputs are what `step` returns, or else those of its first call of the model.
    """

    def __init__(
        self, port: Port, step: Callable[[list[Any]], Any], examples: list[Array], doing: str
    ) -> None:
        self.port, self.noise, self._step, self._doing = port, Noise(), step, doing
        try:
            with users_code(doing):
                self._trace(examples, any_rows=True)
        except InputError as first:
            # Some ports read the batch size from a static shape, or branch on a tensor.
            try:
                with users_code(doing):
                    self._trace(examples, any_rows=False)
            except InputError:
                raise first from first.__cause__
        self.graph_def = _plain_graph(self._graph)
        self.flow = Flow(self.graph_def)
        self.outputs = list(self.returned)  # what is compared

    def before_heads(self, indices: Iterable[int]) -> Self:
        """The same graph, with these outputs compared before their final softmax or sigmoid."""
        shortened = copy(self)
        shortened.outputs = list(self.returned)
        for i in indices:
            shortened.outputs[i] = self.flow.origin(self.returned[i], COPIES | RESHAPES).inputs[0]
        return shortened

    def _trace(self, examples: list[Array], *, any_rows: bool) -> None:
        self.any_rows, self.taps = any_rows, Taps()
        specs = [
            tf.TensorSpec((None, *x.shape[1:]) if any_rows else x.shape, _dtype(x))
            for x in examples
        ]
        step = self._step if any_rows else partial(tf.autograph.to_graph(_call), self._step)
        body = partial(self._body, step)
        function = tf.function(lambda *arguments: body(*arguments), autograph=False)
        self._function = function.get_concrete_function(specs, tf.TensorSpec([], tf.float32))

    def _body(self, step: Callable[[list[Any]], Any], arrays: list[Any], argument: Any) -> Any:
        self._graph, self._argument = tf.compat.v1.get_default_graph(), argument
        self._stack: list[Call] = []
        self._made: dict[str, tuple[Call | None, str | None]] = {}
        self.calls: list[Call] = []
        self.inputs = [array.name for array in arrays]
        self.returned: list[str] = []
        self.loss: str | None = None
        self.drawers: dict[str, tuple[Call | None, str | None]] = {}  # who made each random op
        self.draws: set[str] = set()  # the kinds of its random ops
        with self._watching():
            result = step(arrays)
        if result is not None:  # a model's own `__call__` may go on after `call`
            self._note_returned(result)
        handles = {id(weight.value.handle): i for i, weight in enumerate(self.port.weights)}
        captures = self._graph.captures
        self.weight_nodes = {handles[id(a)]: b.op.name for a, b in captures if id(a) in handles}
        watched = {tensor.name: tensor for tensor in self._watched()}
        self.watched = set(watched)
        return watched, {}

    def _watched(self) -> list[Any]:
        """What the outputs and the loss are made of, as far as it reads data or is a penalty.

        Constants are left out: the time that TensorFlow takes to fold them grows with the square
        of the depth.
        """
        ends = [*self.returned, *([self.loss] if self.loss else [])]
        queue = [self._graph.get_tensor_by_name(name) for name in ends]
        for call in self.calls:
            queue += filter(tf.is_symbolic_tensor, keras.tree.flatten([call.args, call.kwargs]))
        always = {tensor.name for tensor in queue}
        found = {tensor.name: tensor for tensor in queue}
        for tensor in queue:
            fresh = {t.name: t for t in tensor.op.inputs if t.name not in found}
            found |= fresh
            queue += fresh.values()

        of_data, of_weights = set(self.inputs), {f"{name}:0" for name in self.weight_nodes.values()}
        for operation in self._graph.get_operations():
            for dependants in (of_data, of_weights):
                if any(tensor.name in dependants for tensor in operation.inputs):
                    dependants.update(tensor.name for tensor in operation.outputs)
        scalars = {name for name in of_weights & found.keys() if found[name].shape.rank == 0}
        wanted = always | of_data | scalars
        plain = (t for t in found.values() if t.dtype not in (tf.resource, tf.variant))
        return [tensor for tensor in plain if tensor.name in wanted]

    @contextmanager
    def _watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(on_each_gradient(self._on_gradient))
            for layer in [self.port.model, *(layer for layer, _ in self.port.layers())]:
                recorder = partial(self._on_call, layer, layer.call)
                stack.enter_context(mock.patch.dict(vars(layer), call=recorder))
            stack.enter_context(on_each_op(self._on_op))
            yield

    def _on_call(self, layer: Any, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        if tf.compat.v1.get_default_graph() is not self._graph:
            return method(*args, **kwargs)  # in a loop's body, or while Keras infers shapes
        call = Call(layer, args, dict(kwargs), calling_line())
        self._stack.append(call)
        try:
            result = method(*args, **kwargs)
        finally:
            self._stack.pop()
        call.outputs = _names(result)
        if layer is not self.port.model:
            self.calls.append(call)
        elif not self.returned:
            self._note_returned(result)
        return result

    def _note_returned(self, result: Any) -> None:
        self.returned, self.structure = _names(result), result

    def _on_op(
        self, op: str, inputs: Any, attrs: Any, outputs: Any, op_name: str = "", graph: Any = None
    ) -> Any:
        call = self._stack[-1] if self._stack else None
        if graph is self._graph:
            own = call and call.layer is not self.port.model
            self._made[op_name] = call if own else None, calling_line()
        outer = graph
        while outer is not None and outer is not self._graph:
            outer = getattr(outer, "outer_graph", None) if outer.building_function else None
        if outer is None or graph.name == "scratch_graph":
            return None
        if op not in RANDOM:
            if op_name and "gradient_tape" not in op_name and "_grad" not in graph.name:
                self.taps.add_to_trace(op, op_name, inputs, outputs)
            return None
        self.draws.add(RANDOM[op])
        site, (original,) = f"{graph.name}/{op_name}", outputs
        shapes = [t.shape for t in keras.tree.flatten(call.args if call else []) if tf.is_tensor(t)]
        if original.shape.rank == 1 and shapes and shapes[0].rank and shapes[0][-1]:
            self.noise.widths[site] = shapes[0][-1]
        settings = dict(zip(attrs[::2], attrs[1::2], strict=True))
        self.noise.note_seeds(site, settings.get("seed", 0), settings.get("seed2", 0))
        self.drawers[site] = call, calling_line()

        def draw(_: Array, *operands: Array) -> Array:
            return self.noise.draw(site, op, original.dtype, *operands)

        # Reading an argument of the function keeps the draw from being folded into a constant.
        shared = tf.numpy_function(draw, [self._argument, *inputs], original.dtype, stateful=False)
        return [tf.ensure_shape(shared, original.shape)]

    def _on_gradient(self, target: Any, sources: Any, gradients: Any) -> Any:
        """The trace of a training step takes note of them."""
        return gradients

    @property
    def variables(self) -> list[Any]:
        return list(self._function.variables)

    @property
    def handles(self) -> dict[str, Any]:
        """Those of the variables and tables that it reads, by the name of their node."""
        captures = self._graph.captures
        return {inner.op.name: value for value, inner in captures if value.dtype == tf.resource}

    @cached_property
    def writes(self) -> list[tuple[Node, str]]:
        """Each op that changes a variable, with the node of that variable."""
        nodes = self.flow.nodes.values()
        return [(node, each.name) for node in nodes for each in changed_by(self.flow, node)[:1]]

    @cached_property
    def written_weights(self) -> set[int]:
        written = {name for _, name in self.writes}
        return {index for index, name in self.weight_nodes.items() if name in written}

    def shape(self, tensor: str) -> Any:
        return self._graph.get_tensor_by_name(tensor).shape

    def maker(self, node: Node) -> Call | None:
        """The innermost layer call in which the op was made."""
        return self._made.get(node.outermost.name, (None, None))[0]

    def line(self, node: Node) -> str | None:
        return self._made.get(node.outermost.name, (None, None))[1]

    def run(self, arrays: list[Array]) -> Result:
        return self._run(arrays, lambda tensors: self._function(tensors[:-1], tensors[-1]))

    def _run(self, arrays: list[Array], call: Callable[[list[Any]], Any]) -> Result:
        self.noise.begin_run()
        with users_code(self._doing):
            return Result(*call([*map(tf.constant, arrays), tf.zeros([])]))


def _plain_graph(graph: Any) -> Any:
    """Without our taps, and with the tensors that it captured as constants."""
    graph_def = without_taps(graph.as_graph_def())
    nodes, editor = {node.name: node for node in graph_def.node}, next(editors(graph_def))
    for value, inner in graph.captures:
        if value.dtype not in (tf.resource, tf.variant) and inner.op.type == "Placeholder":
            constant = tf.compat.v1.AttrValue(tensor=tf.make_tensor_proto(value.numpy()))
            editor.replace(nodes[inner.op.name], "Const", [], dtype=value.dtype, value=constant)
    return graph_def


def _names(tensors: Any) -> list[str]:
    return [tensor.name for tensor in keras.tree.flatten(tensors) if tf.is_symbolic_tensor(tensor)]


def _call(step: Callable[[list[Any]], Any], arrays: list[Any]) -> Any:
    return step(arrays)


def _dtype(array: Array) -> Any:
    return tf.string if array.dtype.kind in "OSU" else tf.as_dtype(array.dtype)


@contextmanager
def as_written(port: Any = None) -> Iterator[None]:
    """Run graphs on the CPU without rewriting them, which takes longer than the few runs save.

    Variables that a live `port` gets meanwhile, such as its metrics, go where its weights are.
    """
    before = tf.config.optimizer.get_experimental_options().get("disable_meta_optimizer", False)
    with ExitStack() as stack:
        if isinstance(port, keras.Model):
            home = (port.weights[0].value if port.weights else tf.Variable(0.0)).device
            stack.enter_context(tf.variable_creator_scope(partial(_create_on, home)))
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
        stack.callback(
            tf.config.optimizer.set_experimental_options, {"disable_meta_optimizer": before}
        )
        with tf.device("/CPU:0"), cpu_kernels(), np.errstate(all="ignore"):
            yield


def _create_on(device: str, create: Callable[..., Any], **arguments: Any) -> Any:
    with tf.device(device):
        return create(**arguments)
