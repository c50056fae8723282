import numpy as np
import tensorflow as tf

from tests.compat.gradients import with_gradient
from tests.properties.bounds import VALUES, assert_close
from tfparity import compat


def test_hard_sigmoid_and_its_gradient_corners_included(golden_layers, compiled):
    expected = dict(golden_layers["hard_sigmoid"])
    x = tf.constant(expected.pop("x"))
    assert_close(compiled(with_gradient(compat.hard_sigmoid))(x), expected, VALUES)


def test_hard_sigmoid_keeps_float64s_precision():
    x = np.linspace(-3, 3, 13)
    expected = np.clip(x / 5 + 0.5, 0, 1)
    assert_close({"y": compat.hard_sigmoid(tf.constant(x))}, {"y": expected}, VALUES)
