"""Each kind of test that ordinary batches never reach is steered at, mirrored, or left as a gap."""

import keras
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from keras import layers, ops

from tests.checking.graphs import (
    checked,
    compiled,
    data,
    dense,
    descend,
    first_finding,
    logits,
    network,
)


def before_dense(old, shape=(4,), dtype="float32"):
    """A check of `old` in front of a saturating layer, for a port with another function there."""

    def graph():
        dense(tf.tanh(dense(old(data(*shape, dtype=dtype)), 6)), 3)

    def check(new, **options):
        first = [keras.Input(shape, dtype=dtype), layers.Lambda(new, name="first")]
        port = keras.Sequential([*first, layers.Dense(6, "tanh"), layers.Dense(3)])
        return checked(graph, port, **options)

    return check


def buckets(boundaries):
    def encode(x):
        index = tf.raw_ops.Bucketize(input=x[:, 2], boundaries=boundaries)
        return tf.concat([tf.one_hot(index, 4), x[:, :2]], 1)

    return encode


def compared_with(boundaries, compare):
    def encode(x):
        index = tf.reduce_sum(
            tf.cast(compare(x[:, 2:3] / 2, np.float32(boundaries) / 2), "int32"), 1
        )
        return tf.concat([tf.one_hot(index, 4), x[:, :2]], 1)

    return encode


def floats(x):
    return tf.cast(x, tf.float32)


AGES = [18.0, 45.0, 650.0]
# fmt: off
INPUT_CASES = {
    "boundary": (buckets(AGES), compared_with(AGES, tf.greater_equal), buckets([18, 45, 651])),
    "closed side": (buckets(AGES), buckets(AGES), compared_with(AGES, tf.greater)),
    "clip of one column": (
        lambda x: tf.minimum(x, [9e2, 9e3, 9e2, 9e2]) / 1e3,
        lambda x: -tf.maximum(-x / 1e3, [-0.9, -9, -0.9, -0.9]),
        lambda x: tf.minimum(x, [9e2, 8e3, 9e2, 9e2]) / 1e3,
    ),
    "clip in the port alone": (tf.identity, tf.identity, lambda x: tf.maximum(x, -4e3)),
    "untaken branch": (
        lambda x: tf.where(x > 2e3, x / 2e3, x),
        lambda x: tf.where(x <= 2e3, x, x / 2e3),
        lambda x: tf.where(x > 2e3, x / 1e3, x),
    ),
    "code for a missing value": (
        lambda x: tf.where(tf.equal(x, -999.0), tf.zeros_like(x), x),
        lambda x: x * floats(tf.not_equal(x, -999.0)),
        tf.identity,
    ),
    "raw scale": (lambda x: x + 1e-14 * x**7, lambda x: x + 1e-14 * x**7, tf.identity),
    "one row": (tf.identity, tf.identity, lambda x: tf.ensure_shape(tf.squeeze(x), [None, 4])),
    "many rows": (
        lambda x: x / floats(tf.maximum(tf.shape(x)[0], 100)),
        lambda x: x * tf.minimum(1 / floats(tf.shape(x)[0]), 0.01),
        lambda x: x / 100,
    ),
}
# fmt: on


@pytest.mark.parametrize("kind", INPUT_CASES)
def test_a_test_of_the_input(kind):
    old, right, wrong = INPUT_CASES[kind]
    check = before_dense(old)
    assert (report := check(right)).equivalent, str(report)
    assert check(wrong).status == 1


def test_a_modulus_that_small_ids_never_reach():
    check = before_dense(lambda x: floats(x % 1000) / 1000, dtype="int32")
    assert (report := check(lambda x: floats(x % 1000) * 1e-3)).equivalent, str(report)
    assert "modulus" in first_finding(check(lambda x: floats(x % 1024) / 1000)).cause


def test_a_slice_of_long_sequences():
    check = before_dense(lambda x: tf.reduce_mean(x[:, -300:], 1), shape=(None, 4))
    assert (report := check(lambda x: ops.mean(x[:, -300:], 1))).equivalent, str(report)
    assert "300" in first_finding(check(lambda x: ops.mean(x, 1))).cause


def test_a_row_of_a_constant_table():
    table = np.ones((5000, 4), "f")
    table[:, 0] = np.arange(5000) % 3
    other = table.copy()
    table[4321] = 7
    table[:100, 1] = other[:100, 1] = np.arange(100)  # too many kinds of row for the sweep of ids
    check = before_dense(lambda x: tf.gather(table, x), shape=(), dtype="int32")
    assert (report := check(lambda x: ops.take(table, x, 0))).equivalent, str(report)
    assert "table" in first_finding(check(lambda x: ops.take(other, x, 0))).cause


@pytest.mark.parametrize(
    ("clean", "cause"),
    [(tf.strings.lower, "upper case"), (tf.strings.strip, "spaces")],
)
def test_text_as_people_write_it(clean, cause):
    def hashed(x):
        return tf.one_hot(tf.strings.to_hash_bucket_fast(x, 50), 50)

    check = before_dense(lambda x: hashed(clean(x)), shape=(), dtype="string")
    assert (report := check(lambda x: hashed(clean(x)))).equivalent, str(report)
    assert cause in first_finding(check(hashed)).cause


@pytest.mark.parametrize(("threshold", "status"), [(40.0, 0), (40.5, 1)])
def test_a_threshold_on_a_hidden_value(threshold, status):
    def graph():
        hidden = dense(tf.tanh(data(4)), 6)
        dense(tf.tanh(hidden) + floats(hidden > 40.0), 3)

    jump = layers.Lambda(lambda h: ops.tanh(h) + floats(h / 8 > threshold / 8))
    port = keras.Sequential([layers.Activation("tanh"), *network(jump, activation=None).layers])
    assert (report := checked(graph, port)).status == status, str(report)


def test_a_test_that_no_trial_reaches_is_a_gap_until_it_is_accepted():
    def old(x):
        return x + floats(tf.less(tf.reduce_sum((tf.sin(x) - 0.3) ** 2, 1, True), 1e-5, "rare"))

    check = before_dense(old)
    report = check(tf.identity)
    assert (report.status, [gap.op for gap in report.gaps]) == (2, ["rare"])
    assert "below 1e-05" in report.gaps[0].what
    waived = check(tf.identity, accept=["rare"])
    assert waived.equivalent
    assert waived.to_json()["accepted"][0]["op"] == "rare"
    assert check(old).equivalent, "the same test on the same values is mirrored"


def test_a_clip_that_the_range_rules_out_needs_no_trial():
    check = before_dense(lambda x: tf.minimum(tf.nn.relu(tf.sigmoid(x)), 2.0))
    assert (report := check(tf.sigmoid)).equivalent, str(report)


def entropies(scores):
    labels = data(name="y", dtype=tf.int32)
    return labels, tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=scores)


def test_a_rare_class_with_a_weight_of_its_own():
    def graph():
        labels, losses = entropies(dense(data(4), 500))
        weights = np.where(np.arange(500) == 123, 2, 1).astype("f")
        descend(tf.reduce_mean(losses * tf.reduce_sum(tf.one_hot(labels, 500) * weights, 1)))

    port = compiled(keras.Sequential([keras.Input([4]), layers.Dense(500)]))
    assert "class" in first_finding(checked(graph, port)).cause


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_a_label_below_zero_that_is_left_out(dtype):
    def graph():
        labels = data(3, name="y", dtype=dtype)
        losses = tf.nn.sigmoid_cross_entropy_with_logits(labels=floats(labels), logits=logits())
        descend(tf.reduce_mean(losses * floats(labels >= 0)))

    port = compiled(network(), loss=keras.losses.BinaryCrossentropy(from_logits=True))
    assert "below 0" in first_finding(checked(graph, port)).cause


def test_the_hardest_examples_of_a_large_batch():
    def graph():
        losses = entropies(logits())[1]
        descend(tf.reduce_mean(tf.nn.top_k(losses, tf.minimum(64, tf.size(losses))).values))

    assert "above 64" in first_finding(checked(graph, compiled(network()))).cause


@pytest.mark.parametrize(("least", "status"), [(1e-10, 0), (1e-7, 1)])
def test_a_loss_on_clipped_probabilities(least, status):
    def entropy(labels, probabilities, least):
        logs = tf.log(tf.clip_by_value(probabilities, least, 1.0))
        return -tf.reduce_sum(labels * logs, 1)

    def graph():
        descend(tf.reduce_mean(entropy(data(3, name="y"), tf.nn.softmax(logits()), 1e-10)))

    port = compiled(network(last="softmax"), loss=lambda y, p: entropy(y, p, least))
    assert (report := checked(graph, port)).status == status, str(report)
