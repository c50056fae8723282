"""The guess at inputs and outputs, on graphs that hold more than one network or one end."""

import pytest
import tensorflow as tf

from tests.sources import samples
from tests.sources.samples import v1, variable
from tfparity import inspect


def fed(name, width=3):
    return v1.placeholder(tf.float32, [None, width], name)


def network(scope):
    with v1.name_scope(scope):
        first, second = variable("first", 3, 4), variable("second", 4, 3)
    return lambda x, name=None: tf.matmul(tf.nn.relu(x @ first), second, name=name)


def minimise(loss):
    v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(loss))


def follower_built_first():
    slow, quick = network("slow"), network("quick")
    goal = fed("reward") + 0.9 * slow(fed("next"))
    minimise(tf.square(quick(fed("x"), "y") - tf.stop_gradient(goal)))
    for old, new in zip(v1.global_variables("slow"), v1.global_variables("quick"), strict=True):
        v1.assign(old, 0.99 * old + 0.01 * new)


def generator():
    judge = network("judge")
    fake = tf.tanh(network("maker")(fed("x")), "y")
    minimise(tf.nn.softplus(-judge(fed("real"))) + tf.nn.softplus(judge(fake)))


def copy_for_inference():
    x, net = fed("x"), network("net")
    minimise(tf.square(net(tf.nn.dropout(x, 0.5)) - fed("labels")))
    tf.argmax(net(x, "y"), 1)


def residual_after_the_last_weight():
    y = tf.add(network("net")(fed("x")), fed("base"), "y")
    v1.summary.scalar("spread", tf.reduce_mean(tf.square(y - tf.reduce_mean(y))))
    minimise(tf.square(y - fed("labels")))


def triplets():
    net = network("net")
    anchor, near, far = net(fed("x"), "y"), net(fed("near")), net(fed("far"))
    minimise(tf.nn.relu(tf.square(anchor - near) - tf.square(anchor - far) + 1))


def two_heads():
    hidden = network("trunk")(fed("x"))
    y, z = network("policy")(hidden, "y"), network("value")(hidden, "z")
    minimise(tf.square(y - fed("a")) + tf.square(z - fed("b")))


def ranking():
    users, items = variable("users", 9, 3), variable("items", 7, 3)
    x, liked, other = (v1.placeholder(tf.int32, [None], name) for name in ("x", "liked", "other"))
    taste = tf.gather(users, x)
    tf.matmul(taste, items, transpose_b=True, name="y")
    minimise(tf.nn.softplus(taste * (tf.gather(items, other) - tf.gather(items, liked))))


def normalised_in_the_loss():
    y = network("net")(fed("x"), "y")
    minimise(tf.reduce_logsumexp(y, 1) - tf.reduce_sum(y * fed("labels"), 1))


@pytest.mark.parametrize(
    ("build", "inputs", "outputs"),
    [
        (follower_built_first, ["x:0"], ["y:0"]),
        (generator, ["x:0"], ["y:0"]),
        (copy_for_inference, ["x:0"], ["y:0"]),
        (residual_after_the_last_weight, ["x:0", "base:0"], ["y:0"]),
        (triplets, ["x:0"], ["y:0"]),
        (ranking, ["x:0"], ["y:0"]),
        (normalised_in_the_loss, ["x:0"], ["y:0"]),
        (two_heads, ["x:0"], ["y:0", "z:0"]),
    ],
)
def test_it_picks_what_the_author_meant(tmp_path, build, inputs, outputs):
    summary = inspect(samples.save(tmp_path / "model", build))
    assert [each.name for each in summary.inputs if not each.note] == inputs
    assert summary.results == outputs
