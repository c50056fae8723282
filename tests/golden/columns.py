"""TF1's feature columns on fixed features. Recording needs TensorFlow 1.15; the tables do not."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.golden.layers import normal

FEATURES = {
    "job": np.array(["cook", "", "nurse", "Cook", "?", "pilôt"], object),
    "tags": np.array(
        [
            ["a", "b", "a"],
            ["", "", ""],
            ["z", "", "c"],
            ["z", "y", ""],
            ["c", "c", "c"],
            list("b?a"),
        ],
        object,
    ),
    "code": np.int64([[3, -1], [-1, -1], [7, 3], [-2, 0], [12, 2**40], [1, 1]]),
    "age": np.float32([17, 18, 25.5, 65, 90, -1]),
    "place": np.float32([[0, 1], [0.1, -3], [5, 0.1], [-1, -1], [0.09, 7], [2, 2]]),
}
FEATURES["amounts"] = (FEATURES["tags"] != "") * np.float32([0.5, 2, -1])
JOBS, TAGS = ["nurse", "pilôt", "cook"], ["c", "", "a", "?", "b"]

# A case: the features that it reads, and a function that builds it from either side's spellings.
CASES = {
    "vocabulary": (["job"], lambda c: c.vocabulary("job", JOBS)),
    "vocabulary, many values": (["tags"], lambda c: c.vocabulary("tags", TAGS)),
    "vocabulary, default": (["job"], lambda c: c.vocabulary("job", JOBS, default_value=1)),
    "vocabulary, buckets": (["tags"], lambda c: c.vocabulary("tags", TAGS, num_oov_buckets=3)),
    "integers": (["code"], lambda c: c.vocabulary("code", [7, -1, 3, 0], num_oov_buckets=5)),
    "hash": (["tags"], lambda c: c.hash("tags", 11)),
    "hash of integers": (["code"], lambda c: c.hash("code", 11)),
    "identity": (["code"], lambda c: c.identity("code", 8, default_value=2)),
    "buckets": (["age"], lambda c: c.buckets("age", [18, 25, 65], 1)),
    "buckets of two": (["place"], lambda c: c.buckets("place", [0, 0.1, 2], 2)),
    "cross of names": (["job", "code"], lambda c: c.cross(["job", "code"], 31)),
    "cross of a name and columns": (
        ["job", "tags", "age"],
        lambda c: c.cross(
            ["job", c.vocabulary("tags", TAGS), c.buckets("age", [18, 25], 1)], 29, hash_key=5
        ),
    ),
    "weighted": (["tags", "amounts"], lambda c: c.weighted(c.vocabulary("tags", TAGS), "amounts")),
}
READERS = {
    "indicator": None,
    "mean": {"combiner": "mean"},
    "sum": {"combiner": "sum"},
    "sqrtn": {"combiner": "sqrtn", "max_norm": 1.0},
}
DIMENSION, FTRL_RATE = 3, 0.5


class Tf1Spellings:
    def __init__(self):
        self.vocabulary = tf.feature_column.categorical_column_with_vocabulary_list
        self.identity = tf.feature_column.categorical_column_with_identity
        self.cross = tf.feature_column.crossed_column
        self.weighted = tf.feature_column.weighted_categorical_column

    def hash(self, key, size):
        dtype = tf.int64 if key == "code" else tf.string
        return tf.feature_column.categorical_column_with_hash_bucket(key, size, dtype)

    def buckets(self, key, boundaries, width):
        source = tf.feature_column.numeric_column(key, [width])
        return tf.feature_column.bucketized_column(source, boundaries)


def run(make_columns):
    """The output, and the embeddings after a step of Ftrl, which shows the rows that were named."""
    with tf.Graph().as_default(), tf.Session() as session:
        features = {name: tf.constant(values) for name, values in FEATURES.items()}
        y = tf.feature_column.input_layer(features, make_columns())
        session.run(tf.tables_initializer())
        if not tf.trainable_variables():
            return {"y": session.run(y)}
        (table,) = tf.trainable_variables()
        loss = tf.reduce_sum(y * normal([6, DIMENSION], 99))
        step = tf.train.FtrlOptimizer(FTRL_RATE).minimize(loss)
        session.run(tf.global_variables_initializer())
        table.load(normal(table.shape.as_list(), 0), session)
        before = session.run(y)
        session.run(step)
        return {"y": before, "table": session.run(table)}


def record():
    columns, spellings = tf.feature_column, Tf1Spellings()

    def read(case, reader):
        column = CASES[case][1](spellings)
        if READERS[reader] is None:
            return run(lambda: [columns.indicator_column(column)])
        return run(lambda: [columns.embedding_column(column, DIMENSION, **READERS[reader])])

    recording = {f"{case}, {reader}": read(case, reader) for case in CASES for reader in READERS}
    recording["order"] = run(
        lambda: [
            columns.numeric_column("place", [2]),
            columns.indicator_column(spellings.vocabulary("job", JOBS)),
            spellings.buckets("place", [0, 0.1, 2], 2),
            columns.numeric_column("code", [2], dtype=tf.int64),
            columns.numeric_column("age"),
        ]
    )
    return recording
