"""The port as a graph of its own, with its variables and tables, that needs no Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfparity.checking.rig import Rig
from tfparity.errors import InputError
from tfparity.graph.flow import Array
from tfparity.graph.limits import all_nodes
from tfparity.ports.port import users_code

v1 = tf.compat.v1


class Core:
    """All its nodes are under `scope`. It takes and gives what the old graph's ends do."""

    def __init__(self, rig: Rig, specs: Sequence[Any], scope: str) -> None:
        with users_code("tracing the port for the export"):
            function = _traced(rig, specs)
        graph_def = function.graph.as_graph_def()
        if python := [node.name for node in all_nodes(graph_def) if "PyFunc" in node.op]:
            raise InputError(f"cannot export the port: {python[0]} calls Python")
        for node in all_nodes(graph_def):
            node.device = ""
        variables = {id(variable.handle): variable for variable in function.variables}
        held = [
            (inner, variables.get(id(outer), outer), _contents(outer, inner, variables))
            for outer, inner in function.graph.captures
        ]
        self.graph, self.fillers, self._values = tf.Graph(), list[str](), dict[Any, Array]()
        with self.graph.as_default(), tf.name_scope(scope):
            inputs = [v1.placeholder(spec.dtype, spec.shape, "input") for spec in specs]
            fed = {inner.name: outer for inner, outer in zip(function.inputs, inputs, strict=False)}
            fed |= {inner.name: self._hold(source, content) for inner, source, content in held}
            names = [tensor.name for tensor in function.outputs]
            outputs = tf.import_graph_def(graph_def, fed, names, name="model")
            self._saver = v1.train.Saver(allow_empty=True, sharded=True)
            initializer = v1.global_variables_initializer()
        self.inputs, self.outputs = [x.name for x in inputs], [x.name for x in outputs]
        self._session = v1.Session(graph=self.graph, config=v1.ConfigProto(device_count={"GPU": 0}))
        self._session.run([initializer, self.fillers], self._values)

    def _hold(self, source: Any, content: Any) -> Any:
        if isinstance(source, tf.Variable):
            # From a placeholder, so that the graph's file does not hold the weights again.
            start = v1.placeholder_with_default(tf.zeros(source.shape, source.dtype), source.shape)
            self._values[start] = content
            name = source.name.removesuffix(":0")
            return v1.Variable(start, source.trainable, name=name, use_resource=True).handle
        if source.dtype != tf.resource:
            return tf.constant(content, source.dtype)
        keys, values = (tf.constant(column, dtype) for column, dtype in content)
        table = tf.raw_ops.HashTableV2(
            key_dtype=keys.dtype, value_dtype=values.dtype, use_node_name_sharing=True
        )
        filler = tf.raw_ops.LookupTableImportV2(table_handle=table, keys=keys, values=values)
        self.fillers.append(filler.name)
        return table

    def run(self, fetches: Sequence[str], inputs: Sequence[Array]) -> dict[str, Array]:
        values = self._session.run(list(fetches), dict(zip(self.inputs, inputs, strict=True)))
        return dict(zip(fetches, values, strict=True))

    def save(self, folder: Path) -> Any:
        """Write the variables, and give the meta graph that restores them."""
        (folder / "variables").mkdir()
        with self.graph.as_default():
            self._session.run(v1.global_variables_initializer(), self._values)
            prefix = str(folder / "variables" / "variables")
            self._saver.save(self._session, prefix, write_meta_graph=False, write_state=False)
            return self._saver.export_meta_graph(clear_devices=True, strip_default_attrs=True)

    def close(self) -> None:
        self._session.close()


def _traced(rig: Rig, specs: Sequence[Any]) -> Any:
    signature, model = rig.setup.signature, rig.port.model
    examples = rig.batch(0).inputs

    def call(*inputs: Any) -> list[Any]:
        tensors = [inputs[index] for index in signature.order]
        for i, declared in enumerate(signature.declared):
            if None not in declared.shape[1:]:
                tensors[i] = tf.reshape(tensors[i], [-1, *declared.shape[1:]])
            tensors[i] = tf.cast(tensors[i], declared.dtype)
        result = signature.call(model, tensors, training=rig.setup.called_in_training)
        return [x for x in keras.tree.flatten(result) if tf.is_tensor(x)]

    # Where the old graph does not say how wide an input is, the check has worked it out.
    shapes = [spec.shape for spec in rig.setup.generator.inputs]
    if not rig.setup.any_rows:
        shapes = [list(example.shape) for example in examples]
    known = [tf.TensorSpec(shape, spec.dtype) for spec, shape in zip(specs, shapes, strict=True)]
    return tf.function(call).get_concrete_function(*known)


def _contents(outer: Any, inner: Any, variables: dict[int, Any]) -> Any:
    """Of something that the port's graph reads from outside: a variable, a constant or a table."""
    if id(outer) in variables:
        return variables[id(outer)].numpy()
    if outer.dtype != tf.resource:
        return outer.numpy()
    lookup = next((op for op in inner.consumers() if op.type == "LookupTableFindV2"), None)
    if lookup is None:
        raise InputError("cannot export the port: it holds a resource that is no variable or table")
    types = lookup.get_attr("Tin"), lookup.get_attr("Tout")
    columns = tf.raw_ops.LookupTableExportV2(table_handle=outer, Tkeys=types[0], Tvalues=types[1])
    return [(column.numpy(), column.dtype) for column in columns]
