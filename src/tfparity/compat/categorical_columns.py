"""TF1's categorical feature columns, which turn a feature into ids.

Each is given to an `IndicatorColumn` or an `EmbeddingColumn`, and that layer is called on the
feature: a tensor of shape [rows] or [rows, values], dense or sparse. In a dense one, the empty
string and -1 stand for no value, and get no id. Stock Keras layers give them one.
"""

from collections.abc import Sequence
from itertools import count, pairwise
from typing import Any, ClassVar

import keras
import tensorflow as tf


class CategoricalColumn(keras.Layer):
    settings: ClassVar[tuple[str, ...]]  # constructor arguments, kept as attributes
    feature_count = 1

    def __init__(self, num_buckets: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if num_buckets < 1:
            raise ValueError(f"a column needs at least one bucket, not {num_buckets}")
        self.num_buckets = int(num_buckets)
        self.built = True

    def ids(self, *features: Any) -> tf.SparseTensor:
        """The ids of each row. A value that is present but unknown may have the id -1."""
        (feature,) = features
        present = _present(as_rows(feature))
        return present.with_values(self.ids_of(present.values))

    def ids_of(self, values: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def ids_and_weights(self, *features: Any) -> tuple[tf.SparseTensor, tf.SparseTensor | None]:
        return self.ids(*features), None

    def get_config(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in self.settings}
        return {"name": self.name, **keras.saving.serialize_keras_object(settings)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "CategoricalColumn":
        return cls(**{k: keras.saving.deserialize_keras_object(v) for k, v in config.items()})


@keras.saving.register_keras_serializable("tfparity")
class VocabularyColumn(CategoricalColumn):
    """`categorical_column_with_vocabulary_list`, of strings or of integers.

    A word's id is its place in the vocabulary. Any other value gets `default_value`, or is hashed
    to one of `num_oov_buckets` ids after the last word. Stock `StringLookup` puts those first.
    """

    settings = ("vocabulary", "num_oov_buckets", "default_value")

    def __init__(
        self,
        vocabulary: Sequence[str] | Sequence[int],
        num_oov_buckets: int = 0,
        default_value: int = -1,
        **kwargs: Any,
    ) -> None:
        if isinstance(vocabulary, str) or not len(vocabulary):
            raise ValueError(f"the vocabulary must be a list of words, not {vocabulary!r}")
        if num_oov_buckets < 0 or (num_oov_buckets and default_value != -1):
            raise ValueError("give a positive num_oov_buckets or a default_value, not both")
        super().__init__(len(vocabulary) + num_oov_buckets, **kwargs)
        self.num_oov_buckets, self.default_value = int(num_oov_buckets), int(default_value)
        self.of_strings = isinstance(vocabulary[0], str | bytes)
        words = [(tf.compat.as_text if self.of_strings else int)(word) for word in vocabulary]
        self.vocabulary, known = words, set(words)
        spares = ("?" * n if self.of_strings else -n for n in count(1))
        lookup = keras.layers.StringLookup if self.of_strings else keras.layers.IntegerLookup
        self.lookup = lookup(
            vocabulary=words, oov_token=next(word for word in spares if word not in known)
        )

    def ids_of(self, values: tf.Tensor) -> tf.Tensor:
        if (values.dtype == tf.string) != self.of_strings:
            kind = "strings" if self.of_strings else "integers"
            raise TypeError(f"the vocabulary holds {kind}, and the feature is {values.dtype.name}")
        ids = tf.cast(self.lookup(values), tf.int64) - 1
        unknown = tf.constant(self.default_value, tf.int64)
        if self.num_oov_buckets:
            unknown = len(self.vocabulary) + _hashed(values, self.num_oov_buckets)
        return tf.where(ids < 0, unknown, ids)


@keras.saving.register_keras_serializable("tfparity")
class HashColumn(CategoricalColumn):
    """`categorical_column_with_hash_bucket`. Stock `Hashing` hashes the empty string too."""

    settings = ("num_buckets",)

    def ids_of(self, values: tf.Tensor) -> tf.Tensor:
        return _hashed(values, self.num_buckets)


@keras.saving.register_keras_serializable("tfparity")
class IdentityColumn(CategoricalColumn):
    """`categorical_column_with_identity`. An id out of range is `default_value`, or an error."""

    settings = ("num_buckets", "default_value")

    def __init__(self, num_buckets: int, default_value: int | None = None, **kwargs: Any) -> None:
        super().__init__(num_buckets, **kwargs)
        if default_value is not None and not 0 <= default_value < num_buckets:
            raise ValueError(f"default_value must be in [0, {num_buckets}), not {default_value}")
        self.default_value = default_value

    def ids_of(self, values: tf.Tensor) -> tf.Tensor:
        inside = (values >= 0) & (values < self.num_buckets)
        if self.default_value is not None:
            return tf.where(inside, values, tf.constant(self.default_value, tf.int64))
        message = f"an id is outside [0, {self.num_buckets}), and there is no default_value"
        with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(inside), [message])]):
            return tf.identity(values)


@keras.saving.register_keras_serializable("tfparity")
class BucketColumn(CategoricalColumn):
    """`bucketized_column` of `width` numbers a row, each of which has buckets of its own.

    A bucket includes its lower boundary. Numbers are rounded to float32 first.
    """

    settings = ("boundaries", "width")

    def __init__(self, boundaries: Sequence[float], width: int = 1, **kwargs: Any) -> None:
        if not len(boundaries) or not all(low < high for low, high in pairwise(boundaries)):
            raise ValueError(f"the boundaries must rise, and they are {list(boundaries)}")
        super().__init__((len(boundaries) + 1) * width, **kwargs)
        self.boundaries, self.width = [float(each) for each in boundaries], int(width)

    def ids(self, *features: Any) -> tf.SparseTensor:
        (feature,) = features
        numbers = tf.ensure_shape(tf.cast(as_rows(feature), tf.float32), [None, self.width])
        buckets = tf.raw_ops.Bucketize(input=numbers, boundaries=list(self.boundaries))
        firsts = tf.range(self.width) * (len(self.boundaries) + 1)
        return _present(buckets + firsts)


def as_rows(feature: Any) -> Any:
    """A feature of shape [rows] has one value a row."""
    if isinstance(feature, tf.SparseTensor):
        return tf.sparse.expand_dims(feature, -1) if feature.shape.rank == 1 else feature
    feature = tf.convert_to_tensor(feature)
    return feature[:, None] if feature.shape.rank == 1 else feature


def _present(feature: Any) -> tf.SparseTensor:
    if feature.dtype.is_integer:
        feature = tf.cast(feature, tf.int64)
    elif feature.dtype != tf.string:
        raise TypeError(f"categories are strings or integers, not {feature.dtype.name}")
    if isinstance(feature, tf.SparseTensor):
        return feature
    places = tf.where(tf.not_equal(feature, "" if feature.dtype == tf.string else -1))
    return tf.SparseTensor(places, tf.gather_nd(feature, places), tf.shape(feature, tf.int64))


def _hashed(values: tf.Tensor, num_buckets: int) -> tf.Tensor:
    words = values if values.dtype == tf.string else tf.strings.as_string(values)
    return tf.strings.to_hash_bucket_fast(words, num_buckets)
