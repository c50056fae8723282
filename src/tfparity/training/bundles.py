"""A table's columns, tied into one matrix for each type, so that a batch takes few gathers."""

from collections import defaultdict
from typing import Any

import tensorflow as tf

from tfparity.training.feed import Columns


class Bundles:
    """How columns of these shapes and types are tied. Only those with one value per row are."""

    def __init__(self, columns: Columns) -> None:
        groups: dict[Any, list[int]] = defaultdict(list)
        for index, column in enumerate(columns):
            scalar = column.shape[1:].num_elements() == 1
            groups[(column.dtype, column.shape.rank) if scalar else index].append(index)
        self.groups = list(groups.values())

    def tie(self, columns: Columns) -> Columns:
        groups = ([columns[index] for index in group] for group in self.groups)
        return [tf.stack(group, axis=1) if len(group) > 1 else group[0] for group in groups]

    def untie(self, bundles: Columns) -> Columns:
        columns: dict[int, tf.Tensor] = {}
        for group, bundle in zip(self.groups, bundles, strict=True):
            parts = tf.unstack(bundle, axis=1) if len(group) > 1 else [bundle]
            columns.update(zip(group, parts, strict=True))
        return [columns[index] for index in sorted(columns)]
