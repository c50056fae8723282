"""Ops that hold a value against a limit without being a comparison or a clip."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from keras import layers, ops

from tests.checking.graphs import checked, data, dense, first_finding, network
from tests.checking.test_ledger import before_dense, floats


def whole(x):
    return floats(tf.cast(x, tf.int32))


def capped(x):
    return tf.reduce_min([x, 900 * tf.ones_like(x)], 0)


def zeroed(x, where):
    return tf.where(where, tf.zeros_like(x), x)


# TF1's function, and the same in other ops. A port without it is wrong.
# fmt: off
ANYWHERE = {
    "floor": (lambda x: x * (1 + tf.floor(abs(x) / 900)), lambda x: x * (1 + whole(abs(x) / 900))),
    "cast": (lambda x: x * (1 + whole(abs(x) / 900)), lambda x: x * (1 + abs(x) // 900)),
    "round": (lambda x: x * 2 ** -abs(tf.round(x / 5e3)), lambda x: x / 2 ** abs(tf.rint(x / 5e3))),
    "stacked cap": (capped, lambda x: ops.minimum(x, 900)),
}
ON_THE_INPUT = {
    "quotient of a size": (
        lambda x: x + floats(tf.shape(x)[0] // 500),
        lambda x: x + tf.floor(floats(tf.shape(x)[0]) / 500),
    ),
    "cast to a truth": (
        lambda x: x * floats(tf.cast(x - 8, tf.bool)),
        lambda x: zeroed(x, tf.equal(x, 8)),
    ),
    "division by zero": (
        lambda x: x * tf.math.divide_no_nan(x - 8, x - 8),
        lambda x: zeroed(x, tf.equal(x, 8)),
    ),
    "infinity": (lambda x: zeroed(x, tf.is_inf(x)), lambda x: zeroed(x, ops.isinf(x))),
    "soft step": (lambda x: x * tf.sigmoid(900 - x), lambda x: x * ops.sigmoid(900 - x)),
    "two conditions at once": (
        lambda x: x + floats((x[:, :1] > 400) & (x[:, 1:2] < -400)),
        lambda x: x + floats(~((x[:, :1] <= 400) | (x[:, 1:2] >= -400))),
    ),
}
# fmt: on


@pytest.mark.parametrize("kind", ANYWHERE | ON_THE_INPUT)
def test_on_the_input(kind):
    old, right = (ANYWHERE | ON_THE_INPUT)[kind]
    check = before_dense(old)
    assert (report := check(right)).equivalent, str(report)
    assert (report := check(tf.identity)).status == 1, str(report)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ANYWHERE)
def test_between_layers_on_either_side(kind):
    def check(old, new):
        port = network(layers.Lambda(new), activation=None)
        return checked(lambda: dense(old(dense(data(4), 6)), 3), port)

    old, right = ANYWHERE[kind]
    assert (report := check(old, right)).equivalent, str(report)
    assert (check(old, tf.identity).status, check(tf.identity, right).status) == (1, 1)


def test_a_cast_that_drops_fractions_is_shown():
    assert "trunc(" in first_finding(before_dense(lambda x: whole(9 * x))(lambda x: 9 * x)).cause


def test_conditions_that_never_meet_are_a_gap():
    def rare(x):
        return x + floats(tf.logical_and(tf.equal(x[:, :1], 7), tf.equal(x[:, 1:2], -3), "both"))

    check = before_dense(rare)
    assert [gap.op for gap in check(tf.identity).gaps] == ["both"]
    assert check(tf.identity, data=np.float32([[7, -3, 0, 1]] * 8)).status == 1
