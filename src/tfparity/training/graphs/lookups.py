"""Look strings up once for all rows, so that the step is numeric and XLA can compile it."""

from collections.abc import Callable

import keras
import tensorflow as tf

from tfparity._internals.layers import sublayers
from tfparity.training.graphs.replay import Values, replay
from tfparity.training.graphs.traced import Columns, Traced, ancestors, specs_of

type Encode = Callable[[Columns], Columns]


def without_lookups(step: Traced, model: keras.Model) -> tuple[Traced, Encode]:
    """A step on ids in place of strings, and what turns any number of rows into its inputs."""
    tables = _fixed_tables(step, model)
    lookups = [
        op
        for column in step.inputs
        for op in sorted(step.readers(column), key=lambda op: op.name)
        if op.type == "LookupTableFindV2"
        and op.inputs[0].name in tables
        and op.inputs[2].op.type == "Const"
    ]
    if not lookups:
        return step, list
    places = {column.name: place for place, column in enumerate(step.inputs)}
    kept = [column for column in step.inputs if step.readers(column) - {*lookups}]

    def encode(columns: Columns) -> Columns:
        ids = [
            tables[table.name].lookup(columns[places[keys.name]])
            for table, keys, _ in (op.inputs for op in lookups)
        ]
        return [*(columns[places[column.name]] for column in kept), *ids]

    inputs = [*kept, *(op.outputs[0] for op in lookups)]

    def function(columns: Columns) -> Columns:
        values = Values.at_start(step, zip(inputs, columns, strict=True))
        replay(step, values, ancestors(step.ends, without=lookups))
        return [values[tensor] for tensor in step.graph.outputs]

    return Traced(function, specs_of(inputs)), encode


def _fixed_tables(step: Traced, model: keras.Model) -> dict[str, tf.lookup.StaticHashTable]:
    """By the name of their placeholder. Any other table might change between two steps."""
    layers = [
        layer
        for layer in sublayers(model, recursive=True)
        if isinstance(layer, keras.layers.StringLookup)
    ]
    tables = {
        id(layer.lookup_table.resource_handle): layer.lookup_table
        for layer in layers
        if isinstance(layer.lookup_table, tf.lookup.StaticHashTable)
    }
    return {inner.name: tables[id(outer)] for inner, outer in step.captures if id(outer) in tables}
