"""Correct ports that compute otherwise than TF1 does, or round otherwise."""

import keras
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from keras import layers

from tests.checking.graphs import (
    checked,
    classifier,
    compiled,
    data,
    dense,
    descend,
    entropy,
    logits,
    network,
)
from tfparity import check
from tfparity.checking.stages.cancellation import _rounding


def test_only_a_sum_that_cancels_counts_as_rounding():
    terms = np.random.default_rng(0).standard_normal((100_000, 4), np.float32)
    ordinary = terms.sum(0)
    assert _rounding(ordinary, terms) < 1e-4 * np.linalg.norm(ordinary)
    centred = terms - terms.mean(0)
    assert _rounding(centred.sum(0), centred) > np.linalg.norm(centred.sum(0))


def test_a_softmax_that_tf1_has_only_inside_its_loss():
    port = compiled(network(last="softmax"), loss="sparse_categorical_crossentropy")
    report = checked(classifier, port)
    assert report.equivalent, report
    assert any("only inside its loss" in guess for guess in report.guesses)
    assert checked(classifier, port, output="dense_1/add").status == 1


def test_a_rate_that_the_script_keeps_in_a_variable():
    with tf.Graph().as_default(), tf.Session() as session:
        rate = tf.Variable(0.0, trainable=False)
        descend(entropy(logits()), rate)
        session.run(tf.global_variables_initializer())
        session.run(rate.assign(0.1))
        report = check(session, lambda: compiled(network()))
    assert report.equivalent, report


def test_parallel_kernels_of_one_shape_are_paired_by_experiment():
    def graph():
        x = data(4)
        gain, shift, divisor = (dense(x, 3) for _ in range(3))
        (gain * x[:, :3] - shift) / (2 + divisor**2)

    x = keras.Input([4])
    divisor, shift, gain = (layers.Dense(3, name=name)(x) for name in ("p", "q", "r"))
    report = checked(graph, keras.Model(x, (-shift + x[:, :3] * gain) / (2 + divisor**2)))
    assert report.equivalent, report
    partners = {layer.name: layer.weights[0].tf1 for layer in report.layers}
    assert partners == {"r": ["dense/kernel"], "q": ["dense_1/kernel"], "p": ["dense_2/kernel"]}


def test_dropout_on_steps_that_go_unread():
    def graph():
        training = tf.placeholder(tf.bool, [], "training")
        x = dense(data(5, 4), 6)
        x = tf.cond(training, lambda: tf.nn.dropout(x, rate=0.25), lambda: x)
        descend(entropy(dense(x[:, -1], 3)))

    last = layers.Lambda(lambda x: x[:, -1])
    port = keras.Sequential([layers.Dense(6), last, layers.Dropout(0.25), layers.Dense(3)])
    report = checked(graph, compiled(port))
    assert report.equivalent, report


@pytest.mark.parametrize("reshaped", [False, True])
def test_placeholders_without_a_shape(reshaped):
    def graph():
        x = tf.placeholder(tf.float32)
        if reshaped:
            dense(tf.reduce_sum(tf.reshape(x, [-1, 2, 4]), 1), 3)
        else:
            tf.Variable(0.3) * x + tf.Variable(0.1)

    class Line(keras.Model):
        def build(self, shape):
            self.slope, self.height = self.add_weight(()), self.add_weight(())

        def call(self, x):
            return self.slope * x + self.height

    total = layers.Lambda(lambda x: x[:, :4] + x[:, 4:])
    report = checked(graph, keras.Sequential([total, layers.Dense(3)]) if reshaped else Line())
    assert report.equivalent, report


def test_a_loss_scale_that_is_taken_off_the_gradients_again():
    def graph():
        optimizer = tf.train.GradientDescentOptimizer(0.1)
        pairs = optimizer.compute_gradients(entropy(logits()) * 128)
        optimizer.apply_gradients([(gradient / 128, weight) for gradient, weight in pairs])

    report = checked(graph, compiled(network()))
    assert report.equivalent, report


def test_labels_for_each_step_of_any_length():
    def graph():
        labels = tf.reshape(data(None, name="y", dtype=tf.int32), [-1])
        flat = dense(tf.reshape(data(None, 4), [-1, 4]), 3)
        descend(tf.losses.sparse_softmax_cross_entropy(labels, flat))

    report = checked(graph, compiled(keras.Sequential([layers.Dense(3)])))
    assert report.equivalent, report
