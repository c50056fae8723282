"""Writes beside the train op, on either side: each is compared, named, or a gap."""

import keras
import pytest
import tensorflow.compat.v1 as tf
from keras import layers, ops, optimizers

from tests.checking.graphs import (
    checked,
    classifier,
    compiled,
    data,
    dense,
    descend,
    entropy,
    first_finding,
    logits,
    network,
)


class Centre(layers.Layer):
    def __init__(self, share):
        super().__init__(name="centre")
        self.share = share

    def build(self, shape):
        self.mean = self.add_weight(shape[1:], "zeros", trainable=False)

    def call(self, x, training=False):
        centred = x - self.mean
        if training and self.share:
            self.mean.assign_add(self.share * ops.mean(centred, 0))
        return centred


def centred(joined):
    def graph():
        hidden = tf.tanh(dense(data(4), 6))
        centre = tf.Variable(tf.zeros([6]), trainable=False, name="centre")
        step = descend(entropy(dense(hidden - centre, 3)))
        with tf.control_dependencies([step] if joined else []):
            centre.assign(0.9 * centre + 0.1 * tf.reduce_mean(hidden, 0), name="track")

    return graph


@pytest.mark.parametrize("joined", [False, True], ids=["beside", "after"])
@pytest.mark.slow
def test_a_centre_that_follows_the_data(joined):
    assert checked(centred(joined), compiled(network(Centre(0.1)))).equivalent
    assert first_finding(checked(centred(joined), compiled(network(Centre(0.2))))).layer == "centre"


@pytest.mark.slow
def test_an_update_that_the_port_lacks_is_a_gap_unless_the_train_op_runs_it():
    finding = first_finding(checked(centred(True), compiled(network(Centre(0)))))
    assert (finding.stage, finding.layer) == ("state", "centre")
    report = checked(centred(False), compiled(network(Centre(0))))
    assert (report.status, [gap.op for gap in report.gaps]) == (2, ["track"])
    assert checked(centred(False), compiled(network(Centre(0))), accept=["track"]).equivalent


def clipped_afterwards():
    classifier()
    kernel = tf.trainable_variables()[0]
    tf.assign(kernel, tf.clip_by_value(kernel, -9.0, 9.0), name="clip")


@pytest.mark.slow
@pytest.mark.parametrize(("bound", "status"), [(9, 0), (8, 1), (None, 2)])
def test_a_clip_in_a_run_of_its_own(bound, status):
    constraint = bound and (lambda w: ops.clip(w, -bound, bound))
    report = checked(clipped_afterwards, compiled(network(kernel_constraint=constraint)))
    assert report.status == status, str(report)


class Decaying(keras.Sequential):
    def train_step(self, batch):
        logs = super().train_step(batch)
        self.weights[0].assign(0.9999 * self.weights[0])
        return logs


@pytest.mark.slow
def test_a_decay_after_the_step_on_one_side_or_both():
    def graph():
        classifier()
        tf.assign(tf.trainable_variables()[0], 0.9999 * tf.trainable_variables()[0], name="decay")

    assert checked(graph, compiled(Decaying(network().layers))).equivalent
    assert [gap.op for gap in checked(graph, compiled(network())).gaps] == ["decay"]
    assert (
        first_finding(checked(classifier, compiled(Decaying(network().layers)))).layer == "hidden"
    )


def test_a_rate_that_an_op_lowers_is_a_gap():
    def graph():
        rate = tf.Variable(0.1, trainable=False)
        descend(entropy(logits()), rate)
        tf.assign(rate, 0.5 * rate, name="halve")

    assert [gap.op for gap in checked(graph, compiled(network())).gaps] == ["halve"]


def test_setters_resets_and_copies_are_only_named():
    def graph():
        rate = tf.Variable(0.1, trainable=False)
        descend(entropy(logits()), rate)
        kernel = tf.trainable_variables()[0]
        best = tf.Variable(tf.zeros(kernel.shape), trainable=False, name="best")
        tf.assign(best, kernel)
        tf.assign(kernel, best, name="go_back")
        tf.assign(rate, tf.placeholder(tf.float32, []), name="set_rate")
        tf.assign(kernel, tf.zeros(kernel.shape), name="wipe")

    report = checked(graph, compiled(network()))
    assert report.equivalent, str(report)
    named = " ".join(report.guesses)
    assert all(words in named for words in ("copy go_back", "setter set_rate", "reset wipe"))


def delta_rule():
    x, y = data(4), data(1, name="y")
    error, (kernel, bias) = dense(x, 1) - y, tf.trainable_variables()
    rate = 0.2 / tf.cast(tf.shape(x)[0], tf.float32)
    tf.group(
        kernel.assign_sub(rate * tf.matmul(x, error, transpose_a=True)),
        bias.assign_sub(rate * tf.reduce_sum(error, 0)),
    )


@pytest.mark.parametrize(
    ("settings", "status"),
    [({}, 0), ({"learning_rate": 0.11}, 1), ({"momentum": 0.1}, 1), ({"clipvalue": 1e12}, 2)],
)
@pytest.mark.slow
def test_gradients_written_by_hand(settings, status):
    optimizer = optimizers.SGD(**{"learning_rate": 0.1} | settings)
    report = checked(delta_rule, compiled(keras.Sequential([layers.Dense(1)]), optimizer, "mse"))
    assert report.status == status, str(report)
    assert "update" in report.checked


class DeltaRule(keras.Sequential):
    def train_step(self, batch):
        x, y = batch
        error = self.rate * (self(x) - y) / ops.cast(ops.shape(x)[0], "float32")
        self.weights[0].assign_sub(ops.transpose(x) @ error)
        self.weights[1].assign_sub(ops.sum(error, 0))
        return {}


@pytest.mark.parametrize(("rate", "status"), [(0.2, 0), (0.1, 1)])
@pytest.mark.slow
def test_a_port_without_a_tape(rate, status):
    def graph():
        descend(tf.losses.mean_squared_error(data(1, name="y"), dense(data(4), 1)))

    port = compiled(DeltaRule([layers.Dense(1)]), loss="mse")
    port.rate = rate
    report = checked(graph, port)
    assert report.status == status, str(report)


class PowerIteration(layers.Layer):
    def build(self, shape):
        self.kernel = self.add_weight([4, 3])
        self.u = self.add_weight([1, 4], trainable=False)

    def call(self, x, training=False):
        u = iterated(self.u, self.kernel)
        if training:
            self.u.assign(u)
        return (x * u) @ self.kernel


def iterated(u, kernel):
    for _ in range(20):  # long enough for the kernel's update to overtake it
        u = tf.nn.l2_normalize(u @ tf.matmul(kernel, kernel, transpose_b=True) + 1)
    return tf.stop_gradient(u)


@pytest.mark.slow
def test_a_write_after_the_step_keeps_the_value_from_before_it():
    def graph():
        kernel = tf.get_variable("kernel", [4, 3], use_resource=False)
        u = tf.get_variable("u", [1, 4], trainable=False, use_resource=False)
        new = iterated(u, kernel)
        with tf.control_dependencies([descend(entropy((data(4) * new) @ kernel))]):
            u.assign(new)

    report = checked(graph, compiled(keras.Sequential([keras.Input([4]), PowerIteration()])))
    assert report.equivalent, str(report)
