"""Each private name of `tf_keras` that tracing uses still does what it did."""

import numpy as np
import tensorflow as tf
import tf_keras

from tfparity._internals import keras2


def test_layers_get_the_phase_and_trace_one_plain_loop():
    heard = []

    class Listener(tf_keras.layers.Layer):
        def call(self, x, training=None):
            heard.append(training)
            return x

    with tf.Graph().as_default() as graph, keras2.plain_tracing(True):
        x = tf_keras.layers.Embedding(3, 2, mask_zero=True)(tf_keras.Input([4]))
        Listener()(tf_keras.layers.LSTM(2)(x))
    assert heard == [True]
    assert keras2.mask_of(x).dtype == tf.bool
    assert not any("PartitionedCall" in op.type for op in graph.get_operations())


def test_an_eager_layer_still_works_after_tracing():
    layer = tf_keras.layers.Dense(1, kernel_initializer="ones")
    with tf.Graph().as_default(), keras2.plain_tracing(False):
        tf_keras.layers.Dense(1)
    assert layer(tf.ones([1, 2])) == 2


def test_a_lookup_knows_the_width_of_its_encoding():
    with tf.Graph().as_default(), keras2.plain_tracing(False):
        layer = tf_keras.layers.StringLookup(vocabulary=["a", "b"], output_mode="one_hot")
        layer(tf_keras.Input([1], dtype="string"))
        assert layer.vocabulary_size() == 3


def test_compile_is_noted_and_an_optimizer_tells_its_settings():
    noted = []
    noting = keras2.noting_compile(lambda _, each: noted.append(each))
    with tf.Graph().as_default(), keras2.plain_tracing(False), noting:
        for kind in (tf_keras.optimizers.Adam, tf_keras.optimizers.legacy.Adam):
            tf_keras.Sequential().compile(kind(0.5))
        assert [keras2.optimizer_config(each)["learning_rate"] for each in noted] == [0.5, 0.5]


def test_only_functions_that_add_ops_can_be_layers():
    assert keras2.is_op_function("math.add")
    assert not any(
        map(keras2.is_op_function, ["io.gfile.remove", "saved_model.load", "print", "x"])
    )


def test_the_classes_of_older_versions_are_there():
    assert hasattr(keras2.standalone_optimizers.Adam, "get_updates")
    assert not issubclass(keras2.BatchNormalizationV1, tf_keras.layers.BatchNormalization)
    assert keras2.SavedMetadata().nodes.add(node_id=1, metadata="{}").node_id == 1


def test_the_two_biases_of_a_cudnn_lstm_are_added():
    weights = [np.zeros((1, 4)), np.zeros((1, 4)), np.arange(8.0)]
    converted = keras2.preprocess_weights_for_loading(tf_keras.layers.LSTM(1), weights)
    np.testing.assert_equal(converted[2], [4, 6, 8, 10])
