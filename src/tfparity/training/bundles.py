"""Columns as they are kept on the device, so that a batch takes few gathers and no copy."""

import math
from collections import defaultdict
from typing import Any

import tensorflow as tf

from tfparity.training.graphs.traced import Columns


class Bundles:
    """Columns with one value per row are tied into one matrix for each type.

    A GPU has no kernel to gather bytes, and TensorFlow keeps int32 on the host. Either would be
    copied whole at every step, so for a GPU each row of such integers is packed into int64.
    """

    def __init__(self, specs: list[tf.TensorSpec], *, gpu: bool) -> None:
        groups: dict[Any, list[int]] = defaultdict(list)
        for index, spec in enumerate(specs):
            scalar = spec.shape[1:].num_elements() == 1
            groups[(spec.dtype, spec.shape.rank) if scalar else index].append(index)
        self.specs, self.groups, self.gpu = specs, list(groups.values()), gpu

    def tie(self, columns: Columns) -> Columns:
        groups = ([columns[index] for index in group] for group in self.groups)
        tied = [tf.stack(group, axis=1) if len(group) > 1 else group[0] for group in groups]
        return [_packed(bundle) if self._packs(bundle.dtype) else bundle for bundle in tied]

    def untie(self, bundles: Columns) -> Columns:
        columns: dict[int, tf.Tensor] = {}
        for group, bundle in zip(self.groups, bundles, strict=True):
            spec, stacked = self.specs[group[0]], len(group) > 1
            if self._packs(spec.dtype):
                bundle = _unpacked(bundle, spec.dtype, [len(group)] * stacked + [*spec.shape[1:]])
            parts = tf.unstack(bundle, axis=1) if stacked else [bundle]
            columns.update(zip(group, parts, strict=True))
        return [columns[index] for index in sorted(columns)]

    def _packs(self, dtype: tf.DType) -> bool:
        return self.gpu and dtype.is_integer and dtype.size < tf.int64.size


def _packed(values: tf.Tensor) -> tf.Tensor:
    rows, per_word = values.shape[0], tf.int64.size // values.dtype.size
    flat = tf.reshape(values, [rows, -1])
    flat = tf.concat([flat, tf.zeros([rows, -flat.shape[1] % per_word], flat.dtype)], axis=1)
    return tf.bitcast(tf.reshape(flat, [rows, -1, per_word]), tf.int64)


def _unpacked(words: tf.Tensor, dtype: tf.DType, row_shape: list[int]) -> tf.Tensor:
    flat = tf.reshape(tf.bitcast(words, dtype), [words.shape[0], -1])
    if flat.shape[1] > (size := math.prod(row_shape)):  # nor can a GPU slice bytes
        flat = tf.cast(tf.slice(tf.cast(flat, tf.int64), [0, 0], [-1, size]), dtype)
    return tf.reshape(flat, [-1, *row_shape])
