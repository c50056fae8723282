"""The structure, types and shapes of a batch, which a trace depends on."""

from functools import cached_property
from typing import Any

import tensorflow as tf

from tfparity.training.graphs.traced import Columns


class Layout:
    """`specs` is nested as the batch is. A ragged or sparse tensor is several columns."""

    def __init__(self, specs: Any) -> None:
        self.specs = specs

    @classmethod
    def of(cls, batch: Any) -> Layout:
        def spec(leaf: Any) -> tf.TypeSpec | None:
            return None if leaf is None else tf.type_spec_from_value(leaf)

        return cls(tf.nest.map_structure(spec, batch))

    @cached_property
    def key(self) -> tuple[Any, ...]:
        return self.nesting, *tf.nest.flatten(self.specs)

    @cached_property
    def nesting(self) -> str:
        return repr(tf.nest.map_structure(lambda spec: spec is None, self.specs))

    @property
    def columns(self) -> list[tf.TensorSpec]:
        return columns_of(self.specs)

    def pack(self, columns: Columns) -> Any:
        given = iter(columns)
        places = tf.nest.flatten(self.specs, expand_composites=True)
        leaves = [None if place is None else next(given) for place in places]
        return tf.nest.pack_sequence_as(self.specs, leaves, expand_composites=True)

    def widened(self, other: Layout) -> Layout | None:
        """The layout that leaves open each size in which the two differ, if that is all they do."""
        if self.nesting != other.nesting:
            return None
        pairs = list(zip(tf.nest.flatten(self.specs), tf.nest.flatten(other.specs), strict=True))
        wider = [a and a.most_specific_common_supertype([b]) for a, b in pairs]
        if any(
            a is not None and (c is None or c.shape.rank is None)
            for (a, _), c in zip(pairs, wider, strict=True)
        ):
            return None
        return Layout(tf.nest.pack_sequence_as(self.specs, wider))


def columns_of(batch: Any) -> Columns:
    return [leaf for leaf in tf.nest.flatten(batch, expand_composites=True) if leaf is not None]
