"""TF1's categorical columns that read several features. Their layer is called on a list."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfparity.compat.categorical_columns import CategoricalColumn, as_rows


@keras.saving.register_keras_serializable("tfparity")
class CrossColumn(CategoricalColumn):
    """`crossed_column`. It reads one feature for each of `keys`, in their order.

    A key is a column, whose ids are crossed, or None, where TF1 was given the feature's name: then
    the values themselves are crossed, the empty string too. TF1 hashes the columns before the
    named features. Stock `HashedCrossing` crosses exactly two features of one value each.
    """

    settings = ("keys", "num_buckets", "hash_key")

    def __init__(
        self,
        keys: Sequence[CategoricalColumn | None],
        num_buckets: int,
        hash_key: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_buckets, **kwargs)
        if len(keys) < 2 or any(key is not None and key.feature_count > 1 for key in keys):
            raise ValueError(
                "a cross has two or more keys, each None or a column of one feature; for a cross"
                " of crosses, list their keys"
            )
        self.keys, self.hash_key, self.feature_count = list(keys), hash_key, len(keys)

    def ids(self, *features: Any) -> tf.SparseTensor:
        crossed = [
            as_rows(feature) if key is None else key.ids(feature)
            for key, feature in zip(self.keys, features, strict=True)
        ]
        return tf.sparse.cross_hashed(crossed, self.num_buckets, self.hash_key)


@keras.saving.register_keras_serializable("tfparity")
class WeightedColumn(CategoricalColumn):
    """`weighted_categorical_column`. It reads the column's feature, then the values' weights."""

    settings = ("column",)
    feature_count = 2

    def __init__(self, column: CategoricalColumn, **kwargs: Any) -> None:
        super().__init__(column.num_buckets, **kwargs)
        if column.feature_count > 1:
            raise ValueError("only a column of one feature can be weighted")
        self.column = column

    def ids_and_weights(self, *features: Any) -> tuple[tf.SparseTensor, tf.SparseTensor | None]:
        ids, weights = self.column.ids(features[0]), tf.cast(as_rows(features[1]), tf.float32)
        if isinstance(weights, tf.SparseTensor):
            return ids, weights
        return ids, ids.with_values(tf.gather_nd(weights, ids.indices))
