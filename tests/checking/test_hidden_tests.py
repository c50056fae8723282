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


def capped_in_a_case(x):
    return tf.switch_case(tf.shape(x)[0] * 0, [lambda: tf.minimum(x, 9e5), lambda: x])


def doubled_in_the_third_case(x):
    case = tf.cast(tf.reduce_max(x) / 2e5, tf.int32)
    return tf.switch_case(case, [lambda: x, lambda: x, lambda: 2 * x, lambda: x])


def halved_until_small(x):
    return tf.while_loop(lambda _, x: tf.reduce_max(x) > 5e5, lambda n, x: (n, x / 2), (0, x))[1]


def in_python(x):
    return tf.ensure_shape(tf.numpy_function(np.copy, [x], x.dtype, name="copy"), x.shape)


# TF1's function, and the same in other ops. A port without it is wrong.
# fmt: off
ANYWHERE = {
    "floor": (lambda x: x * (1 + tf.floor(abs(x) / 900)), lambda x: x * (1 + whole(abs(x) / 900))),
    "cast": (lambda x: x * (1 + whole(abs(x) / 900)), lambda x: x * (1 + abs(x) // 900)),
    "round": (lambda x: x * 2 ** -abs(tf.round(x / 5e3)), lambda x: x / 2 ** abs(tf.rint(x / 5e3))),
    "stacked cap": (capped, lambda x: ops.minimum(x, 900)),
    "clip in a case": (capped_in_a_case, lambda x: ops.minimum(x, 9e5)),
    "condition of a loop": (halved_until_small, halved_until_small),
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


@pytest.mark.slow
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


def test_a_case_that_no_trial_takes_is_a_gap_unless_both_sides_choose_alike():
    check = before_dense(doubled_in_the_third_case)
    assert [gap.op for gap in check(tf.identity).gaps] == ["switch_case/indexed_case"]
    assert (report := check(doubled_in_the_third_case)).equivalent, str(report)


def test_a_port_that_calls_python_has_a_gap():
    [gap] = before_dense(tf.identity)(in_python).gaps
    assert gap.op.endswith("first/copy")


def test_conditions_that_never_meet_are_a_gap():
    def rare(x):
        return x + floats(tf.logical_and(tf.equal(x[:, :1], 7), tf.equal(x[:, 1:2], -3), "both"))

    check = before_dense(rare)
    assert [gap.op for gap in check(tf.identity).gaps] == ["both"]
    assert check(tf.identity, data=np.float32([[7, -3, 0, 1]] * 8)).status == 1
