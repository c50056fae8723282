"""Modes, seeds, saved variables and outputs: each is compared, or the report names it."""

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
    first_finding,
    logits,
    network,
)
from tests.devices import pretended_gpu
from tfparity import check


class Always(layers.Layer):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def call(self, x):
        return self.layer(x, training=True)


def hidden():
    return tf.tanh(dense(data(4), 6))


def dropout(x, seed=None):
    return tf.nn.dropout(x, rate=0.25, seed=seed)


def noise(x):
    return x + tf.random_normal(tf.shape(x), stddev=0.25)


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), [(dropout, layers.Dropout), (noise, layers.GaussianNoise)])
def test_a_graph_saved_in_training_mode_takes_either_form(old, new):
    def graph():
        descend(entropy(dense(old(hidden()), 3)))

    for layer, said in [(new(0.25), "with no "), (Always(new(0.25)), "as in training")]:
        report = checked(graph, compiled(network(layer)))
        assert report.equivalent, str(report)
        assert any("training mode" in guess and said in guess for guess in report.guesses)
    assert checked(graph, network(new(0.5))).status == 1, "training mode is compared uncompiled too"
    assert checked(graph, compiled(network())).status == 1


def test_a_graph_that_does_not_train_has_one_mode():
    def graph():
        dense(dropout(hidden()), 3)

    assert checked(graph, network(Always(layers.Dropout(0.25)))).equivalent
    assert checked(graph, network(layers.Dropout(0.25))).status == 1


@pytest.mark.slow
@pytest.mark.parametrize("resource", [False, True])
def test_a_mode_in_a_variable(resource):
    def graph():
        x, on = hidden(), tf.Variable(True, False, name="flag", use_resource=resource)
        descend(entropy(dense(tf.cond(on, lambda: dropout(x), lambda: x), 3)))

    report = checked(graph, compiled(network(layers.Dropout(0.25))))
    assert report.equivalent, str(report)
    assert "mode" in report.left_out["flag"]
    assert checked(graph, compiled(network())).status == 1


@pytest.mark.parametrize("default", [0.0, 0])
def test_a_default_that_switches_noise_off_is_not_taken_for_training(default):
    def graph():
        x, level = hidden(), tf.placeholder_with_default(default, [], "level")
        if isinstance(default, float):
            x += level * tf.random_normal(tf.shape(x))
        else:
            x = tf.cond(tf.equal(level, 2), lambda: noise(x), lambda: x)
        descend(entropy(dense(x, 3)))

    report = checked(graph, compiled(network()))
    assert report.status == 2
    assert "--train-feed level:0" in report.not_checked["loss"]


def test_a_flag_that_is_no_mode_keeps_its_default():
    def graph():
        x, bent = logits(), tf.placeholder_with_default(True, [], "squash")
        tf.identity(tf.cond(bent, lambda: tf.tanh(x), lambda: x), "out")

    assert checked(graph, network(last="tanh"), output="out").equivalent
    assert checked(graph, network(), output="out").status == 1


@pytest.mark.slow
@pytest.mark.parametrize("old", [(1, 2), (1, 1)])
@pytest.mark.parametrize("new", [(3, 4), (3, 3)])
def test_one_seed_for_two_layers(old, new):
    def graph():
        descend(entropy(dense(dropout(tf.tanh(dropout(hidden(), old[0])), old[1]), 3)))

    first, second = (layers.Dropout(0.25, seed=seed) for seed in new)
    report = checked(graph, compiled(network(first, layers.Activation("tanh"), second)))
    assert report.status == (len(set(old)) != len(set(new))), str(report)
    assert all("seed" in finding.cause for finding in report.findings)


def test_a_seed_that_repeats_one_mask():
    def graph():
        descend(entropy(dense(dropout(hidden(), 42), 3)))

    fixed = layers.Lambda(lambda x: keras.random.dropout(x, 0.25, seed=42), name="drop")
    finding = first_finding(checked(graph, compiled(network(fixed))))
    assert (finding.layer, "fixed seed" in finding.cause) == ("drop", True)


def test_a_state_that_is_kept_between_batches():
    def graph():
        state = tf.Variable(tf.zeros([2, 3]), False, name="state")
        x, h = tf.placeholder(tf.float32, [2, 2, 4]), state
        kernel, recurrent = tf.get_variable("kernel", [4, 3]), tf.get_variable("recurrent", [3, 3])
        for step in tf.unstack(x, axis=1):
            h = tf.tanh(step @ kernel + h @ recurrent)
        state.assign(h)
        dense(h, 1)

    def port(stateful):
        rnn = layers.SimpleRNN(3, use_bias=False, stateful=stateful, name="rnn")
        return keras.Sequential([keras.Input(batch_shape=[2, 2, 4]), rnn, layers.Dense(1)])

    assert (report := checked(graph, port(True))).equivalent, str(report)
    finding = first_finding(checked(graph, port(False)))
    assert (finding.layer, finding.fix) == ("rnn", "pass `stateful=True`")


def test_averages_are_named_unless_an_output_reads_them():
    def graph(predicts):
        x, kernel = data(4), tf.get_variable("kernel", [4, 3])
        averages = tf.train.ExponentialMovingAverage(0.9)
        with tf.control_dependencies([descend(entropy(x @ kernel))]):
            averages.apply([kernel])
        return predicts and x @ averages.average(kernel)

    def port():
        return compiled(keras.Sequential([keras.Input([4]), layers.Dense(3, use_bias=False)]))

    report = checked(lambda: graph(False), port)
    assert report.equivalent, str(report)
    assert "--ema" in report.left_out["kernel/ExponentialMovingAverage"]
    assert "use_ema" in first_finding(checked(lambda: graph(True), port)).fix


def test_a_last_scaling_is_a_gap_and_a_decision_is_a_note():
    def graph(last):
        scores = logits()
        descend(tf.losses.mean_squared_error(data(3, name="y"), scores))
        tf.identity(last(scores), "prediction")

    port = compiled(network(), loss="mse")
    report = checked(lambda: graph(lambda x: x * 40 + 200), port)
    assert report.status in (1, 2)
    assert "prediction" in str(report) or "40" in str(report)
    report = checked(lambda: graph(lambda x: tf.argmax(x, 1)), port)
    assert report.equivalent, str(report)
    assert any("goes on" in guess and "ArgMax" in guess for guess in report.guesses)


@pytest.mark.parametrize(
    ("keys", "status"), [(["unit", "soft"], 0), (["soft", "unit"], 1), (["unit"], 2)]
)
def test_each_output_of_a_signature_under_its_own_key(keys, status, tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        x = data(4)
        h = dense(x, 3)
        session.run(tf.global_variables_initializer())
        outputs = {"unit": tf.nn.l2_normalize(h, 1), "soft": tf.nn.softplus(h)}
        tf.saved_model.simple_save(session, str(tmp_path / "old"), {"x": x}, outputs)
    x = keras.Input([4])
    h = layers.Dense(3)(x)
    outputs = [layers.UnitNormalization()(h), keras.ops.softplus(h)]
    report = check(tmp_path / "old", keras.Model(x, dict(zip(keys, outputs, strict=False))))
    assert report.status == status, str(report)


def test_a_mask_is_known_by_its_use():
    def graph():
        keep = tf.cast(data(3, name="features_1", dtype=tf.int32), tf.float32)
        dense(tf.nn.softmax(logits() + (1 - keep) * -1e4), 2)

    x, keep = keras.Input([4], name="x"), keras.Input([3], dtype="int32", name="features_1")
    scores = keras.ops.where(keep > 0, network()(x), -1e4)
    report = checked(graph, keras.Model([x, keep], layers.Dense(2)(keras.ops.softmax(scores))))
    assert report.equivalent, str(report)


def test_channels_first_runs_on_any_cpu():
    def graph():
        x = tf.transpose(data(6, 6, 2), [0, 3, 1, 2])
        x = tf.nn.conv2d(
            x, tf.get_variable("kernel", [3, 3, 2, 4]), [1, 1, 1, 2], "SAME", data_format="NCHW"
        )
        x = tf.nn.avg_pool(tf.nn.max_pool(x, 2, 1, "VALID", "NCHW"), 2, 1, "VALID", "NCHW")
        descend(entropy(dense(tf.reduce_mean(x, [2, 3]), 3)))

    convolution = layers.Conv2D(4, 3, (1, 2), "same", use_bias=False)
    pools = [
        layers.MaxPooling2D(2, 1),
        layers.AveragePooling2D(2, 1),
        layers.GlobalAveragePooling2D(),
    ]
    report = checked(graph, compiled(keras.Sequential([convolution, *pools, layers.Dense(3)])))
    assert report.equivalent, str(report)


def test_a_visible_gpu_does_not_change_the_verdict():
    def graph():
        x, h, c = data(3, 4), *[tf.zeros([1, 2])] * 2
        kernel, recurrent = tf.get_variable("kernel", [4, 8]), tf.get_variable("recurrent", [2, 8])
        bias = tf.get_variable("bias", [8])
        for step in tf.unstack(x, axis=1):
            i, f, g, o = tf.split(step @ kernel + h @ recurrent + bias, 4, 1)
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            h = tf.sigmoid(o) * tf.tanh(c)
        tf.identity(h, "out")

    with pretended_gpu():
        report = checked(graph, keras.Sequential([layers.LSTM(2)]), output="out")
    assert report.equivalent, str(report)


def test_a_live_port_keeps_all_its_variables_on_its_device(device):
    port = compiled(network(), keras.optimizers.SGD(0.1))
    port.compile(port.optimizer, port.loss, metrics=["accuracy"])
    assert checked(classifier, port).equivalent
    variables = [*port.variables, *port.metrics_variables, *port.optimizer.variables]
    assert len(port.metrics_variables) == 4
    assert {variable.value.device for variable in variables} == {port.weights[0].value.device}
    port.fit(np.ones((2, 4)), np.ones(2), verbose=0)


class Doubling(keras.Sequential):
    def __call__(self, *args, **kwargs):
        return 2 * super().__call__(*args, **kwargs)


def test_what_a_model_does_around_its_call_counts():
    def doubled():
        tf.identity(2 * logits(), "scores")

    assert checked(logits, Doubling(network().layers)).status == 1
    assert checked(doubled, Doubling(network().layers), output="scores").equivalent


def test_a_named_result_that_the_port_goes_on_beyond():
    def graph():
        scores = logits()
        tf.identity(scores.op.inputs[0], "forecast")
        tf.identity(scores.op.inputs[0].op.inputs[0], "features")

    assert [gap.op for gap in checked(graph, network()).gaps] == ["forecast"]
    assert checked(graph, network(), output="dense_1/add").equivalent
