"""Look strings up once for all rows, so that the step is numeric and XLA can compile it."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tfparity.training.feed import Columns, Feed
from tfparity.training.patches import layers_of, replaced

# A layer, and the index of the column that the model hands straight to it.
Lookup = tuple[keras.Layer, int]


def find_lookups(model: keras.Model, feed: Feed) -> list[Lookup]:
    layers = [
        layer
        for layer in layers_of(model, keras.layers.StringLookup)
        if layer.output_mode == "int" and not layer.invert
    ]
    if not layers or type(model).call is keras.Model.call:
        return []
    columns = feed.gather(slice(1))
    found: list[Lookup] = []

    def record(layer: keras.Layer, inputs: Any) -> Any:
        found.extend((layer, index) for index, column in enumerate(columns) if column is inputs)
        return type(layer).call(layer, inputs)

    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(replaced(layer, "call", partial(record, layer)))
        model(feed.pack(columns)[0], training=False)
    return found


def encode(lookups: list[Lookup], columns: Columns) -> Columns:
    """The columns that are not looked up, then the ids of each lookup."""
    looked_up = {index for _, index in lookups}
    others = [column for index, column in enumerate(columns) if index not in looked_up]
    return others + [layer(columns[index]) for layer, index in lookups]


class Decoded:
    """A batch from `encode` as the model expects it, with stand-ins for the strings."""

    def __init__(self, lookups: list[Lookup], encoded: Columns) -> None:
        first_ids = len(encoded) - len(lookups)
        self.columns = list(encoded[:first_ids])
        self.stand_ins: dict[int, tf.Tensor] = {}
        self.ids = {}
        for (layer, index), ids in zip(lookups, encoded[first_ids:], strict=True):
            stand_in = self.stand_ins.setdefault(index, tf.constant("", shape=ids.shape))
            self.ids[layer, stand_in.ref()] = ids
        for index in sorted(self.stand_ins):
            self.columns.insert(index, self.stand_ins[index])

    def patches(self) -> list[Any]:
        layers = {layer for layer, _ in self.ids}
        return [replaced(layer, "call", partial(self._call, layer)) for layer in layers]

    def strings_were_read(self) -> bool:
        return any(stand_in.consumers() for stand_in in self.stand_ins.values())

    def _call(self, layer: keras.Layer, inputs: Any) -> Any:
        ids = self.ids.get((layer, inputs.ref())) if isinstance(inputs, tf.Tensor) else None
        return type(layer).call(layer, inputs) if ids is None else ids
