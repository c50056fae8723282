"""Run a layer whose source is lost from the functions that its SavedModel traced."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from tfparity.errors import InputError
from tfparity.graph.editing import Editor
from tfparity.graph.limits import all_nodes, named_functions
from tfparity.graph.parts import needed_for, part_of
from tfparity.graph.safety import sanitize
from tfparity.sources.inlining import inline_calls
from tfparity.sources.keras2.tracked import Tracked

WITH_LOSSES = "call_and_return_all_conditional_losses"


class Functions:
    """The objects and functions of one SavedModel."""

    def __init__(self, meta: Any, tracked: Tracked) -> None:
        self.objects, self.tracked = meta.object_graph_def, tracked
        self._graph_def = meta.graph_def
        self._library = {f.signature.name: f for f in meta.graph_def.library.function}
        self._constants = {node.name: node for node in meta.graph_def.node if node.op == "Const"}

    def children(self, index: int) -> dict[str, int]:
        return {child.local_name: child.node_id for child in self.objects.nodes[index].children}

    def members(self, index: int, name: str) -> list[int]:
        """The items of a list that a layer has."""
        found = self.children(index).get(name)
        return [] if found is None else list(self.children(found).values())

    def traces(self, index: int) -> dict[str, Any]:
        names = self.objects.nodes[index].function.concrete_functions
        return {name: self.objects.concrete_functions[name] for name in names}

    def vocabulary(self, layer: int) -> list[Any] | None:
        """Of a lookup layer whose table is filled from two constants: its words, and their ids."""
        index = self.children(layer).get("_lookup_layer", layer)
        for name in ("lookup_table", "_initialize"):
            if (index := self.children(index).get(name, -1)) < 0:
                return None
        bound = (i for trace in self.traces(index).values() for i in trace.bound_inputs)
        match [self._constant(i) for i in bound if self.objects.nodes[i].HasField("constant")]:
            case [words, ids]:
                ordered = words[np.argsort(ids)].tolist()
                return [x.decode(errors="replace") if isinstance(x, bytes) else x for x in ordered]
        return None

    def _constant(self, index: int) -> Any:
        name = self.objects.nodes[index].constant.operation
        return tf.make_ndarray(self._constants[name].attr["value"].tensor)

    def body(self, name: str) -> tuple[Any, list[str]]:
        """A function as a graph of plain ops, fed at `argument_0` and on, and its results."""
        signature = self._library[name].signature
        whole = tf.compat.v1.GraphDef(versions=self._graph_def.versions)
        types = [tf.as_dtype(argument.type) for argument in signature.input_arg]
        editor = Editor(whole.node, in_function=False)
        inputs = [
            editor.add(f"argument_{i}", "Placeholder", [], dtype=t) for i, t in enumerate(types)
        ]
        call = whole.node.add(name="results", op="StatefulPartitionedCall", input=inputs)
        call.attr["f"].func.name = name
        call.attr["Tout"].list.type[:] = [result.type for result in signature.output_arg]
        whole.library.function.extend(self._called(name))
        renamed = inline_calls(whole)
        results = [renamed[f"results:{i}"] for i in range(len(signature.output_arg))]
        safe, refused = sanitize(part_of(whole, needed_for(whole, [*inputs, *results])), {})
        if refused:
            raise InputError(f"it needs {next(iter(refused.values()))}")
        return safe, results

    def _called(self, name: str) -> list[Any]:
        found = {name: self._library[name]}
        queue = list(found.values())
        for function in queue:
            for inner in (x for node in function.node_def for x in named_functions(node.attr)):
                if inner not in found and inner in self._library:
                    queue.append(found.setdefault(inner, self._library[inner]))
        return queue

    def run(self, name: str, trace: Any, arguments: list[Any], variables: Mapping[int, Any]) -> Any:
        for index in trace.bound_inputs:
            node = self.objects.nodes[index]
            if index in variables:
                arguments = [*arguments, variables[index].handle]
            elif node.HasField("constant"):
                arguments = [*arguments, tf.constant(self._constant(index))]
            else:
                raise InputError("it holds a lookup table or another resource")
        body, results = self.body(name)
        fed = {f"argument_{i}:0": tensor for i, tensor in enumerate(arguments)}
        tensors = tf.import_graph_def(body, fed, results, name="saved")
        return _packed(trace.output_signature, iter(tensors))


class StandIn(tf_keras.layers.Layer):
    def __init__(self, functions: Functions, index: int, **settings: Any) -> None:
        super().__init__(autocast=False, **settings)
        object.__setattr__(self, "_functions", functions)
        object.__setattr__(self, "saved_variables", {})  # by their place among the saved objects
        self._index = index

    def build(self, _: Any) -> None:
        functions = self._functions
        trained = functions.members(self._index, "trainable_variables")
        for index in dict.fromkeys([*trained, *functions.members(self._index, "variables")]):
            saved = functions.objects.nodes[index].variable
            self.saved_variables[index] = self.add_weight(
                saved.name.removeprefix(f"{self.name}/") or "variable",
                tf.TensorShape(saved.shape),
                tf.as_dtype(saved.dtype),
                "zeros",
                trainable=index in trained,
            )
        for index in functions.members(self._index, "regularization_losses"):
            for name, trace in functions.traces(index).items():
                self.add_loss(functions.run(name, trace, [], self.saved_variables))

    def call(
        self, inputs: Any, *others: Any, training: Any = None, mask: Any = None, **named: Any
    ) -> Any:
        functions = self._functions
        given = [x for x in tf.nest.flatten([inputs, others, named, mask]) if tf.is_tensor(x)]
        traces = functions.traces(functions.children(self._index)[WITH_LOSSES])
        fitting = {name: trace for name, trace in traces.items() if _takes(trace, given)}
        if not fitting:
            raise InputError(f"{self.name} was saved for other inputs")
        ranked = sorted(fitting, key=lambda name: _count_flags(fitting[name]))
        inferring, learning = ranked[0], ranked[-1]

        def run(name: str) -> Any:
            return functions.run(name, fitting[name], given, self.saved_variables)

        if _ops(functions.body(inferring)[0]) == _ops(functions.body(learning)[0]):
            outputs, losses = run(inferring)
        elif not tf.is_tensor(training):
            outputs, losses = run(learning if training else inferring)
        else:
            outputs, losses = tf.cond(training, lambda: run(learning), lambda: run(inferring))
        for loss in losses:
            self.add_loss(loss, inputs=True)
        return outputs


def _ops(graph_def: Any) -> list[str]:
    return [
        f"{node.op} {node.attr.get('is_training')} {node.attr.get('value')}"
        for node in all_nodes(graph_def)
    ]


def _leaves(value: Any) -> Iterator[Any]:
    """Of a saved structure, in the order of a function's arguments."""
    kind = value.WhichOneof("kind")
    if kind in ("list_value", "tuple_value"):
        parts = list(getattr(value, kind).values)
    elif kind == "dict_value":
        parts = [part for _, part in sorted(value.dict_value.fields.items())]
    else:
        parts = []
        yield value
    for part in parts:
        yield from _leaves(part)


def _takes(trace: Any, tensors: list[Any]) -> bool:
    leaves = _leaves(trace.canonicalized_input_signature)
    specs = [leaf.tensor_spec_value for leaf in leaves if leaf.HasField("tensor_spec_value")]
    return len(specs) == len(tensors) and all(
        tf.TensorSpec(tf.TensorShape(spec.shape), spec.dtype).is_compatible_with(tensor)
        for spec, tensor in zip(specs, tensors, strict=True)
    )


def _count_flags(trace: Any) -> int:
    """Keras traces a call twice, with `training` the only argument that differs."""
    return sum(leaf.bool_value for leaf in _leaves(trace.canonicalized_input_signature))


def _packed(value: Any, tensors: Iterator[Any]) -> Any:
    match value.WhichOneof("kind"):
        case "list_value" | "tuple_value" as kind:
            return [_packed(part, tensors) for part in getattr(value, kind).values]
        case "dict_value":
            return {
                k: _packed(part, tensors) for k, part in sorted(value.dict_value.fields.items())
            }
        case "tensor_spec_value":
            tensor = next(tensors)
            tensor.set_shape(tf.TensorShape(value.tensor_spec_value.shape))
            return tensor
    raise InputError("it gives something other than tensors")
