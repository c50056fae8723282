"""Steps with conditions: on the count, on the loss, or on the gradients themselves."""

import keras
import pytest
import tensorflow as tf2
import tensorflow.compat.v1 as tf
from keras import layers, optimizers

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
from tfparity import compat

pytestmark = pytest.mark.slow


class ByEpoch(optimizers.schedules.LearningRateSchedule):
    def __init__(self, epochs):
        self.epochs = epochs

    def __call__(self, step):
        return tf.where(step // 390 < self.epochs, 0.1, 0.01)


def test_a_turn_that_no_constant_names():
    def graph():
        step = tf.train.create_global_step()
        tf.train.GradientDescentOptimizer(ByEpoch(82)(step)).minimize(entropy(logits()), step)

    assert checked(graph, compiled(network(), optimizers.SGD(ByEpoch(82)))).equivalent
    report = checked(graph, compiled(network(), optimizers.SGD(ByEpoch(81))))
    assert f"at step {82 * 390 - 1}" in first_finding(report).cause


def changing(change):
    """A graph that passes its gradients through `change`."""

    def graph():
        loss, weights = entropy(logits()), tf.trainable_variables()
        gradients = change(tf.gradients(loss, weights), loss)
        tf.train.GradientDescentOptimizer(0.1).apply_gradients(zip(gradients, weights, strict=True))

    return graph


class Changing(keras.Sequential):
    def train_step(self, batch):
        with tf2.GradientTape() as tape:
            loss = self.compute_loss(*batch, self(batch[0]))
        self.optimizer.apply(self.change(tape.gradient(loss, self.weights), loss), self.weights)
        return {"loss": loss}


def port(change):
    model = compiled(Changing(network().layers))
    model.change = change
    return model


def unchanged(gradients, _):
    return gradients


def without_nan(gradients, _):
    return [tf.where(tf.is_nan(each), tf.zeros_like(each), each) for each in gradients]


def unless_the_loss_spikes(gradients, loss):
    return [each * tf.cast(loss < 50.0, tf.float32) for each in gradients]


def unless_over(limit):
    def change(gradients, _):
        small = tf.cast(tf.global_norm(gradients) < limit, tf.float32)
        return [each * small for each in gradients]

    return change


def doubled_for_biases(gradients, _):
    return [2 * each if each.shape.rank == 1 else each for each in gradients]


@pytest.mark.parametrize(
    ("right", "wrong", "status", "words"),
    [
        (without_nan, unchanged, 1, "guards its step"),
        (unless_the_loss_spikes, unchanged, 2, "TF1 tests for 50"),
        (unless_over(400.0), unless_over(440.0), 2, "the port tests for 440"),
        (unless_over(400.0), unchanged, 1, "once the gradients are large"),
        (doubled_for_biases, unchanged, 1, "bias of `hidden` is 2 times"),
    ],
)
def test_what_comes_between_the_gradients_and_the_step(right, wrong, status, words):
    assert checked(changing(right), port(right)).equivalent
    report = checked(changing(right), port(wrong))
    assert report.status == status
    assert words in str(report)


@tf.custom_gradient
def clipped_on_the_way_back(x):
    return tf.identity(x), lambda gradient: tf.clip_by_value(gradient, -10.0, 10.0)


def test_a_clip_inside_the_backward_pass():
    def graph():
        descend(entropy(dense(clipped_on_the_way_back(tf.tanh(dense(data(4), 6))), 3)))

    assert checked(graph, compiled(network(layers.Lambda(clipped_on_the_way_back)))).equivalent
    assert "TF1 clips at 10" in checked(graph, compiled(network())).gaps[0].what


def test_a_rate_that_falls_when_the_loss_has_stalled():
    def graph():
        loss = entropy(logits())
        rate, best, waited = (tf.Variable(start, trainable=False) for start in (0.1, 9e9, 0))
        with tf.control_dependencies([descend(loss, rate)]):
            count = tf.where(loss < best, 0, waited + 1)
            lowered = rate.assign(tf.where(count > 200, 0.5, 1.0) * rate)
            tf.group(lowered, waited.assign(count), best.assign(tf.minimum(best, loss)))

    assert "tests for 200" in checked(graph, compiled(network())).gaps[0].what


def test_a_pull_towards_other_weights_is_no_copy():
    def graph():
        classifier()
        kernel = tf.trainable_variables()[0]
        anchor = tf.Variable(tf.zeros(kernel.shape), trainable=False)
        tf.assign(kernel, kernel - 0.01 * (kernel - anchor), name="pull")

    assert [gap.op for gap in checked(graph, compiled(network())).gaps] == ["pull"]


def test_a_threshold_in_a_loss_that_nothing_minimises():
    def graph():
        tf.identity(tf.losses.huber_loss(data(3, name="y"), logits(), delta=30.0), "cost")

    report = checked(graph, compiled(network(), loss=keras.losses.Huber(40.0)), loss="cost")
    assert first_finding(report).fix == "pass `delta=30`"


def test_a_decay_after_the_step_is_named():
    def graph():
        with tf.control_dependencies([tf.train.AdamOptimizer(0.01).minimize(entropy(logits()))]):
            kernel = tf.trainable_variables()[0]
            kernel.assign(0.999 * kernel.read_value())

    report = checked(graph, compiled(network(), compat.Adam(0.01)))
    assert "lambda w: 0.999 * w" in first_finding(report).fix


def test_a_port_that_runs_eagerly_may_keep_state_that_no_trace_shows():
    model = compiled(network())
    model.run_eagerly = True
    assert [gap.op for gap in checked(classifier, model).gaps] == ["run_eagerly"]
