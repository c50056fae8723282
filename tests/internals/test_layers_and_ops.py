"""Each private name that the checker uses still does what it did."""

import keras
import tensorflow as tf

from tests.devices import pretended_gpu
from tfparity._internals import layers, ops


def test_an_op_has_a_definition():
    assert [arg.name for arg in ops.op_definition("Relu").input_arg] == ["features"]
    assert ops.op_definition("NoSuchOp") is None


def test_a_callback_hears_of_each_op_until_it_is_removed():
    heard = []
    with tf.Graph().as_default():
        with ops.on_each_op(lambda op, *_, op_name=None, graph=None: heard.append((op, op_name))):
            tf.nn.relu(1.0, name="first")
        tf.nn.relu(1.0, name="second")
    assert [name for op, name in heard if op == "Relu"] == ["first"]


def test_eager_mode_can_be_entered_inside_a_graph():
    with tf.Graph().as_default(), ops.eagerly():
        assert tf.executing_eagerly()


def test_layers_are_listed_and_noticed():
    made = []
    with layers.on_each_layer(made.append):
        rnn = keras.layers.LSTM(2)
    assert made == [rnn, rnn.cell]
    model = keras.Sequential([rnn])
    assert layers.sublayers(model) == [rnn]
    assert layers.sublayers(model, recursive=True) == [rnn, rnn.cell]


def test_gradients_can_be_replaced():
    x = tf.Variable(3.0)
    with layers.on_each_gradient(lambda target, sources, found: 10 * found):
        with tf.GradientTape() as tape:
            y = x * x
        assert tape.gradient(y, x) == 60


def test_keras_can_be_kept_from_the_gpus_kernels():
    def traced():
        function = tf.function(keras.layers.LSTM(2))
        return str(function.get_concrete_function(tf.zeros([1, 2, 3])).graph.as_graph_def())

    with pretended_gpu():
        assert "CudnnRNN" in traced()
        with layers.cpu_kernels():
            assert "CudnnRNN" not in traced()
