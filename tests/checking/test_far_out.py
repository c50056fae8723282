"""What only some ids of a large vocabulary, or only a long or padded sequence, would show."""

import keras
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from keras import layers, ops

from tests.checking.graphs import checked, compiled, data, dense, descend, entropy, first_finding
from tests.checking.test_ledger import before_dense, floats

WORDS = 9000
pytestmark = pytest.mark.slow


def bag_of_words(edit):
    def graph():
        table = edit(tf.get_variable("table", [WORDS, 4]))
        descend(entropy(dense(tf.reduce_mean(tf.gather(table, data(5, dtype=tf.int32)), 1), 3)))

    return graph


class Edited(layers.Embedding):
    def __init__(self, edit):
        super().__init__(WORDS, 4)
        self.edit = edit

    def call(self, ids):
        return tf.gather(self.edit(tf.convert_to_tensor(self.embeddings)), ids)


def port_with(edit):
    ids = keras.Input((5,), dtype="int32")
    return compiled(
        keras.Sequential([ids, Edited(edit), layers.GlobalAveragePooling1D(), layers.Dense(3)])
    )


EDITS = {
    "a row of zeros": lambda rows: tf.concat([rows[:100], tf.zeros([1, 4]), rows[101:]], 0),
    "a masked row": lambda rows: rows * np.float32(np.arange(WORDS) != 7777)[:, None],
    "frozen rows": lambda rows: tf.concat(
        [rows[:100], tf.stop_gradient(rows[100:103]), rows[103:]], 0
    ),
}


@pytest.mark.parametrize("kind", EDITS)
def test_a_few_rows_of_a_large_table(kind):
    edit = EDITS[kind]
    assert (report := checked(bag_of_words(edit), port_with(edit))).equivalent, str(report)
    for old, new in ((edit, tf.identity), (tf.identity, edit)):
        assert (
            "only with some id" in first_finding(checked(bag_of_words(old), port_with(new))).cause
        )


def test_a_weight_on_one_class_of_many():
    def graph():
        scores, labels = dense(data(4), WORDS), data(name="y", dtype=tf.int32)
        weights = tf.one_hot(labels, WORDS) * np.float32(1 + (np.arange(WORDS) == 4321))
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=scores)
        descend(tf.reduce_mean(tf.reduce_sum(weights, 1) * losses))

    report = checked(graph, compiled(keras.Sequential([layers.Dense(WORDS)])))
    assert first_finding(report).stage == "loss"


@pytest.mark.parametrize(
    ("dtype", "wrong"),
    [
        ("int32", lambda x: floats(abs(x))),
        ("int32", lambda x: floats(tf.cast(x, tf.int16))),
        ("uint8", lambda x: floats(tf.cast(x, tf.int8))),
    ],
    ids=["sign", "16 bits", "a byte"],
)
def test_integers_that_are_numbers(dtype, wrong):
    check = before_dense(floats, dtype=dtype)
    assert (report := check(floats)).equivalent, str(report)
    assert "only with values from" in first_finding(check(wrong)).cause


def mean_of_at_most_200(x):
    _, total = tf.while_loop(
        lambda step, _: step < tf.shape(x)[1],
        lambda step, total: (step + 1, total + x[:, step]),
        (0, tf.zeros_like(x[:, 0])),
        maximum_iterations=200,
    )
    return total / floats(tf.shape(x)[1])


def mean_of_wide_windows(x):
    return tf.reduce_mean(tf.nn.max_pool1d(x, 200, 200, "SAME"), 1)


@pytest.mark.parametrize(
    ("old", "wrong", "trial"),
    [(mean_of_wide_windows, ops.max, "520 steps"), (mean_of_at_most_200, ops.mean, "while/cond")],
    ids=["window", "loop"],
)
def test_a_limit_on_the_length(old, wrong, trial):
    check = before_dense(old, shape=(None, 4))
    assert (report := check(old)).equivalent, str(report)
    assert trial in first_finding(check(lambda x: wrong(x, 1))).cause


def test_steps_that_are_all_of_a_code_for_padding():
    def masked(x):
        return tf.reduce_mean(x * floats(tf.reduce_any(tf.not_equal(x, -9.0), 2, True)), 1)

    check = before_dense(masked, shape=(None, 4))
    assert (report := check(masked)).equivalent, str(report)
    assert check(lambda x: ops.mean(x, 1)).status == 1
