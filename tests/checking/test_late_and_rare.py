"""What an update does late or rarely. A right port passes, and a wrong one never does."""

import keras
import pytest
import tensorflow.compat.v1 as tf
from keras import constraints, ops, optimizers

from tests.checking.graphs import (
    checked,
    classifier,
    compiled,
    entropy,
    first_finding,
    logits,
    network,
)
from tfparity import compat


def gradients():
    loss, weights = entropy(logits()), tf.trainable_variables()
    return list(zip(tf.gradients(loss, weights), weights, strict=True))


def slot(weight, name, start=None):
    start = tf.zeros(weight.shape) if start is None else start
    return tf.Variable(start, trainable=False, name=f"{name}_of_a_weight")


def words(report):
    finding = first_finding(report)
    return f"{finding.cause}: {finding.fix}"


def constrained(constraint):
    def graph():
        with tf.variable_scope("net", custom_getter=getter):
            tf.train.AdamOptimizer(0.01).minimize(entropy(logits()))

    def getter(getter, name, **settings):
        return getter(
            name, **settings | {"constraint": constraint if name == "net/dense/kernel" else None}
        )

    return graph


@pytest.mark.parametrize(
    ("old", "right", "wrong", "fix"),
    [
        (
            lambda w: tf.clip_by_norm(w, 30.0, [0]),
            constraints.MaxNorm(30),
            constraints.MaxNorm(31),
            "MaxNorm(30)",
        ),
        (
            lambda w: tf.clip_by_value(w, -50.0, 70.0),
            lambda w: ops.clip(w, -50, 70),
            None,
            "clip(w, -50, 70)",
        ),
        (None, None, constraints.MaxNorm(500), "remove it"),
    ],
)
@pytest.mark.slow
def test_a_constraint_that_no_weight_is_near(old, right, wrong, fix):
    def port(constraint):
        return compiled(network(kernel_constraint=constraint), compat.Adam(0.01))

    assert checked(constrained(old), port(right)).equivalent
    finding = first_finding(checked(constrained(old), port(wrong)))
    assert finding.layer == "hidden"
    assert fix in finding.fix


def test_amsgrad_on_one_side():
    def graph():
        tf.train.AdamOptimizer(0.01).minimize(entropy(logits()))

    port = compiled(network(), optimizers.Adam(0.01, epsilon=1e-8, amsgrad=True))
    assert "pass `amsgrad=False`" in words(checked(graph, port))


@pytest.mark.parametrize(("limit", "status"), [(2000.0, 0), (2200.0, 1), (None, 1)])
@pytest.mark.slow
def test_a_far_clip_under_an_optimizer_that_ignores_the_scale(limit, status):
    def graph():
        found, weights = zip(*gradients(), strict=True)
        clipped = tf.clip_by_global_norm(found, 2000.0)[0]
        tf.train.AdamOptimizer(0.01).apply_gradients(zip(clipped, weights, strict=True))

    report = checked(graph, compiled(network(), compat.Adam(0.01, global_clipnorm=limit)))
    assert report.status == status, str(report)
    assert all("global_clipnorm=2000" in finding.fix for finding in report.findings)


class Lookahead(optimizers.SGD):
    def __init__(self, period):
        super().__init__(0.1)
        self.period = period

    def build(self, weights):
        super().build(weights)
        self.slow = self.add_optimizer_variables(weights, "slow")
        for slow, weight in zip(self.slow, weights, strict=True):
            slow.assign(weight)

    def update_step(self, gradient, weight, rate):
        slow, fast = self.slow[self._get_variable_index(weight)], weight - rate * gradient
        due = (self.iterations + 1) % self.period == 0
        slow.assign(ops.where(due, (slow + fast) / 2, slow))
        weight.assign(ops.where(due, slow, fast))


@pytest.mark.parametrize(("period", "status"), [(500, 0), (501, 1), (None, 1)])
@pytest.mark.slow
def test_a_wrapper_that_acts_every_500th_step(period, status):
    def graph():
        pairs, step = gradients(), tf.train.create_global_step()
        due, writes = tf.equal((step + 1) % 500, 0), []
        for gradient, weight in pairs:
            slow, fast = slot(weight, "slow", weight.initial_value), weight - 0.1 * gradient
            pulled = tf.where_v2(due, (slow + fast) / 2, slow)
            writes += [slow.assign(pulled), weight.assign(tf.where_v2(due, pulled, fast))]
        tf.group(*writes, step.assign_add(1))

    report = checked(graph, compiled(network(), period and Lookahead(period)))
    assert report.status == status, str(report)


@pytest.mark.usefixtures("tf1_branches")
@pytest.mark.parametrize(("steps", "status"), [(4, 0), (5, 1)])
@pytest.mark.slow
def test_gradients_that_are_accumulated(steps, status):
    def graph():
        pairs, count = gradients(), tf.Variable(0, name="count")
        totals = [slot(weight, "total") for _, weight in pairs]
        sums = [total.assign_add(g) for total, (g, _) in zip(totals, pairs, strict=True)]

        def apply():
            means = [(total / 4, w) for total, (_, w) in zip(sums, pairs, strict=True)]
            with tf.control_dependencies([tf.train.AdamOptimizer(0.01).apply_gradients(means)]):
                return tf.group([total.assign(tf.zeros_like(total)) for total in totals])

        with tf.control_dependencies(sums):
            tf.cond(tf.equal(count.assign_add(1) % 4, 0), apply, tf.no_op)

    optimizer = optimizers.Adam(0.01, epsilon=1e-8, gradient_accumulation_steps=steps)
    report = checked(graph, compiled(network(), optimizer))
    assert report.status == status, str(report)


@pytest.mark.slow
def test_averages_that_replace_the_weights_now_and_then():
    optimizer = optimizers.SGD(0.1, use_ema=True, ema_overwrite_frequency=7000)
    assert "ema_overwrite_frequency" in words(checked(classifier, compiled(network(), optimizer)))


class RisingMomentum(compat.Momentum):
    def __init__(self, turn):
        super().__init__(0.1, 0.5)
        self.turn = turn

    def scalars(self):
        return {"momentum": tf.where(self.iterations.value < self.turn, 0.5, 0.9)}


@pytest.mark.parametrize(("turn", "status"), [(20_000, 0), (20_001, 1), (10**9, 1)])
@pytest.mark.slow
def test_a_schedule_on_the_momentum(turn, status):
    def graph():
        step = tf.train.create_global_step()
        momentum = tf.where(step < 20_000, 0.5, 0.9)
        tf.train.MomentumOptimizer(0.1, momentum).minimize(entropy(logits()), step)

    report = checked(graph, compiled(network(), RisingMomentum(turn)))
    assert report.status == status, str(report)


class Annealed(keras.Sequential):
    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
        share = ops.cast(self.optimizer.iterations >= self.turn, "float32")
        return super().compute_loss(x, y, y_pred) + share * ops.mean(ops.square(y_pred))


@pytest.mark.parametrize(("turn", "status"), [(5000, 0), (6000, 1)])
@pytest.mark.slow
def test_a_term_of_the_loss_that_sets_in_late(turn, status):
    def graph():
        scores, step = logits(), tf.train.create_global_step()
        late = tf.cast(step >= 5000, tf.float32) * tf.reduce_mean(tf.square(scores))
        tf.train.GradientDescentOptimizer(0.1).minimize(entropy(scores) + late, step)

    port = compiled(Annealed(network().layers))
    port.turn = turn
    report = checked(graph, port)
    assert [finding.stage for finding in report.findings] == ["loss"] * status, str(report)
    assert report.status == status


def bert():
    writes = []
    for gradient, weight in gradients():
        m, v = slot(weight, "m"), slot(weight, "v")
        mean, square = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * tf.square(gradient)
        change = mean / (tf.sqrt(square) + 1e-6) + 0.01 * weight
        writes += [weight.assign(weight - 2e-5 * change), m.assign(mean), v.assign(square)]
    tf.group(writes)


@pytest.mark.parametrize(("decay", "status"), [(0.01, 0), (None, 1)])
@pytest.mark.slow
def test_a_decay_of_three_roundings_a_step(decay, status):
    report = checked(bert, compiled(network(), compat.AdamWeightDecay(2e-5, decay)))
    assert report.status == status, str(report)


@pytest.mark.parametrize("resource", [False, True])
def test_an_unordered_read_comes_before_the_write(resource):
    """As in Keras 2.2, nothing orders the count's read against its increment."""

    def graph():
        count = tf.Variable(0.0, trainable=False, use_resource=resource, name="iterations")
        tick = count.assign_add(1.0)
        tf.group(tick, [w.assign_sub(0.1 / (1 + count) * g) for g, w in gradients()])

    schedule = optimizers.schedules.InverseTimeDecay(0.1, 1, 1.0)
    assert checked(graph, compiled(network(), optimizers.SGD(schedule))).equivalent


@pytest.mark.slow
@pytest.mark.parametrize("look", [tf.gather, lambda rates, i: tf.constant(rates)[i]])
def test_rates_that_are_looked_up_by_the_step(look):
    rates = [0.1] * 7 + [0.05] + [0.1] * 2

    def graph():
        step = tf.train.get_or_create_global_step()
        rate = look(rates, tf.minimum(step // 10_000, 9))
        tf.train.GradientDescentOptimizer(rate).minimize(entropy(logits()), step)

    right = optimizers.schedules.PiecewiseConstantDecay([69_999, 79_999], [0.1, 0.05, 0.1])
    assert (report := checked(graph, compiled(network(), optimizers.SGD(right)))).equivalent, report
    assert "70000" in first_finding(checked(graph, compiled(network()))).cause.replace(",", "")
