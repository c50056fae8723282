"""`check` and `assert_equivalent` from Python."""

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
from tests.corpus.cases import ARCHITECTURES
from tfparity import InputError, assert_equivalent, check

TRAINING = ["loss", "gradients", "update", "state"]
X, Y = np.random.default_rng(0).standard_normal((12, 4)), np.arange(12) % 3


def state_of(model):
    return [
        v.numpy() for v in (*model.variables, *model.optimizer.variables, *model.metrics_variables)
    ]


def test_a_live_session_and_a_trained_model_are_left_as_they_were():
    port = compiled(network(layers.Dropout(0.5)), keras.optimizers.Adam(epsilon=1e-8))
    port.fit(X, Y, epochs=2, verbose=0)
    before = state_of(port)
    with tf.Graph().as_default() as graph, tf.Session() as session:
        x, keep = data(4), tf.placeholder(tf.float32, [])
        output = dense(tf.nn.dropout(tf.tanh(dense(x, 6)), rate=1 - keep), 3)
        step = tf.train.AdamOptimizer().minimize(entropy(output))
        session.run(tf.global_variables_initializer())
        session.run(step, {x: X, "y:0": Y, keep: 0.5})
        values, graph_def = session.run(tf.global_variables()), graph.as_graph_def()
        graph.finalize()

        report = assert_equivalent(session, port, inputs=x, output=output, train_feed={keep: 0.5})

        assert list(report.checked) == ["weights", "forward", *TRAINING]
        assert graph.as_graph_def() == graph_def
        np.testing.assert_equal(session.run(tf.global_variables()), values)
    np.testing.assert_equal(state_of(port), before)
    port.fit(X, Y, verbose=0)
    assert port.optimizer.iterations == 3


def test_a_model_that_never_trained_then_trains_as_its_twin_does():
    ports = [compiled(network(), keras.optimizers.SGD(0.1, momentum=0.9)) for _ in range(2)]
    ports[1].set_weights(ports[0].get_weights())
    assert checked(classifier, ports[0]).status == 1
    histories = [port.fit(X, Y, epochs=2, shuffle=False, verbose=0).history for port in ports]
    assert histories[0] == histories[1]


def test_assert_equivalent_lists_the_findings():
    case = ARCHITECTURES["queue_regressor"]
    with pytest.raises(AssertionError, match=r"(?s)different.*forward, norm.*`epsilon=1e-12`"):
        assert_equivalent(case.model, case.build(epsilon=1e-3))


def test_assert_equivalent_fails_where_a_stage_could_not_be_checked():
    case = ARCHITECTURES["batchnorm_mlp"]
    with pytest.raises(AssertionError, match=r"(?s)could not check.*--train-feed lr:0=VALUE"):
        assert_equivalent(case.model, case.build)


@pytest.mark.parametrize(
    ("graph", "port"), [(classifier, network), (logits, lambda: compiled(network()))]
)
def test_training_is_left_out_where_one_side_has_none(graph, port):
    report = checked(graph, port)
    assert report.equivalent
    assert list(report.not_checked) == TRAINING


def test_of_two_train_ops_on_the_same_weights_the_unchecked_one_is_named():
    def graph():
        output = logits()
        descend(tf.identity(entropy(output), "fit"))
        descend(tf.reduce_mean(output**2, name="shrink"), 0.5)

    report = checked(graph, compiled(network()), output="dense_1/add")
    assert report.equivalent, str(report)
    assert "not checked, as no part of the step: the train op GradientDescent_1" in report.guesses
    assert not checked(graph, compiled(network()), output="dense_1/add", loss="shrink").equivalent


def test_the_users_data_is_used_where_generated_data_will_not_do():
    def graph():
        dense(tf.log(data(4) - 100), 3)

    port = keras.Sequential([layers.Lambda(lambda x: tf.log(x - 100)), layers.Dense(3)])
    with pytest.raises(InputError, match=r"NaN.*--data"):
        checked(graph, port)
    report = checked(graph, port, data={"x": X + 110})
    assert report.equivalent
    assert "of your data" in report.checked["forward"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "dense_1/ad"}, "did you mean dense_1/add"),
        ({"output": "y"}, "--input|floats"),
        ({"data": {"z": X}}, "no array named x"),
        ({"data": X[:, :3]}, "takes shape"),
        ({"data": (X, Y[:5])}, "same number of rows"),
        ({"feed": {"y": "cat"}}, "takes a int32"),
        ({"steps": 0}, "at least 1"),
        ({"ema": True}, "no moving averages"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        checked(classifier, network, **options)


@pytest.mark.parametrize(
    ("port", "message"),
    [
        (lambda: 1 / 0, r"ZeroDivisionError at .*test_api\.py"),
        (lambda: layers.Dense(3), "must be a Keras 3 model"),
        (lambda: keras.Sequential([keras.Input([5]), layers.Dense(3)]), "fits none of TF1's"),
        ("nowhere.py:build", "does not exist"),
        ("json:build", "no function named build"),
        ("port.py", "FILE.py:FUNCTION"),
    ],
)
def test_a_port_that_cannot_be_had_is_named(port, message):
    with pytest.raises(InputError, match=message):
        check(ARCHITECTURES["raw_mlp"].model, port)
