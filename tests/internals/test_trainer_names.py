"""Each private name that the trainer uses still does what it is used for."""

from copy import deepcopy

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfparity._internals import fitting, functions, onednn
from tfparity.training.graphs.replay import Values


def test_the_insides_of_a_traced_function():
    weight = tf.Variable([2.0, 3.0])

    @tf.function(autograph=False)
    def power(x):
        return tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, x * weight), (0, x))[1]

    traced = power.get_concrete_function(tf.TensorSpec([2]))
    [loop] = [op for op in traced.graph.get_operations() if op.type == "While"]
    assert "Mul" in [op.type for op in functions.called_graph(loop, "body").get_operations()]
    assert len(functions.called_graphs(loop)) == 2
    assert functions.variable_spec(traced.graph.inputs[1]) == tf.TensorSpec([2])
    [result] = functions.direct_call(traced)([functions.eager_tensor(np.ones(2), tf.float32)])
    assert result.numpy().tolist() == [4, 9]
    twin = functions.edited_call(traced, deepcopy(traced.function_def))
    assert twin([tf.ones([2])])[0].numpy().tolist() == [4, 9]
    with tf.Graph().as_default() as other:
        functions.share_functions(traced.graph, other)
        assert functions.constant_value(tf.math.invert_permutation([1, 2, 0])).tolist() == [2, 0, 1]
    assert other.as_graph_def().library.function


def test_the_settings_of_the_process():
    with tf.device("/CPU:0"):
        assert functions.scoped_device_type() == "CPU"
    assert functions.scoped_device_type() is None
    assert not functions.is_op_determinism_enabled()


def test_onednn_convolves_as_the_stock_kernel():
    assert onednn.is_on() in (False, True)
    if not onednn.has_kernel("Conv2D"):
        pytest.skip("this build of TensorFlow has no oneDNN")

    @tf.function(autograph=False)
    def both(x, kernel):
        stock = tf.nn.conv2d(x, kernel, 1, "SAME")
        return stock, Values().like(stock.op, [x, kernel], *onednn.renamed("Conv2D")).outputs[0]

    np.testing.assert_allclose(*both(tf.ones([1, 3, 3, 2]), tf.ones([2, 2, 2, 1])))


def test_the_parts_of_fit():
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(clipvalue=1), "mse")
    before, x = fitting.compilation(model), np.ones((5, 2))
    fitting.build_in_strategy(model, (x, x[:, :1]))
    assert fitting.restored_epoch(model) is None
    assert [fitting.validates(model, epoch, 2) for epoch in (0, 1)] == [False, True]
    assert fitting.epoch_logs(model, {"own": 1}) == {"own": 1}
    assert fitting.plain_logs({"loss": tf.constant(2.0)}) == {"loss": 2}
    assert fitting.clipped(model.optimizer, [tf.constant(3.0)]) == [1]
    model.compile("sgd", "mse")
    assert fitting.compilation(model) is not before

    epochs = fitting.KerasEpochs(x, batch_size=2, steps_per_execution=2)
    assert (epochs.rows(), epochs.arrays()[0].dtype) == (5, "float32")
    assert list(epochs.groups(lambda: iter("abc"))) == [(0, 1, ["a", "b"]), (2, 3, ["c"])]
    assert [len(part[0]) for part in fitting.train_validation_split((x,), 0.2)] == [4, 1]
    assert fitting.as_result(fitting.joined_results([tf.ones([1]), tf.ones([2])])).shape == (3,)
