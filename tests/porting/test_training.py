"""Losses, penalties, optimizers, schedules and modes in the written source."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.checking.graphs import data, dense, descend, entropy, logits
from tests.porting.porting import imported, loaded, ported, trained
from tfparity.graph.runner import GraphRunner
from tfparity.model.opening import simplify
from tfparity.model.training.lifting import describe, lift_training
from tfparity.sources.files import read_model


def described(graph):
    with tf.Graph().as_default(), tf.Session() as session:
        graph()
        session.run(tf.global_variables_initializer())
        runner = GraphRunner(read_model(session))
    return "\n".join(describe(lift_training(runner, simplify(runner, [], []))))


def labels():
    return data(3, name="y")


LOSSES = {
    "SparseCategoricalCrossentropy(from_logits=True) of y:0": entropy,
    "  CategoricalCrossentropy(from_logits=True)": lambda z: tf.reduce_mean(
        -tf.reduce_sum(labels() * tf.log(tf.nn.softmax(z)), 1)
    ),
    "BinaryCrossentropy(from_logits=True)": lambda z: tf.losses.sigmoid_cross_entropy(labels(), z),
    "1.5 * MeanSquaredError(reduction='sum')": lambda z: tf.nn.l2_loss(z - labels()),
    "Huber()": lambda z: tf.losses.huber_loss(labels(), z),
    "  own": lambda z: tf.reduce_mean(tf.abs(z - labels()) ** 3, name="own"),
}


@pytest.mark.parametrize("words", LOSSES)
def test_a_loss_is_known_in_any_spelling(words):
    assert words in described(lambda: descend(LOSSES[words](logits())))


SCHEDULES = {
    "ExponentialDecay(initial_learning_rate=0.1, decay_rate=0.5, decay_steps=7, staircase=True)": (
        lambda step: tf.train.exponential_decay(0.1, step, 7, 0.5, staircase=True)
    ),
    "InverseTimeDecay(initial_learning_rate=0.1, decay_rate=0.5, decay_steps=7)": (
        lambda step: tf.train.inverse_time_decay(0.1, step, 7, 0.5)
    ),
    "PolynomialDecay(initial_learning_rate=0.1, decay_steps=7, end_learning_rate=0.01, power=2": (
        lambda step: tf.train.polynomial_decay(0.1, step, 7, 0.01, 2.0)
    ),
    "CosineDecay(decay_steps=7, alpha=0.1, initial_learning_rate=0.1)": (
        lambda step: tf.train.cosine_decay(0.1, step, 7, 0.1)
    ),
    "PiecewiseConstantDecay(boundaries=[2, 5], values=[0.1, 0.01, 0.001])": (
        lambda step: tf.train.piecewise_constant(step, [2, 5], [0.1, 0.01, 0.001])
    ),
}


def scheduled(rate):
    step = tf.train.get_or_create_global_step()
    tf.train.MomentumOptimizer(rate(step), 0.9).minimize(entropy(logits()), step)


@pytest.mark.parametrize("words", SCHEDULES)
def test_a_schedule_is_known(words):
    assert words in described(lambda: scheduled(SCHEDULES[words]))


def test_any_other_schedule_becomes_a_class(tmp_path):
    def rate(step):
        count = tf.cast(step + 1, tf.float32)
        return 0.1 * tf.minimum(tf.rsqrt(count), count / 8)

    source = trained(lambda: scheduled(rate), tmp_path)
    assert "class Schedule(" in source
    assert "compat.Momentum(Schedule(), 0.9)" in source


def test_penalties_clipping_and_a_loss_of_its_own(tmp_path):
    def graph():
        errors = tf.abs(logits() - labels()) ** 3
        kernel = tf.trainable_variables()[0]
        loss = tf.reduce_mean(errors + 0.2 * tf.nn.l2_loss(kernel))
        gradients = tf.gradients(loss, weights := tf.trainable_variables())
        clipped, _ = tf.clip_by_global_norm(gradients, 2.0)
        tf.train.RMSPropOptimizer(0.01).apply_gradients(zip(clipped, weights, strict=True))

    source = trained(graph, tmp_path)
    for words in ("def loss(y_true, y_pred):", "regularizers.L2(0.1)", "global_clipnorm=2.0"):
        assert words in source


def test_what_training_was_fed_becomes_an_argument_and_a_fed_rate_keeps_its_dropout(tmp_path):
    def graph():
        hidden = tf.nn.dropout(dense(data(4), 6), tf.placeholder(tf.float32, [], "keep_prob"))
        descend(entropy(dense(hidden, 3)), tf.placeholder(tf.float32, [], "lr"))

    report, source = ported(graph, tmp_path, feed={"keep_prob": 1.0}, train_feed={"lr": 0.3})
    assert not report.not_checked
    assert report.arguments == {"keep_prob": 0.5}
    assert "layers.Dropout(1 - keep_prob)" in source
    assert "keras.optimizers.SGD(0.3)" in source
    assert "--train-feed keep_prob:0=0.5" in report.guesses
    with imported(report) as build:
        assert build(keep_prob=0.75).layers[2].rate == 0.25


def test_a_loss_on_inner_values_gets_a_train_step_that_fit_can_use(tmp_path):
    def graph():
        code = tf.tanh(dense(data(4), 2))
        errors = tf.square(tf.identity(dense(code, 3), "out") - labels())
        tf.train.AdamOptimizer().minimize(tf.reduce_mean(errors) + tf.reduce_mean(code**4))

    report, source = ported(graph, tmp_path, output="out")
    assert not report.not_checked
    assert "def train_step" in source
    model, x, y = loaded(report), np.ones((8, 4), "float32"), np.ones((8, 3), "float32")
    before = model.evaluate(x, y, verbose=0)
    assert model.fit(x, y, verbose=0).history["loss"] == pytest.approx([before])
    assert model.evaluate(x, y, verbose=0) < before


def test_a_gan_has_one_step_for_both_objectives(tmp_path):
    def graph():
        with tf.variable_scope("generator"):
            fake = tf.tanh(dense(data(2, name="z"), 4), "fake")
        judge = tf.make_template("critic", lambda x: tf.reduce_mean(dense(tf.tanh(dense(x, 3)), 1)))
        score = judge(fake)
        losses = {"generator": -score, "critic": tf.square(score - judge(data(4, name="real")))}
        for scope, loss in losses.items():
            tf.train.AdamOptimizer(0.01).minimize(loss, var_list=tf.trainable_variables(scope))

    report, source = ported(graph, tmp_path, inputs="generator/z", output="generator/fake")
    assert not report.not_checked
    assert source.count("tape.gradient(") == 2
    assert len(loaded(report).optimizer.optimizers) == 2


def test_training_that_cannot_be_written_leaves_the_model_uncompiled(tmp_path):
    def graph():
        loss, weights = entropy(logits()), tf.trainable_variables()
        signs = [tf.sign(gradient) for gradient in tf.gradients(loss, weights)]
        tf.train.GradientDescentOptimizer(0.1).apply_gradients(zip(signs, weights, strict=True))

    report, source = ported(graph, tmp_path)
    assert report.status == 0
    assert "compile" not in source
    assert "left uncompiled" in report.not_checked["update"]


def test_a_prediction_and_the_loss_after_it_are_not_one_layer(tmp_path):
    def graph():
        y = tf.multiply(tf.sin(dense(data(4), 2)), tf.get_variable("gain", [2]), "y")
        errors = tf.square(y - data(2, name="wanted")) * data(2, name="trust")
        tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(tf.log1p(errors)))

    assert "model.objective" in trained(graph, tmp_path, output="y")


def test_a_dropout_rate_whose_default_is_off_becomes_an_argument(tmp_path):
    def graph():
        keep = tf.placeholder_with_default(1.0, [], "keep")
        y = dense(tf.nn.dropout(dense(data(4), 6), keep), 2)
        loss = tf.losses.mean_squared_error(data(2, name="wanted"), y)
        tf.train.GradientDescentOptimizer(0.1).minimize(loss)

    assert "layers.Dropout(1 - keep)" in trained(graph, tmp_path)
