"""Faults that ordinary batches do not show. None of them may pass as equivalent."""

import keras
import numpy as np
import pytest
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
from tfparity import InputError, compat


def test_a_ceiling_that_no_input_reaches():
    def graph():
        dense(tf.nn.relu6(dense(0.01 * tf.tanh(data(4)), 6)), 3)

    def port(activation):
        squash = layers.Lambda(lambda x: 0.01 * keras.ops.tanh(x))
        return keras.Sequential([squash, *network(activation=activation).layers])

    assert checked(graph, port("relu6")).equivalent
    finding = first_finding(checked(graph, port("relu")))
    assert (finding.layer, finding.fix) == ("hidden", 'pass `activation="relu6"`')


def test_a_wide_clip_of_the_input():
    def graph():
        dense(tf.tanh(dense(tf.clip_by_value(data(4), -500.0, 500.0), 6) / 500), 3)

    def port():
        squash = layers.Lambda(lambda x: keras.ops.tanh(x / 500))
        return keras.Sequential([layers.Dense(6), squash, layers.Dense(3)])

    assert "500" in first_finding(checked(graph, port)).cause


@pytest.mark.parametrize(("padding", "status"), [("same", 0), ("valid", 1)])
def test_a_padding_that_matters_only_at_odd_sizes(padding, status):
    def graph():
        pooled = tf.nn.max_pool(data(None, None, 2), 2, 2, "SAME")
        dense(tf.reduce_mean(pooled, [1, 2]), 3)

    pool = layers.MaxPooling2D(padding=padding)
    port = keras.Sequential([pool, layers.GlobalAveragePooling2D(), layers.Dense(3)])
    assert checked(graph, port).status == status


@pytest.mark.parametrize(("l2", "status"), [(5e-8, 0), (1e-7, 1)])
def test_a_penalty_below_the_rounding_of_the_loss(l2, status):
    def graph():
        descend(entropy(logits()) + 1e-7 * tf.nn.l2_loss(tf.trainable_variables()[0]))

    report = checked(graph, compiled(network(kernel_regularizer=keras.regularizers.L2(l2))))
    assert [finding.fix for finding in report.findings] == ["pass `L2(5e-8)`, not 1e-7"] * status
    assert report.status == status


def test_a_gradient_clip_that_training_seldom_reaches():
    def graph():
        optimizer = tf.train.GradientDescentOptimizer(0.1)
        pairs = optimizer.compute_gradients(entropy(logits()))
        optimizer.apply_gradients([(tf.clip_by_value(g, -1e4, 1e4), v) for g, v in pairs])

    assert "clipvalue=10000" in first_finding(checked(graph, compiled(network()))).fix


def test_a_robust_loss_whose_threshold_is_far_out():
    def graph():
        descend(tf.losses.huber_loss(data(3, name="y"), logits(), delta=20.0))

    report = checked(graph, compiled(network(), loss=keras.losses.Huber(30.0)))
    assert first_finding(report).fix == "pass `delta=20`"


def test_an_epsilon_that_matters_only_once_the_slots_have_decayed():
    def graph():
        tf.train.RMSPropOptimizer(0.01).minimize(entropy(logits()))

    report = checked(graph, compiled(network(), compat.RMSProp(0.01, epsilon=1e-7)))
    assert first_finding(report).fix == "pass `epsilon=1e-10`"


def test_an_epsilon_under_a_power():
    def graph():
        x = dense(data(4), 6)
        mean, variance = tf.nn.moments(x, [-1], keep_dims=True)
        gamma, beta = tf.Variable(tf.ones([6])), tf.Variable(tf.zeros([6]))
        dense(gamma * (x - mean) / (variance + 1e-12) ** 0.5 + beta, 3)

    port = network(layers.LayerNormalization(epsilon=1e-10), activation=None)
    assert first_finding(checked(graph, port)).fix == "pass `epsilon=1e-12`"


class Stepped(optimizers.schedules.LearningRateSchedule):
    """Like many a schedule, it has no `get_config`."""

    def __init__(self, boundary):
        self.boundary = boundary

    def __call__(self, step):
        return tf.where(step <= self.boundary, 0.1, 0.01)


@pytest.mark.slow
@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize(("boundary", "status"), [(50_000, 0), (50_001, 1)])
def test_a_schedule_that_parts_late(by_hand, boundary, status):
    def graph():
        loss, step = entropy(logits()), tf.train.create_global_step()
        rate = tf.train.piecewise_constant(step, [50_000], [0.1, 0.01])
        if not by_hand:
            tf.train.GradientDescentOptimizer(rate).minimize(loss, step)
            return
        weights = tf.trainable_variables()
        pairs = zip(weights, tf.gradients(loss, weights), strict=True)
        with tf.control_dependencies([tf.assign_sub(w, rate * g) for w, g in pairs]):
            tf.assign_add(step, 1)

    report = checked(graph, compiled(network(), optimizers.SGD(Stepped(boundary))))
    assert [finding.stage for finding in report.findings] == ["update"] * status, str(report)
    assert report.status == status


def test_a_second_head_that_the_port_lacks():
    def graph():
        hidden = tf.tanh(dense(data(4), 6))
        tf.nn.softmax(dense(hidden, 3))
        dense(hidden, 2)

    finding = first_finding(checked(graph, network(last="softmax")))
    assert (finding.stage, finding.tf1_op) == ("weights", "dense_2/kernel")
    narrowed = checked(graph, network(last="softmax"), output="Softmax")
    assert narrowed.equivalent
    assert "not 2 of TF1's" in narrowed.checked["weights"]


def test_inputs_are_never_swapped_in_silence():
    def graph():
        dense(data(4, name="a") - tf.square(data(4, name="b")), 3)

    first, second = keras.Input([4]), keras.Input([4])
    port = keras.Model([first, second], layers.Dense(3)(second - first**2))
    with pytest.raises(InputError, match="--input b:0 --input a:0"):
        checked(graph, port)
    assert checked(graph, port, inputs=["b", "a"]).equivalent
    assert checked(graph, port, inputs=["a", "b"]).status == 1


def test_a_graph_that_goes_on_in_python():
    with pytest.raises(InputError, match=r"goes on after .* --output"):
        checked(lambda: tf.py_func(np.sort, [logits()], tf.float32), network())


def test_an_output_that_no_input_moves_is_no_proof():
    def graph():
        tf.nn.relu(logits() - 1e3, name="out")

    port = keras.Sequential([network(activation="relu"), layers.Lambda(lambda x: 0 * x)])
    report = checked(graph, port, output="out")
    assert report.status == 2
    assert "the same for every input" in report.not_checked["forward"]


def test_noise_that_would_hide_a_fault_is_no_proof():
    def graph():
        tf.sin(3e5 * logits(), name="out")

    wave = layers.Lambda(lambda x: keras.ops.sin(3e5 * x + 0.02))
    report = checked(graph, keras.Sequential([network(), wave]), output="out")
    assert report.status == 2
    assert "noisy" in report.not_checked["forward"]


def test_random_numbers_that_cannot_be_shared_are_no_proof():
    def graph():
        descend(entropy(logits()) * tf.cast(tf.random_uniform([], 1, 4, tf.int32), tf.float32))

    report = checked(graph, compiled(network()), output="dense_1/add")
    assert report.status == 2
    assert "RandomUniformInt" in report.not_checked["loss"]


@pytest.mark.parametrize("where", ["output", "gradient"])
def test_nan_in_the_port_is_a_difference(where):
    # The square root has no value below zero, and no slope at zero.
    root = layers.Lambda(lambda x: x + keras.ops.sqrt(x if where == "output" else 0 * x))
    finding = first_finding(checked(classifier, compiled(network(root))))
    assert finding.stage == ("forward" if where == "output" else "gradients")


@pytest.mark.parametrize(("void", "status"), [(255, 0), (None, 1)])
def test_a_label_that_tf1_leaves_out(void, status):
    def graph():
        labels = data(name="y", dtype=tf.int32)
        valid = tf.not_equal(labels, 255)
        kept = tf.boolean_mask(labels, valid), tf.boolean_mask(logits(), valid)
        descend(tf.losses.sparse_softmax_cross_entropy(*kept))

    loss = keras.losses.SparseCategoricalCrossentropy(True, void)
    report = checked(graph, compiled(network(), loss=loss))
    assert report.status == status, report
    assert all("255 from y:0" in finding.cause for finding in report.findings)


def test_a_missing_number_that_tf1_fills_in():
    def graph():
        x = data(4)
        dense(tf.tanh(dense(tf.where(tf.is_nan(x), tf.zeros_like(x), x), 6)), 3)

    assert "nan in x:0" in first_finding(checked(graph, network())).cause


def test_a_mask_on_steps_of_zeros_that_tf1_does_not_have():
    def graph():
        dense(tf.reduce_mean(data(6, 4), 1), 3)

    port = keras.Sequential([layers.Masking(), layers.GlobalAveragePooling1D(), layers.Dense(3)])
    assert first_finding(checked(graph, port)).stage == "forward"


@pytest.mark.parametrize(("threshold", "status"), [(0.3, 0), (0.3001, 1)])
def test_a_threshold_that_no_value_falls_near(threshold, status):
    def graph():
        tf.cast(tf.sigmoid(logits()) > 0.3, tf.float32)

    decide = layers.Lambda(lambda p: keras.ops.cast(p > threshold, "float32"))
    assert checked(graph, keras.Sequential([network(last="sigmoid"), decide])).status == status
