"""The feature columns give TensorFlow 1.15's numbers, and name the same rows in their gradients."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.golden import columns as tf1
from tests.golden import recordings
from tests.golden.layers import normal
from tests.properties.bounds import EXACT, VALUES, assert_close
from tfparity import compat

GOLDEN = recordings.load("columns")
FEATURES = {name: tf.constant(values) for name, values in tf1.FEATURES.items()}


def without_key(kind):
    return staticmethod(lambda key, *arguments, **settings: kind(*arguments, **settings))


class Spellings:
    vocabulary = without_key(compat.VocabularyColumn)
    hash = without_key(compat.HashColumn)
    identity = without_key(compat.IdentityColumn)
    buckets = without_key(compat.BucketColumn)

    def cross(self, keys, *arguments, **settings):
        keys = [None if isinstance(key, str) else key for key in keys]
        return compat.CrossColumn(keys, *arguments, **settings)

    def weighted(self, column, key):
        return compat.WeightedColumn(column)


def make(case, reader):
    column = tf1.CASES[case][1](Spellings())
    if tf1.READERS[reader] is None:
        return compat.IndicatorColumn(column)
    start = keras.initializers.Constant(normal([column.num_buckets, tf1.DIMENSION], 0))
    settings = {**tf1.READERS[reader], "embeddings_initializer": start}
    return compat.EmbeddingColumn(column, tf1.DIMENSION, **settings)


@pytest.mark.parametrize("reader", tf1.READERS)
@pytest.mark.parametrize("case", tf1.CASES)
def test_golden_values_and_step(case, reader):
    layer = make(case, reader)
    with tf.GradientTape() as tape:
        actual = {"y": layer([FEATURES[name] for name in tf1.CASES[case][0]])}
        loss = tf.reduce_sum(actual["y"] * normal(actual["y"].shape.as_list(), 99))
    if layer.weights:
        compat.Ftrl(tf1.FTRL_RATE).apply(tape.gradient(loss, layer.weights), layer.weights)
        actual["table"] = layer.embeddings.numpy()
    assert_close(actual, GOLDEN[f"{case}, {reader}"], VALUES)


def test_golden_order():
    columns = {
        "place": FEATURES["place"],
        "job_indicator": make("vocabulary", "indicator")(FEATURES["job"]),
        "place_bucketized": make("buckets of two", "indicator")(FEATURES["place"]),
        "code": FEATURES["code"],
        "age": FEATURES["age"],
    }
    assert_close({"y": compat.SortedConcatenate()(columns)}, GOLDEN["order"], EXACT)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning:gast")  # AutoGraph, in `export`
def test_a_model_of_every_column_trains_saves_and_exports(tmp_path):
    keras.utils.set_random_seed(0)
    inputs = {
        name: keras.Input(values.shape[1:], dtype=values.dtype.name, name=name)
        for name, values in FEATURES.items()
    }
    columns = {
        case: make(case, reader)([inputs[name] for name in tf1.CASES[case][0]])
        for case, reader in zip(tf1.CASES, 4 * list(tf1.READERS), strict=False)
    }
    model = keras.Model(inputs, keras.layers.Dense(1)(compat.SortedConcatenate()(columns)))
    model.compile(compat.Adagrad(0.1), "mse")
    before = model(FEATURES).numpy()
    model.fit(FEATURES, np.ones(6), batch_size=4, epochs=10, verbose=0)
    after = {"y": model(FEATURES).numpy()}
    assert np.abs(after["y"] - 1).mean() < np.abs(before - 1).mean()

    model.save(tmp_path / "model.keras")
    assert_close({"y": keras.saving.load_model(tmp_path / "model.keras")(FEATURES)}, after, EXACT)
    model.export(tmp_path / "served", verbose=False)
    served = tf.saved_model.load(tmp_path / "served")
    assert_close({"y": served.serve(FEATURES)}, after, VALUES)


def test_a_sparse_feature_keeps_its_empty_strings():
    feature = tf.SparseTensor([[0, 0], [0, 1]], ["", "a"], [2, 2])
    layer = compat.IndicatorColumn(compat.VocabularyColumn(["a", "", "b"]))
    assert layer(feature).numpy().tolist() == [[1, 1, 0], [0, 0, 0]]


def test_embeddings_start_as_tf1s():
    layer = compat.EmbeddingColumn(compat.HashColumn(1000), 16)
    layer.build()
    assert layer.embeddings.numpy().std() == pytest.approx(0.88 / 4, rel=0.05)


@pytest.mark.parametrize(
    ("column", "feature", "message"),
    [
        (lambda: compat.VocabularyColumn("words.txt"), "job", "list of words"),
        (lambda: compat.VocabularyColumn(["a", "a"]), "job", "repeated"),
        (lambda: compat.VocabularyColumn(["a"], 2, 0), "job", "not both"),
        (lambda: compat.VocabularyColumn([1, 2]), "job", "holds integers"),
        (lambda: compat.HashColumn(0), "job", "at least one"),
        (lambda: compat.HashColumn(5), "age", "strings or integers"),
        (lambda: compat.IdentityColumn(5), "code", "outside"),
        (lambda: compat.BucketColumn([2, 1]), "age", "must rise"),
        (lambda: compat.CrossColumn([None], 5), "job", "two or more"),
        (lambda: compat.CrossColumn([None, None], 5), "job", "reads 2 features"),
    ],
)
def test_what_cannot_work_is_refused(column, feature, message):
    with pytest.raises((ValueError, TypeError, tf.errors.InvalidArgumentError), match=message):
        compat.IndicatorColumn(column())(FEATURES[feature])
