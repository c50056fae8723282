"""A call in inference that changes a variable makes the next call answer otherwise."""

import keras
import pytest
import tensorflow.compat.v1 as tf
from keras import layers, ops

from tests.checking.graphs import checked, data, dense, first_finding, logits, network
from tfparity import InputError


def then_writing(write, resource):
    def graph():
        tf.get_variable_scope().set_use_resource(resource)
        hidden = tf.tanh(dense(data(4), 6))
        scores = dense(hidden, 3)
        with tf.control_dependencies([scores]):
            written = write(tf.trainable_variables()[1], hidden[0])
        with tf.control_dependencies([written]):
            tf.identity(scores, "scores")

    return graph


WRITES = {
    "whole": lambda bias, _: bias.assign(0.9 * bias),
    "slice": lambda bias, row: bias[:2].assign(row[:2]),
    "scatter": lambda bias, row: tf.scatter_add(bias, [0], row[:1]),
}


@pytest.mark.parametrize("resource", [False, True], ids=["ref", "resource"])
@pytest.mark.parametrize("write", WRITES)
def test_a_trained_weight_that_only_tf1_changes(write, resource):
    report = checked(then_writing(WRITES[write], resource), network(), output="scores")
    assert first_finding(report).cause.startswith("in inference, TF1 changes the bias of")


def test_a_write_through_shared_memory_is_refused():
    graph = then_writing(lambda bias, row: tf.raw_ops.InplaceAdd(x=bias, i=[0], v=row[:1]), True)
    with pytest.raises(InputError, match=r"InplaceAdd.*overwrites a tensor"):
        checked(graph, network(), output="scores")


class Fading(keras.Sequential):
    def call(self, x):
        scores = super().call(x)
        self.weights[1].assign(0.9 * self.weights[1])
        return scores


def test_a_trained_weight_that_the_port_changes():
    report = checked(logits, Fading(network().layers))
    assert first_finding(report).cause.startswith("in inference, only the port changes the bias of")
    both = checked(then_writing(WRITES["whole"], True), Fading(network().layers), output="scores")
    assert both.equivalent, str(both)


class Shift(layers.Layer):
    def __init__(self, remembers):
        super().__init__(name="shift")
        self.remembers = remembers

    def build(self, shape):
        self.last = self.add_weight(shape[1:], "zeros", trainable=False)

    def call(self, x):
        shifted = x - self.last
        if self.remembers:
            self.last.value[:2].assign(x[0, :2])
        return shifted


@pytest.mark.parametrize(("remembers", "status"), [(True, 0), (False, 1)])
def test_a_slice_that_is_kept_for_the_next_call(remembers, status):
    def graph():
        hidden = tf.tanh(dense(data(4), 6))
        last = tf.Variable(tf.zeros([6]), trainable=False, name="last")
        scores = dense(hidden - last, 3)
        with tf.control_dependencies([scores]):
            kept = last[:2].assign(hidden[0, :2])
        with tf.control_dependencies([kept]):
            tf.identity(scores, "scores")

    report = checked(graph, network(Shift(remembers)), output="scores")
    assert report.status == status, str(report)


@pytest.mark.parametrize(
    "count", [lambda calls: tf.assign_add(calls, 1), lambda calls: tf.count_up_to(calls, 10**6)]
)
def test_a_count_of_the_calls_in_tf1_is_a_gap(count):
    def graph():
        calls = tf.Variable(0, trainable=False, use_resource=False, name="calls")
        tf.identity(logits() * tf.cast(count(calls) < 5000, tf.float32), "scores")

    assert [gap.op for gap in checked(graph, network(), output="scores").gaps] == ["calls"]
    assert checked(graph, network(), output="scores", accept=["calls"]).equivalent


class Expiring(layers.Layer):
    def build(self, _):
        self.calls = self.add_weight((), "zeros", "int32", trainable=False, name="calls")

    def call(self, x):
        self.calls.assign_add(1)
        return x * ops.cast(self.calls < 5000, "float32")


def test_a_count_of_the_calls_in_the_port_is_a_gap():
    [gap] = checked(logits, network(Expiring(name="expiring"))).gaps
    assert gap.op.endswith("expiring/calls")


class AlwaysDropping(layers.Dropout):
    def call(self, x):
        return super().call(x, training=True)


def test_a_seed_that_moves_is_no_gap():
    def graph():
        dense(tf.nn.dropout(tf.tanh(dense(data(4), 6)), rate=0.5), 3)

    report = checked(graph, network(AlwaysDropping(0.5)))
    assert report.equivalent, str(report)
