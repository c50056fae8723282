"""Several train ops, losses and optimizers, each held to the port's own `train_step`."""

import keras
import numpy as np
import pytest
import tensorflow as tf2
import tensorflow.compat.v1 as tf
from keras import layers, ops, optimizers

import tfparity
from tests.checking.graphs import (
    checked,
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


def two_groups():
    loss, weights = entropy(logits()), tf.trainable_variables()
    body = tf.train.AdamOptimizer(0.01).minimize(loss, var_list=weights[:2])
    tf.group(body, tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss, var_list=weights[2:]))


def by_group(momentum=0.9):
    head = {".*head/.*": optimizers.SGD(0.1, momentum)}
    several = optimizers.MultiOptimizer(optimizers.OptimizerMap(compat.Adam(0.01), head))
    return compiled(network(), several)


@pytest.mark.slow
def test_an_optimizer_for_each_group_of_weights():
    assert checked(two_groups, by_group()).equivalent
    finding = first_finding(checked(two_groups, by_group(0.8)))
    assert (finding.layer, finding.fix) == ("head", "pass `momentum=0.9`")
    assert "MultiOptimizer" in first_finding(checked(two_groups, compiled(network()))).fix


@pytest.mark.parametrize("phase", ["head", "all by SGD", "all by Adam"])
@pytest.mark.slow
def test_the_port_may_be_any_of_three_train_ops(phase):
    def graph():
        loss = entropy(logits())
        tf.train.GradientDescentOptimizer(0.1).minimize(loss, var_list=tf.trainable_variables()[2:])
        tf.train.GradientDescentOptimizer(0.1).minimize(loss)
        tf.train.AdamOptimizer(0.01).minimize(loss)

    optimizer = compat.Adam(0.01) if "Adam" in phase else None
    report = checked(graph, compiled(network(trainable=phase != "head"), optimizer))
    assert report.equivalent, str(report)
    assert any("no part of the step: the train op" in guess for guess in report.guesses)


ENDS = {"inputs": "z", "output": "fake"}


def gan():
    def judge(x):
        with tf.variable_scope("critic", reuse=tf.AUTO_REUSE):
            return tf.tanh(x @ tf.get_variable("first", [3, 5])) @ tf.get_variable("last", [5, 1])

    fake = tf.tanh(dense(data(2, name="z"), 3), name="fake")
    real = data(3, name="real")
    mixed = (real + fake) / 2
    slope = tf.reduce_mean(tf.square(tf.gradients(judge(mixed), mixed)[0]))
    critic = tf.reduce_mean(judge(fake)) - tf.reduce_mean(judge(real)) + slope
    tf.train.AdamOptimizer(0.02, 0.5).minimize(
        critic, var_list=tf.trainable_variables("critic"), name="judge"
    )
    maker = tf.reduce_mean(tf.nn.softplus(-judge(fake)))
    tf.train.AdamOptimizer(0.01, 0.0).minimize(
        maker, var_list=tf.trainable_variables("dense"), name="make"
    )


@keras.saving.register_keras_serializable("tests")
class Gan(keras.Model):
    def __init__(self, in_turn=True, rate=0.01, sign=-1, **kwargs):
        super().__init__(**kwargs)
        self.in_turn, self.sign = in_turn, sign
        self.maker = layers.Dense(3, "tanh", name="maker")
        sizes = [(5, "tanh"), (1, None)]
        self.critic = keras.Sequential(
            [keras.Input([3]), *(layers.Dense(*s, False) for s in sizes)]
        )
        self.for_maker = compat.Adam(rate, 0.0)
        self.compile(compat.Adam(0.02, 0.5))

    def call(self, z):
        return self.maker(z)

    def critic_loss(self, z, real):
        mixed = (real + self(z)) / 2
        with tf2.GradientTape() as tape:
            tape.watch(mixed)
            scores = self.critic(mixed)
        slope = ops.mean(ops.square(tape.gradient(scores, mixed)))
        return ops.mean(self.critic(self(z))) - ops.mean(self.critic(real)) + slope

    def maker_loss(self, z, real):
        return ops.mean(ops.softplus(self.sign * self.critic(self(z))))

    def train_step(self, batch):
        waiting = []
        for loss, part, optimizer in [
            (self.critic_loss, self.critic, self.optimizer),
            (self.maker_loss, self.maker, self.for_maker),
        ]:
            with tf2.GradientTape() as tape:
                value = loss(*batch)
            waiting.append((optimizer, tape.gradient(value, part.weights), part.weights))
            while waiting and (self.in_turn or part is self.maker):
                optimizer, gradients, weights = waiting.pop()
                optimizer.apply(gradients, weights)
        return {"loss": value}


@pytest.mark.parametrize("in_turn", [True, False])
@pytest.mark.slow
def test_a_gan_with_a_gradient_penalty(in_turn):
    port = Gan(in_turn)
    port(np.zeros([1, 2]))
    report = checked(gan, port)
    assert report.equivalent, str(report)
    assert any("in a run each" in guess for guess in report.guesses) == in_turn


@pytest.mark.slow
def test_faults_in_the_second_objective():
    finding = first_finding(checked(gan, lambda: Gan(rate=0.02), **ENDS))
    assert (finding.layer, finding.fix) == ("maker", "pass `learning_rate=0.01`")
    assert first_finding(checked(gan, lambda: Gan(sign=1), **ENDS)).stage == "loss"


@pytest.mark.slow
def test_each_optimizer_goes_on_from_its_own_state(tmp_path):
    random = np.random.default_rng(0)
    z, real = (random.normal(size=(4, size)).astype("float32") for size in (2, 3))
    with tf.Graph().as_default(), tf.Session() as session:
        gan()
        session.run(tf.global_variables_initializer())
        feeds = {"z:0": z, "real:0": real}
        for step in ["judge", "judge", "judge", "make"] * 2:
            session.run(step, feeds)
        report = tfparity.convert(session, Gan, tmp_path / "gan.keras", **ENDS)
        session.run("judge", feeds)
        session.run("make", feeds)
        expected = session.run("fake:0", feeds)
    assert "step count 6 (from beta1_power) and 2" in report.carried, str(report)
    assert "load_weights" in report.loading
    model = Gan()
    model(z)
    model.optimizer.build(model.trainable_variables)
    model.for_maker.build(model.maker.weights)
    model.load_weights(report.written)
    model.train_step((tf2.constant(z), tf2.constant(real)))
    np.testing.assert_allclose(model(z), expected, atol=1e-6)


def two_heads():
    x = data(4)
    for size in (2, 3):
        loss = tf.losses.mean_squared_error(data(size, name=f"y{size}"), dense(x, size))
        tf.train.GradientDescentOptimizer(0.1).minimize(loss)


def test_two_losses_on_separate_weights_may_be_summed():
    x = keras.Input([4])
    port = compiled(keras.Model(x, [layers.Dense(n)(x) for n in (2, 3)]), loss=["mse"] * 2)
    report = checked(two_heads, port)
    assert report.equivalent, str(report)


@pytest.mark.slow
def test_losses_on_the_wrong_outputs_and_keras_2_sample_weights():
    def graph():
        x, total = data(4), 0
        for name, distance in [("width", tf.square), ("age", tf.abs)]:
            rows = tf.reduce_mean(distance(dense(x, 2) - data(2, name=f"{name}_target")), -1)
            weights = data(name=f"{name}_sample_weights")
            counted = tf.reduce_mean(tf.cast(tf.not_equal(weights, 0), tf.float32))
            total += tf.reduce_mean(rows * weights / counted)
        tf.train.GradientDescentOptimizer(0.1).minimize(total)

    def port(losses):
        x, names = keras.Input([4]), ["dense", "dense_1"]
        return compiled(
            keras.Model(x, [layers.Dense(2, name=name)(x) for name in names]), loss=losses
        )

    report = checked(graph, port(["mse", "mae"]))
    assert report.equivalent, str(report)
    report = checked(graph, port(["mae", "mse"]), output=["dense/add", "dense_1/add"])
    assert "swapped" in first_finding(report).cause


class QLearning(keras.Sequential):
    def train_step(self, batch):
        state, (action, reward, following) = batch
        target = reward + self.discount * ops.max(self(following), 1)
        with tf2.GradientTape() as tape:
            chosen = ops.sum(self(state) * ops.one_hot(action, 3), 1)
            loss = ops.mean(ops.square(chosen - target))
        self.optimizer.apply(tape.gradient(loss, self.weights), self.weights)
        return {"loss": loss}


@pytest.mark.parametrize(("discount", "status"), [(0.9, 0), (0.99, 1)])
@pytest.mark.slow
def test_more_labels_than_fit_takes(discount, status):
    def graph():
        values = tf.make_template("net", lambda x: dense(tf.tanh(dense(x, 6)), 3))
        now = tf.identity(values(data(4)), "q")
        action, reward = data(name="action", dtype=tf.int32), data(name="reward")
        target = reward + 0.9 * tf.reduce_max(values(data(4, name="following")), 1)
        error = tf.reduce_sum(now * tf.one_hot(action, 3), 1) - tf.stop_gradient(target)
        tf.train.GradientDescentOptimizer(0.01).minimize(tf.reduce_mean(tf.square(error)))

    port = compiled(QLearning(network().layers), optimizers.SGD(0.01))
    port.discount = discount
    report = checked(graph, port, inputs="x", output="q")
    assert report.status == status, str(report)


def test_a_loop_of_tensorflow_2_whose_gradient_adds_to_it():
    def graph():
        x, state = data(5, 3), tf.get_variable("state", [6, 6])
        steps = dense(x, 6)

        def step(i, h):
            return i + 1, tf.tanh(steps[:, i] + h @ state)

        last = tf.while_loop(lambda i, _: i < 5, step, (0, tf.zeros_like(steps[:, 0])))[1]
        descend(entropy(dense(last, 3)))

    port = keras.Sequential([keras.Input([5, 3]), layers.SimpleRNN(6), layers.Dense(3)])
    report = checked(graph, compiled(port))
    assert report.equivalent, str(report)
    assert "update" in report.checked
