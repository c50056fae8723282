"""The trainer gives any Keras model the weights that the plain loop gives it."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tests.training.plain import (
    ROWS,
    assert_trains_like_plain_loop,
    compiled,
    images,
    mostly_slow,
    op_types,
    stack,
)
from tfparity import Trainer, compat
from tfparity._internals import onednn
from tfparity.training import feed, process
from tfparity.training.cpu import products
from tfparity.training.cpu.pooling import pooling_gradients
from tfparity.training.graphs import replay
from tfparity.training.graphs.traced import Traced


@pytest.fixture(autouse=True)
def _two_shards(monkeypatch):
    monkeypatch.setattr(process, "shard_limit", lambda: 2)


def test_dense_model_with_dropout_penalties_constraints_and_sample_weights(device):
    def build():
        hidden = layers.Dense(
            5,
            "tanh",
            kernel_regularizer="l2",
            activity_regularizer="l1",
            kernel_constraint=keras.constraints.MaxNorm(0.5),
        )
        adam = keras.optimizers.Adam(epsilon=1e-3, global_clipnorm=1.0)
        model = stack(hidden, layers.Dropout(0.3, seed=1), optimizer=adam)
        model.jit_compile = False  # with a GPU it is on, and `fit` too then draws other masks
        return model

    weights = np.linspace(0, 2, ROWS, dtype="float32")
    assert_trains_like_plain_loop(build, *images(), weights, form="compiled")


CONVOLUTIONAL = {
    "borders that pooling drops": lambda: stack(
        layers.Conv2D(4, 2, activation="relu"),
        layers.MaxPooling2D(2),
        layers.Conv2D(4, (3, 1)),
        layers.LeakyReLU(0.2),
        layers.MaxPooling2D(2),
        optimizer=keras.optimizers.SGD(0.1, momentum=0.9),
    ),
    "strides, padding and overlap": lambda: stack(
        layers.Conv2D(4, 3, strides=2, activation="elu"),
        layers.Conv2D(4, 2, padding="same", use_bias=False),
        layers.ReLU(),
        layers.MaxPooling2D(3, strides=2, padding="same"),
        layers.MaxPooling2D(2, strides=1),
    ),
    "stock batch norm": lambda: stack(
        layers.Conv2D(4, 3, bias_initializer="ones"),
        layers.BatchNormalization(momentum=0.5, gamma_initializer="random_normal"),
        layers.Activation("relu"),
        layers.MaxPooling2D(3),
        layers.Conv2D(4, 2, activation="relu"),
        layers.BatchNormalization(momentum=0.5, scale=False, center=False),
        layers.Conv2D(2, 1),
        layers.BatchNormalization(trainable=False),
    ),
    "TF1 batch norm": lambda: stack(
        layers.Conv2D(4, 5, strides=4),
        compat.BatchNormalization(momentum=0.5),
        layers.Conv2D(4, 1),
        compat.BatchNormalization(momentum=0.5, fused=False),
        layers.Conv2D(4, 1),
        compat.BatchNormalization(trainable=False),
    ),
}


@pytest.mark.parametrize("name", mostly_slow(CONVOLUTIONAL, "stock batch norm"))
def test_convolutional_model(name):
    program = assert_trains_like_plain_loop(CONVOLUTIONAL[name], *images(), form="towers")
    assert "SplitV" in op_types(program)
    assert "FusedBatchNormGradV3" not in op_types(program)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["fused", "compiled"])
def test_convolutional_model_in_other_forms(form):
    program = assert_trains_like_plain_loop(CONVOLUTIONAL["stock batch norm"], *images(), form=form)
    moves = form == "fused" and not onednn.is_on() and onednn.has_kernel("Conv2D")
    assert ("_MklNativeConv2DBackpropFilter" in op_types(program)) == moves


@pytest.mark.slow
def test_batch_norm_before_the_convolution():
    def build():
        inputs = keras.Input((12, 12, 2))
        x = layers.Concatenate()([inputs, layers.Conv2D(2, 3, padding="same")(inputs)])
        x = layers.Conv2D(2, 3)(layers.ReLU()(layers.BatchNormalization()(x)))
        return compiled(keras.Model(inputs, layers.Dense(3)(layers.Flatten()(x))))

    assert "RsqrtGrad" not in op_types(
        assert_trains_like_plain_loop(build, *images(), form="towers")
    )


@pytest.mark.parametrize("gamma", [[1.0, -1.0, 0.0], [0.0, 0.0, 0.0]])
@pytest.mark.slow
def test_pooling_behind_batch_norm_with_ties_and_any_sign_of_gamma(gamma):
    def build():
        norm = layers.BatchNormalization(beta_initializer="ones")
        model = stack(layers.Conv2D(3, 2), norm, layers.ReLU(), layers.MaxPooling2D((2, 3)))
        norm.gamma.assign(gamma)
        return model

    x, y = images()
    assert_trains_like_plain_loop(build, (x > 1).astype("float32"), y, form="towers")


@pytest.mark.parametrize(
    ("size", "window", "strides", "padding", "rewritten"),
    [
        ((5, 7), (2, 3), (2, 3), "VALID", True),
        ((5, 3), (2, 3), (2, 1), "VALID", True),
        ((5, 8), (2, 3), (2, 3), "SAME", True),
        ((5, 7), (2, 3), (2, 3), "SAME", False),
        ((5, 7), (3, 3), (2, 2), "VALID", False),
    ],
)
def test_the_gradient_of_pooling_breaks_ties_as_the_kernel_does(
    size, window, strides, padding, rewritten
):
    def gradient(columns):
        pooled = tf.nn.max_pool2d(columns[0], window, strides, padding)
        return tf.gradients(pooled, columns, tf.cumsum(tf.ones_like(pooled), 1))

    x = tf.constant(np.random.default_rng(0).integers(-3, 0, (2, *size, 3)), tf.float32)
    step = Traced(gradient, [tf.TensorSpec(x.shape)])
    rewrites = pooling_gradients(step)
    assert bool(rewrites) == rewritten
    np.testing.assert_array_equal(replay.rewritten(step, rewrites)([x]), step([x]))


@pytest.mark.slow
def test_wide_and_narrow_dense_layers():
    def build():
        middle = [layers.Dense(20, "tanh"), layers.Dense(16, use_bias=False), layers.Dense(1)]
        return stack(layers.Flatten(), *middle)

    assert_trains_like_plain_loop(build, *images(), form="compiled")


@pytest.mark.slow
def test_branches_that_share_a_convolution():
    def build():
        inputs = keras.Input((12, 12, 2))
        shared = layers.Conv2D(2, 2, activation="relu")
        features = shared(inputs)
        ends = [layers.MaxPooling2D(2)(features), features + features, shared(features)]
        joined = layers.Concatenate()([layers.Flatten()(end) for end in ends])
        return compiled(keras.Model(inputs, layers.Dense(3)(joined)), keras.optimizers.SGD(0.01))

    assert_trains_like_plain_loop(build, *images())


@pytest.mark.slow
def test_batch_norm_of_values_far_from_zero():
    x, y = images()
    channel_sum = layers.Conv2D(2, 1, kernel_initializer="ones")
    model = stack(channel_sum, layers.BatchNormalization(momentum=0.0))
    Trainer(model, repeatable=True).train((x + 500, y), np.arange(32), 32)
    exact = (x[:32].astype("float64") + 500).sum(-1).var()
    np.testing.assert_allclose(model.layers[1].moving_variance.numpy(), exact, rtol=1e-4)


class Saliency(keras.Model):
    """Its step takes a gradient with respect to an activation, which sharding would bypass."""

    def __init__(self):
        super().__init__()
        self.conv = layers.Conv2D(2, 3, activation="relu")
        self.rest = keras.Sequential([layers.MaxPooling2D(), layers.Flatten(), layers.Dense(3)])

    def call(self, x):
        return self.rest(self.conv(x))

    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                features = self.conv(x)
                logits = self.rest(features)
            penalty = tf.reduce_mean(inner.gradient(logits, features) ** 2)
            loss = self.compute_loss(x, y, logits) + penalty
        variables = self.trainable_variables
        self.optimizer.apply_gradients(zip(outer.gradient(loss, variables), variables, strict=True))
        return self.compute_metrics(x, y, logits)


@pytest.mark.slow
def test_custom_step_with_a_gradient_penalty():
    def build():
        model = Saliency()
        model(tf.zeros([1, 12, 12, 2]))
        return compiled(model)

    assert_trains_like_plain_loop(build, *images())


def test_second_derivatives_through_batch_norm():
    class Flat(keras.Sequential):
        def train_step(self, data):
            x, y = data
            variables = self.trainable_variables
            with tf.GradientTape() as outer:
                with tf.GradientTape() as inner:
                    logits = self(x, training=True)
                    loss = self.compute_loss(x, y, logits)
                loss += sum(tf.reduce_sum(g**2) for g in inner.gradient(loss, variables))
            self.optimizer.apply(outer.gradient(loss, variables), variables)
            return self.compute_metrics(x, y, logits)

    def build():
        front = [keras.Input((12, 12, 2)), layers.Conv2D(2, 5, 4), layers.BatchNormalization()]
        model = Flat([*front, layers.Flatten(), layers.Dense(3)])
        return compiled(model, keras.optimizers.SGD(0.01))

    assert_trains_like_plain_loop(build, *images(), form="towers")


@pytest.mark.slow
def test_noise_that_xla_would_draw_differently():
    def build():
        return stack(layers.GaussianNoise(1.0, seed=1))

    assert assert_trains_like_plain_loop(build, *images()).race.name != "compiled"


def test_an_op_that_xla_computes_otherwise_is_kept_from_it():
    def build():
        signed = layers.Lambda(lambda x: x * tf.linalg.svd(tf.stop_gradient(x))[1], (4, 4))
        return stack(layers.Dense(4), signed, shape=(4, 2))

    x, y = images()
    assert assert_trains_like_plain_loop(build, x[:, 0, :4], y).race.name != "compiled"


def test_a_tensor_that_is_first_read_off_the_tape_keeps_its_gradient():
    class Peeking(Saliency):
        def train_step(self, data):
            x, y = data
            with tf.GradientTape() as tape:
                features = self.conv(x)
                with tape.stop_recording():
                    size = tf.reduce_mean(features)
                logits = self.rest(features)
                loss = self.compute_loss(x, y, logits) + tf.reduce_mean(features) / size
            self.optimizer.apply(tape.gradient(loss, self.weights), self.weights)
            return self.compute_metrics(x, y, logits)

    def build():
        model = Peeking()
        model(tf.zeros([1, 12, 12, 2]))
        return compiled(model)

    assert_trains_like_plain_loop(build, *images(), form="towers")


def test_a_step_under_tf_function_is_opened():
    class Decorated(keras.Sequential):
        @tf.function
        def train_step(self, data):
            return super().train_step(data)

    def build():
        return compiled(Decorated([keras.Input((12, 12, 2)), layers.Flatten(), layers.Dense(3)]))

    assert_trains_like_plain_loop(build, *images(), form="compiled")


def test_a_wrong_form_is_found_out_before_it_runs(monkeypatch):
    monkeypatch.setattr(products, "_wide_way_round", lambda x, dy: tf.transpose(x) @ dy * 1.01)
    assert assert_trains_like_plain_loop(stack, *images()).race.name != "compiled"


class Words(keras.Model):
    def __init__(self, reads_text):
        super().__init__()
        self.reads_text = reads_text
        self.lookup = layers.StringLookup(vocabulary=["a", "bb"])
        self.dense = layers.Dense(3)

    def call(self, inputs):
        features = tf.one_hot(self.lookup(inputs["word"]), 3) + inputs["x"]
        if self.reads_text:
            features += tf.cast(tf.strings.length(inputs["word"]), tf.float32)[:, None]
        return self.dense(features)


@pytest.mark.slow
def test_columns_of_mixed_types_and_shapes_reach_their_inputs():
    x, y = images()
    numbers = x.reshape(ROWS, -1)
    columns = {
        "a": numbers[:, 0],
        "b": (numbers[:, 1] * 2).astype("int64"),  # as the labels are
        "c": numbers[:, 2:3],
        "d": numbers[:, 3],
        "e": numbers[:, 4:6],
        "f": numbers[:, 6:7],
        "g": numbers[:, 7:9],
    }

    def build():
        inputs = {
            name: keras.Input(v.shape[1:], dtype=v.dtype.name, name=name)
            for name, v in columns.items()
        }
        flat = [keras.ops.cast(layers.Reshape((-1,))(each), "float32") for each in inputs.values()]
        return compiled(keras.Model(inputs, layers.Dense(3)(layers.Concatenate()(flat))))

    weights = np.linspace(0, 2, ROWS, dtype="float32")
    program = assert_trains_like_plain_loop(build, columns, y, weights)
    assert program.race.best._bundles.groups == [[0, 3, 8], [1, 7], [2, 5], [4], [6]]


@pytest.mark.parametrize("streamed", mostly_slow([False, True], False))
@pytest.mark.parametrize("reads_text", mostly_slow([False, True], False))
def test_strings(reads_text, streamed, monkeypatch):
    if streamed:
        monkeypatch.setattr(feed, "MOST_RESIDENT_BYTES", 0)
        monkeypatch.setattr(feed, "CHUNK_BYTES", 1)
    x, y = images()
    inputs = {"word": np.resize(np.array(["a", "bb", "ccc"], object), ROWS), "x": x[:, 0, :3, 0]}

    def build():
        model = Words(reads_text)
        model(tf.nest.map_structure(tf.constant, inputs))
        return compiled(model)

    assert (assert_trains_like_plain_loop(build, inputs, y).race.name == "compiled") != reads_text
