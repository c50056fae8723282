import tempfile

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from tests.corpus.by_hand import gru, lstm
from tests.guide.experiments.registry import experiment, should_give
from tfparity import compat


def noise(*shape):
    return np.random.RandomState(shape).normal(0, 0.5, shape).astype(np.float32)


def pixels(*values):
    return tf.constant(values, tf.float32, [len(values), 1, 1, 1])


def last_output(rnn, weights, mask=None):
    rnn.build([1, 5, 3])
    rnn.set_weights(weights)
    return rnn(noise(1, 5, 3), mask=mask)[0, -1, 0]


def tf1_lstm_weights():
    return lstm("cell", {"cell/kernel": noise(7, 16), "cell/bias": noise(16)})


@experiment
def batch_norm_variance(fix):
    norm = (compat if fix else layers).BatchNormalization(momentum=0.9)
    norm(pixels(0, 2), training=True)
    return norm.moving_variance[0]


@experiment
def batch_norm_epsilon(fix):
    norm = layers.BatchNormalization(epsilon=1.001e-5 if fix else 1e-8)
    return np.max(norm(pixels(0, 0.002), training=True))


@experiment
def batch_norm_defaults(fix):
    norm = layers.BatchNormalization(**({"momentum": 0.999, "scale": False} if fix else {}))
    norm(pixels(0, 2), training=True)
    return norm.moving_mean[0]


@experiment
def batch_norm_updates(fix):
    norm = layers.BatchNormalization(momentum=0.9)
    norm(pixels(0, 2), **({"training": True} if fix else {}))
    return norm.moving_mean[0]


@experiment
def keras_batch_norm_in_a_graph(fix):
    with tf.Graph().as_default() as graph:
        norm = layers.BatchNormalization(momentum=0.9)
        norm.build([None, 1, 1, 1])
        output = (tf.function(norm) if fix else norm)(pixels(0, 2), training=True)
        session = tf.compat.v1.Session()
        session.run(tf.compat.v1.global_variables_initializer())
        session.run([output, graph.get_collection("update_ops")])
        return session.run(norm.moving_mean.value)[0]


@experiment
def frozen_batch_norm(fix):
    norm = (compat if fix else layers).BatchNormalization(trainable=False)
    return np.max(norm(pixels(10, 12), training=True))


@experiment
def layer_norm(fix):
    norm = layers.GroupNormalization(1, epsilon=1e-12) if fix else layers.LayerNormalization()
    return np.max(norm(tf.constant([[[0.0, 1], [2, 3]]])))


@experiment
def lstm_weights(fix):
    as_they_are = [*np.split(noise(7, 16), [3]), noise(16)]
    return last_output(
        layers.LSTM(4, return_sequences=True), tf1_lstm_weights() if fix else as_they_are
    )


@experiment
def gru_weights(fix):
    kernels, biases = [noise(7, 8), noise(7, 4)], [noise(8), noise(4)]
    weights = [*np.split(np.hstack(kernels), [3]), np.hstack(biases)]
    if fix:
        names = [
            f"c/{part}/{role}" for role in ("kernel", "bias") for part in ("gates", "candidate")
        ]
        weights = gru("c", dict(zip(names, kernels + biases, strict=True)))
    return last_output(layers.GRU(4, return_sequences=True, reset_after=False), weights)


@experiment
def outputs_past_the_end(fix):
    rnn = layers.LSTM(4, return_sequences=True, zero_output_for_mask=fix)
    return last_output(rnn, tf1_lstm_weights(), tf.sequence_mask([2], 5))


@should_give(3.0)
def mask_after_an_rnn(fix):
    adding = {"activation": None, "kernel_initializer": "ones", "recurrent_initializer": "ones"}
    x = tf.constant([[[1.0], [1.0], [0.0]]])
    sums = layers.SimpleRNN(1, return_sequences=True, **adding)(layers.Masking()(x))
    return layers.SimpleRNN(1, **adding)(sums, mask=x[..., 0] != 0 if fix else None)[0, 0]


@experiment
def hard_sigmoid(fix):
    rnn = layers.LSTM(1, recurrent_activation=compat.hard_sigmoid if fix else "hard_sigmoid")
    return rnn.recurrent_activation(tf.constant(2.0))


@experiment
def rnn_input_dropout(fix):
    passes_input = {"kernel_initializer": "identity", "recurrent_initializer": "zeros"}
    rnn = layers.SimpleRNN(64, dropout=0 if fix else 0.5, return_sequences=True, **passes_input)
    x = layers.Dropout(0.5 if fix else 0)(tf.ones([1, 6, 64]), training=True)
    return len(np.unique(rnn(x, training=True)[0], axis=0))


@experiment
def leaky_relu_slope(fix):
    return (layers.LeakyReLU(0.2) if fix else layers.LeakyReLU())(tf.constant([-1.0]))[0]


@experiment
def gelu_form(fix):
    return keras.activations.gelu(tf.constant(-2.7), approximate=fix)


@experiment
def slim_defaults(fix):
    conv = layers.Conv2D(1, 3, **({"activation": "relu", "padding": "same"} if fix else {}))
    return np.size(conv(tf.ones([1, 3, 3, 1])))


@experiment
def dropout_rate(fix):
    dropped = layers.Dropout(1 - 0.9 if fix else 0.9)(tf.ones([10**6]), training=True)
    return round(np.mean(dropped == 0), 2)


@experiment
def image_resize(fix):
    return (compat if fix else layers).Resizing(1, 4)(tf.constant([[[[0.0], [1.0]]]]))[0, 0, 1, 0]


@experiment
def where_with_a_vector(fix):
    rows = tf.constant([True, False, False])
    return np.sum(tf.where(rows[:, None] if fix else rows, tf.ones([3, 3]), 0.0)[0])


@experiment
def feature_order(fix):
    columns = {"b": tf.constant([[2.0]]), "a": tf.constant([[1.0]])}
    return tf.concat([columns[name] for name in (sorted(columns) if fix else columns)], 1)[0, 0]


@experiment
def initializer_defaults(fix):
    initializer = keras.initializers.RandomNormal(**({"stddev": 1.0} if fix else {}))
    return round(float(np.std(initializer([10**6]))), 2)


@experiment
def embedding_start(fix):
    table = layers.Embedding(1000, 64, *(["glorot_uniform"] if fix else []))
    table.build()
    return round(float(table.get_weights()[0].std()), 3)


@experiment
def shared_initializer(fix):
    shared = keras.initializers.GlorotUniform()
    pair = [layers.Dense(2, kernel_initializer="glorot_uniform" if fix else shared) for _ in "ab"]
    keras.Sequential([keras.Input([2]), *pair])
    return len(np.unique([layer.get_weights()[0] for layer in pair], axis=0))


@experiment
def variable_reuse(fix):
    shared, x = layers.Dense(1), keras.Input([1])
    with keras.name_scope("tower"):
        outputs = [(shared if fix else layers.Dense(1))(x) for _ in range(2)]
    return len(keras.Model(x, outputs).trainable_variables)


@experiment
def variable_tracking(fix):
    model = keras.Model()
    model.scale = model.add_weight((), "ones") if fix else tf.Variable(1.0)
    return len(model.trainable_variables)


@experiment
def keras_2_checkpoints(fix):
    old = tf.train.Checkpoint(kernel=tf.Variable([[7.0]]), bias=tf.Variable([7.0]))
    layer = layers.Dense(1)
    layer.build([None, 1])
    with tempfile.TemporaryDirectory() as folder:
        path = tf.train.Checkpoint(layer=old).save(f"{folder}/old")
        tf.train.Checkpoint(layer=layer).restore(path).expect_partial()
        if fix:
            reader = tf.train.load_checkpoint(path)
            layer.kernel.assign(reader.get_tensor("layer/kernel/.ATTRIBUTES/VARIABLE_VALUE"))
    return sum(weight.item() == 7 for weight in layer.get_weights())


@experiment
def float64_layers(fix):
    floatx, policy = keras.config.floatx(), keras.config.dtype_policy()
    try:
        if fix:
            keras.config.set_floatx("float64")
            keras.config.set_dtype_policy("float64")
        dense = layers.Dense(1, kernel_initializer="ones", dtype="float64")
        return keras.Sequential([keras.Input([1]), dense])(np.array([[1 + 1e-9]]))[0, 0] - 1
    finally:
        keras.config.set_floatx(floatx)
        keras.config.set_dtype_policy(policy)


@experiment
def masks_under_xla(fix):
    dropout = (compat if fix else layers).Dropout(0.5, seed=1)
    compiled = tf.function(lambda x: dropout(x, training=True), jit_compile=True)
    return np.sum(compiled(tf.ones([100])) == 0)


@experiment
def empty_strings(fix):
    job = tf.constant([""])
    if fix:
        column = compat.EmbeddingColumn(compat.HashColumn(5), 1, embeddings_initializer="ones")
        return column(job)[0, 0]
    return keras.layers.Embedding(5, 1, "ones")(keras.layers.Hashing(5)(job))[0, 0]
