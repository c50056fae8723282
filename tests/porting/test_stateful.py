"""A recurrent state that a graph keeps in variables from one batch to the next."""

import keras
import pytest
import tensorflow.compat.v1 as tf

from tests.checking.graphs import checked, dense, descend, first_finding
from tests.porting.porting import trained

pytestmark = pytest.mark.usefixtures("tf1_branches")


def graph():
    """As Keras 2 leaves it after `fit`: the outputs read no last state, and its write waits."""
    x = tf.placeholder(tf.float32, [4, 3, 2], "x")
    kernel, recurrent = tf.get_variable("kernel", [2, 5]), tf.get_variable("recurrent", [5, 5])
    bias = tf.get_variable("bias", [5])
    state = tf.Variable(tf.fill([4, 5], 0.3), trainable=False, name="state")
    steps = tf.TensorArray(tf.float32, 3).unstack(tf.transpose(x, [1, 0, 2]))

    def step(i, outputs, h):
        h = tf.tanh(steps.read(i) @ kernel + bias + h @ recurrent)
        return i + 1, outputs.write(i, h), h

    start = 0, tf.TensorArray(tf.float32, 3), tf.identity(state)
    _, outputs, last = tf.while_loop(lambda i, *_: i < 3, step, start)
    scores = tf.identity(dense(outputs.read(2), 1), "scores")
    loss = tf.reduce_mean(tf.square(scores - tf.placeholder(tf.float32, [4, 1], "y")))
    step_down = descend(loss)
    with tf.control_dependencies([loss]):
        tf.group(step_down, tf.assign(state, last))


def test_it_is_ported_as_a_stateful_layer(tmp_path):
    assert "layers.SimpleRNN(5, stateful=True" in trained(graph, tmp_path, output="scores:0")


def test_a_port_that_starts_each_batch_from_the_saved_state_differs():
    class Forgetful(keras.layers.Layer):
        def build(self, shape):
            self.rnn = keras.layers.SimpleRNN(5)
            self.start = self.add_weight((4, 5), trainable=False)

        def call(self, x):
            return self.rnn(x, initial_state=keras.ops.convert_to_tensor(self.start))

    layers = [keras.Input(batch_shape=(4, 3, 2)), Forgetful(), keras.layers.Dense(1)]
    finding = first_finding(checked(graph, keras.Sequential(layers), output="scores:0"))
    assert (finding.stage, "TF1 changes" in finding.cause) == ("state", True)
