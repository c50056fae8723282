"""The TF1 half of each experiment in `experiments/`. Needs TensorFlow 1.15 and Keras 2.2.4.

    python tests/guide/measure_tf1.py

rewrites `measured_tf1.json`.
"""

import json
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.contrib import slim

MEASUREMENTS = {}


def measured(function):
    MEASUREMENTS[function.__name__.replace("_", "-")] = function
    return function


def start():
    session = tf.Session()
    session.run([tf.global_variables_initializer(), tf.tables_initializer()])
    return session


def value(tensor):
    return start().run(tensor)


def noise(*shape):
    return np.random.RandomState(shape).normal(0, 0.5, shape).astype(np.float32)


def steps(optimizer, gradient, count=1, feed=lambda step: {}):
    """How far a weight falls in each step."""
    weight = tf.Variable(0.0)
    update = optimizer.minimize(weight * gradient)
    session, places = start(), [0.0]
    for step in range(count):
        session.run(update, feed(step))
        places.append(session.run(weight))
    return -np.diff(places)


def table_after(optimizer, lookups):
    table, ids = tf.Variable(tf.ones([2, 1])), tf.placeholder(tf.int32, [None])
    update = optimizer.minimize(tf.reduce_sum(tf.nn.embedding_lookup(table, ids)))
    session = start()
    for rows in lookups:
        session.run(update, {ids: rows})
    return session.run(table)[:, 0]


def pixels(*values):
    return tf.constant(values, tf.float32, [len(values), 1, 1, 1])


def moving(statistic):
    session = start()
    session.run(tf.get_collection(tf.GraphKeys.UPDATE_OPS))
    return session.run(tf.global_variables(f".*moving_{statistic}"))[0][0]


def rnn_outputs(cell, lengths=None):
    outputs, _ = tf.nn.dynamic_rnn(cell, tf.constant(noise(1, 5, 3)), lengths, dtype=tf.float32)
    session = start()
    for variable in cell.weights:
        variable.load(noise(*variable.shape.as_list()), session)
    return session.run(outputs)


@measured
def adam_epsilon():
    return steps(tf.train.AdamOptimizer(0.1), 1e-6)[0]


@measured
def adagrad_epsilon():
    return steps(tf.train.AdagradOptimizer(0.1, 1e-8), 1e-4)[0]


@measured
def adadelta_epsilon():
    return steps(tf.train.AdadeltaOptimizer(1.0), 1.0)[0]


@measured
def rmsprop_start():
    return steps(tf.train.RMSPropOptimizer(0.1), 0.01)[0]


@measured
def momentum_with_a_changing_rate():
    rate = tf.placeholder(tf.float32, [])
    optimizer = tf.train.MomentumOptimizer(rate, 0.9)
    return steps(optimizer, 1.0, 6, lambda step: {rate: 0.1 if step < 5 else 0.01})[5]


@measured
def repeated_ids():
    return 1 - table_after(tf.train.AdamOptimizer(0.1), [[0] * 4])[0]


@measured
def untouched_rows():
    return 1 - table_after(tf.train.MomentumOptimizer(0.1, 0.9), [[0]] + [[1]] * 4)[0]


@measured
def ftrl_and_unused_rows():
    return table_after(tf.train.FtrlOptimizer(0.1), [[0]])[1]


@measured
def gradient_clipping():
    return value(tf.clip_by_global_norm([3.0, 4.0], 1.0)[0][0])


@measured
def decay_step_count():
    rate = tf.train.exponential_decay(1.0, tf.train.create_global_step(), 2, 0.5)
    return steps(tf.train.GradientDescentOptimizer(rate), 1.0, 3)[2]


@measured
def adam_state():
    return steps(tf.train.AdamOptimizer(0.1), 1.0, 6)[5]


@measured
def momentum_state():
    return steps(tf.train.MomentumOptimizer(0.1, 0.9), 1.0, 6)[5]


@measured
def weight_averaging():
    weight, averages = tf.Variable(0.0), tf.train.ExponentialMovingAverage(0.9)
    update = averages.apply([weight])
    session = start()
    for place in (1, 2, 3):
        weight.load(place, session)
        session.run(update)
    return session.run(averages.average(weight))


@measured
def batch_norm_variance():
    tf.layers.batch_normalization(pixels(0, 2), momentum=0.9, training=True)
    return moving("variance")


@measured
def batch_norm_epsilon():
    return value(tf.layers.batch_normalization(pixels(0, 0.002), epsilon=1e-8, training=True)).max()


@measured
def batch_norm_defaults():
    slim.batch_norm(pixels(0, 2))
    return moving("mean")


@measured
def batch_norm_updates():
    tf.layers.batch_normalization(pixels(0, 2), momentum=0.9, training=True)
    return moving("mean")


@measured
def keras_batch_norm_in_a_graph():
    return batch_norm_updates()


@measured
def frozen_batch_norm():
    return value(
        tf.layers.batch_normalization(pixels(10, 12), training=True, trainable=False)
    ).max()


@measured
def layer_norm():
    return value(tf.contrib.layers.layer_norm(tf.constant([[[0.0, 1], [2, 3]]]))).max()


@measured
def lstm_weights():
    return rnn_outputs(tf.nn.rnn_cell.LSTMCell(4))[0, -1, 0]


@measured
def gru_weights():
    return rnn_outputs(tf.nn.rnn_cell.GRUCell(4))[0, -1, 0]


@measured
def outputs_past_the_end():
    return rnn_outputs(tf.nn.rnn_cell.LSTMCell(4), [2])[0, -1, 0]


@measured
def hard_sigmoid():
    return value(tf.keras.layers.LSTM(1).recurrent_activation(tf.constant(2.0)))


@measured
def rnn_input_dropout():
    cell = tf.nn.rnn_cell.DropoutWrapper(tf.nn.rnn_cell.BasicRNNCell(64), input_keep_prob=0.5)
    outputs, _ = tf.nn.dynamic_rnn(cell, tf.ones([1, 6, 64]), dtype=tf.float32)
    session = start()
    tf.trainable_variables()[0].load(np.eye(128, 64), session)  # passes the input through
    return len(np.unique(session.run(outputs)[0], axis=0))


@measured
def leaky_relu_slope():
    return value(tf.nn.leaky_relu(-1.0))


@measured
def gelu_form():
    x = tf.constant(-2.7)
    return value(0.5 * x * (1 + tf.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))))


@measured
def slim_defaults():
    return value(slim.conv2d(tf.ones([1, 3, 3, 1]), 1, 3)).size


@measured
def dropout_rate():
    return np.mean(value(tf.nn.dropout(tf.ones([10**6]), 0.9)) == 0).round(2)


@measured
def image_resize():
    return value(tf.image.resize_bilinear([[[[0.0], [1.0]]]], [1, 4])).flat[1]


@measured
def where_with_a_vector():
    return value(tf.where([True, False, False], tf.ones([3, 3]), tf.zeros([3, 3])))[0].sum()


@measured
def feature_order():
    columns = [tf.feature_column.numeric_column(name) for name in "ba"]
    return value(tf.feature_column.input_layer({"b": [2.0], "a": [1.0]}, columns))[0, 0]


@measured
def l2_penalty():
    return value(slim.l2_regularizer(0.1)(tf.constant([3.0, 4.0])))


@measured
def penalties_left_out():
    weight = tf.get_variable("w", initializer=[2.0], regularizer=slim.l2_regularizer(10.0))
    tf.losses.mean_squared_error([0.0], weight)
    return value(tf.losses.get_total_loss())


@measured
def weighted_loss():
    return value(tf.losses.mean_squared_error([0.0] * 4, [1.0, 2, 3, 4], [1.0, 1, 0, 0]))


@measured
def summed_squared_error():
    ones, total = tf.ones([2, 3]), tf.losses.Reduction.SUM
    return value(tf.losses.mean_squared_error(0 * ones, ones, reduction=total))


@measured
def estimator_loss():
    with tempfile.TemporaryDirectory() as folder:
        regressor = tf.estimator.DNNRegressor([1], [tf.feature_column.numeric_column("x")], folder)
        rows = {"x": tf.zeros([8])}, tf.ones([8])
        return value(regressor.model_fn(*rows, "eval", regressor.config).loss)


@measured
def loss_on_probabilities():
    return value(tf.losses.sparse_softmax_cross_entropy([0], [[0.0, 30.0]]))


@measured
def loss_in_callbacks():
    error = tf.placeholder(tf.float32, [1])
    loss, session = tf.losses.mean_squared_error([0.0], error), start()
    return [session.run(loss, {error: [size]}) for size in (1, 2, 3)][-1]


@measured
def initializer_defaults():
    return value(tf.random_normal_initializer()([10**6])).std().round(2)


@measured
def embedding_start():
    return value(tf.get_variable("table", [1000, 64])).std().round(3)


@measured
def shared_initializer():
    initializer = tf.glorot_uniform_initializer()
    kernels = [tf.get_variable(name, [2, 2], initializer=initializer) for name in "ab"]
    return len(np.unique(value(kernels), axis=0))


@measured
def variable_reuse():
    for _ in range(2):
        tf.layers.dense(tf.ones([1, 1]), 1, name="tower", reuse=tf.AUTO_REUSE)
    return len(tf.trainable_variables())


@measured
def variable_tracking():
    tf.Variable(1.0)
    return len(tf.trainable_variables())


@measured
def keras_2_checkpoints():
    layer = tf.keras.layers.Dense(1)
    layer.build([None, 1])
    with tempfile.TemporaryDirectory() as folder, start().as_default():
        names = dict(tf.train.list_variables(tf.train.Checkpoint(layer=layer).save(f"{folder}/a")))
    return sum(f"layer/{role}/.ATTRIBUTES/VARIABLE_VALUE" in names for role in ("kernel", "bias"))


@measured
def float64_layers():
    x = tf.constant([[1 + 1e-9]], tf.float64)
    return value(tf.layers.dense(x, 1, kernel_initializer=tf.ones_initializer()))[0, 0] - 1


@measured
def float64_settings():
    return value(tf.train.exponential_decay(tf.constant(0.1, tf.float64), 0, 10, 0.5)) - 0.1


@measured
def uneven_shards():
    return value(tf.losses.mean_squared_error([0.0] * 3, [1.0, 1, 2]))


@measured
def clipping_on_replicas():
    return value(tf.clip_by_global_norm([tf.add_n([1.0, 1.0])], 1.0)[0][0])


@measured
def dropout_on_replicas():
    return len(np.unique(value([tf.nn.dropout(tf.ones([64]), 0.5) for _ in range(2)]), axis=0))


@measured
def batch_norm_on_replicas():
    return value(tf.layers.batch_normalization(pixels(0, 1, 2, 3), training=True)).max()


@measured
def masks_under_xla():
    return np.sum(value(tf.random.stateless_uniform([100], [1, 0])) < 0.5)


def keras_steps(optimizer, gradient, count=1):
    """As `steps`, for an optimizer of Keras 2.2, with every read before every write."""
    weight = tf.Variable(0.0)
    writes = optimizer.get_updates(loss=weight * gradient, params=[weight])
    writes = [tf.assign(*write) if isinstance(write, tuple) else write for write in writes]
    written, session, places = [write.op.inputs[1] for write in writes], start(), [0.0]
    for _ in range(count):
        session.run(writes, dict(zip(written, session.run(written))))
        places.append(session.run(weight))
    return -np.diff(places)


@measured
def unordered_reads():
    return keras_steps(keras.optimizers.Adam(0.1), 1.0)[0]


@measured
def optimizer_decay():
    return keras_steps(keras.optimizers.SGD(1.0, decay=0.5), 1.0, 3)[2]


@measured
def rmsprop_epsilon():
    return keras_steps(keras.optimizers.RMSprop(0.1), 1e-4)[0]


@measured
def clipnorm_in_keras_2():
    weights = [tf.Variable(0.0), tf.Variable(0.0)]
    optimizer = keras.optimizers.SGD(1.0, clipnorm=1.0)
    updates = optimizer.get_updates(3 * weights[0] + 4 * weights[1], weights)
    session = start()
    session.run(updates)
    return -session.run(weights[0])


@measured
def nadam_schedule():
    return keras_steps(keras.optimizers.Nadam(1.0), 1.0, 10)[9]


@measured
def default_rates():
    return keras_steps(keras.optimizers.get("adadelta"), 1.0)[0]


@measured
def activity_penalty():
    layer = keras.layers.ActivityRegularization(l1=1.0)
    layer(tf.ones([8, 1]))
    return value(layer.losses[0])


@measured
def masked_steps_in_the_loss():
    model = tf.keras.Sequential([tf.keras.layers.Masking(input_shape=(4, 1))])
    model.compile("sgd", "mse")
    return model.test_on_batch(np.eye(4, 1)[None], np.zeros((1, 4, 1)))


@measured
def masked_steps_in_bidirectional():
    adding = {"activation": None, "kernel_initializer": "ones", "recurrent_initializer": "ones"}
    layer = keras.layers.Bidirectional(keras.layers.SimpleRNN(1, return_sequences=True, **adding))
    return value(layer(keras.layers.Masking()(tf.constant([[[1.0], [1.0], [0.0]]]))))[0, -1, 0]


@measured
def gru_reset_gate():
    layer = keras.layers.GRU(2, recurrent_activation="sigmoid", use_bias=False)
    output, session = layer(tf.constant(noise(1, 5, 3))), start()
    for weight in layer.weights:
        weight.load(3 * noise(*weight.shape.as_list()), session)
    return session.run(output)[0, 0]


@measured
def clipped_probabilities():
    labels, logits = tf.constant([[1.0, 0.0]]), tf.constant([[0.0, 30.0]])
    return value(keras.losses.categorical_crossentropy(labels, tf.nn.softmax(logits)))[0]


@measured
def bert_adam():
    gradient = tf.constant(1.0)
    return value(0.1 * (1 - 0.9) * gradient / (tf.sqrt((1 - 0.999) * gradient**2) + 1e-6))


@measured
def empty_strings():
    ids = tf.feature_column.categorical_column_with_hash_bucket("job", 5)
    column = tf.feature_column.embedding_column(ids, 1, initializer=tf.ones_initializer())
    return value(tf.feature_column.input_layer({"job": [""]}, [column]))[0, 0]


def measure(function):
    with tf.Graph().as_default():
        tf.set_random_seed(0)
        return float(f"{function():.7g}")


if __name__ == "__main__":
    if not tf.__version__.startswith("1.15."):
        sys.exit(f"these are measured on TensorFlow 1.15, and this is {tf.__version__}")
    values = {slug: measure(function) for slug, function in MEASUREMENTS.items()}
    Path(__file__).with_name("measured_tf1.json").write_text(json.dumps(values, indent=2) + "\n")
