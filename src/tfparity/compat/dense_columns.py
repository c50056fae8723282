"""TF1's feature columns that give numbers, and the order in which `input_layer` joins them."""

import math
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tfparity.compat.categorical_columns import CategoricalColumn

COMBINERS = ("mean", "sum", "sqrtn")


class _DenseColumn(keras.Layer):
    def __init__(self, column: CategoricalColumn, width: int, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs}, autocast=False)
        self.column, self.width = column, width
        self.supports_jit = False  # XLA has neither strings nor sparse tensors

    def call(self, features: Any) -> tf.Tensor:
        features = list(features) if isinstance(features, list | tuple) else [features]
        if len(features) != self.column.feature_count:
            raise ValueError(
                f"the column reads {self.column.feature_count} features, not {len(features)}"
            )
        numbers = self.numbers(*self.column.ids_and_weights(*features))
        return tf.ensure_shape(numbers, [features[0].shape[0], self.width])

    def numbers(self, ids: tf.SparseTensor, weights: tf.SparseTensor | None) -> tf.Tensor:
        raise NotImplementedError

    def compute_output_spec(self, features: Any) -> keras.KerasTensor:
        rows = keras.tree.flatten(features)[0].shape[0]
        return keras.KerasTensor((rows, self.width), self.variable_dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.variable_dtype,
            "column": keras.saving.serialize_keras_object(self.column),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "_DenseColumn":
        return cls(**{**config, "column": keras.saving.deserialize_keras_object(config["column"])})


@keras.saving.register_keras_serializable("tfparity")
class IndicatorColumn(_DenseColumn):
    """`indicator_column`: how often each id occurs in a row, or the sum of its weights.

    A row with no value, or only unknown ones, is all zeros. Stock multi-hot encodings keep a place
    for unknown values, and count an id once.
    """

    def __init__(self, column: CategoricalColumn, **kwargs: Any) -> None:
        super().__init__(column, column.num_buckets, **kwargs)
        self.built = True

    def numbers(self, ids: tf.SparseTensor, weights: tf.SparseTensor | None) -> tf.Tensor:
        amounts = tf.ones_like(ids.values) if weights is None else weights.values
        known = (ids.values >= 0) & (ids.values < self.width)
        places = tf.stack([ids.indices[:, 0], ids.values], 1)
        zeros = tf.zeros([ids.dense_shape[0], self.width], self.variable_dtype)
        return tf.tensor_scatter_nd_add(zeros, places[known], tf.cast(amounts[known], zeros.dtype))


@keras.saving.register_keras_serializable("tfparity")
class EmbeddingColumn(_DenseColumn):
    """`embedding_column`: the "mean", "sum" or "sqrtn" of the embeddings of a row's ids.

    A row with no value, or only unknown ones, is all zeros. With `max_norm`, longer embeddings are
    shortened as they are read. The table starts as a truncated normal of deviation
    1 / sqrt(dimension). Stock `Embedding` has a row for every value, and starts within 0.05.
    """

    def __init__(
        self,
        column: CategoricalColumn,
        dimension: int,
        combiner: str = "mean",
        max_norm: float | None = None,
        embeddings_initializer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(column, dimension, **kwargs)
        if dimension < 1:
            raise ValueError(f"dimension must be positive, not {dimension}")
        if combiner not in COMBINERS:
            raise ValueError(f"combiner must be one of {COMBINERS}, not {combiner!r}")
        self.dimension, self.combiner, self.max_norm = dimension, combiner, max_norm
        self.embeddings_initializer = keras.initializers.get(embeddings_initializer)

    def build(self, input_shape: Any = None) -> None:
        usual = keras.initializers.TruncatedNormal(stddev=1 / math.sqrt(self.dimension))
        self.embeddings = self.add_weight(
            shape=(self.column.num_buckets, self.dimension),
            initializer=self.embeddings_initializer or usual,
            autocast=False,
            name="embeddings",
        )

    def numbers(self, ids: tf.SparseTensor, weights: tf.SparseTensor | None) -> tf.Tensor:
        return tf.nn.safe_embedding_lookup_sparse(
            self.embeddings.value, ids, weights, self.combiner, max_norm=self.max_norm
        )

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "dimension": self.dimension,
            "combiner": self.combiner,
            "max_norm": self.max_norm,
            "embeddings_initializer": keras.initializers.serialize(self.embeddings_initializer),
        }


@keras.saving.register_keras_serializable("tfparity")
class SortedConcatenate(keras.Layer):
    """`input_layer`: flattens each tensor of a dict, and joins them in the order of their keys.

    A key is the TF1 column's name with its suffix, such as "age_bucketized" or "job_embedding".
    Stock `Concatenate` keeps the order in which it is given them.
    """

    def call(self, columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
        parts = [keras.ops.cast(columns[name], self.compute_dtype) for name in sorted(columns)]
        return tf.concat([tf.reshape(x, [-1, math.prod(x.shape[1:])]) for x in parts], 1)
