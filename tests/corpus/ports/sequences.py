"""Ports of `tf1/sequences.py`. The defaults are right; `mistakes.py` overrides them singly."""

import keras
import tensorflow as tf
from keras import layers, losses, ops, optimizers

from tfparity import compat


def text_cnn(dilation=2, pool=layers.GlobalMaxPooling1D, padding="valid", optimizer=compat.Adagrad):
    tokens = keras.Input([7], dtype="int32")
    x = layers.Embedding(21, 4, name="vectors")(tokens)
    pairs = layers.Conv1D(5, 2, padding=padding, activation="tanh", name="pairs")(x)
    skips = layers.Conv1D(5, 3, dilation_rate=dilation, activation="tanh", name="skips")(x)
    triples = layers.Conv1D(5, 3, activation="tanh", name="triples")(x)
    pooled = [pool(name=f"pool_{i}")(branch) for i, branch in enumerate([triples, skips, pairs])]
    score = layers.Dense(1, name="score")(layers.Concatenate(name="join")(pooled))
    model = keras.Model(tokens, score)
    model.compile(optimizer(0.1), losses.BinaryCrossentropy(from_logits=True))
    return model


class Tagger(keras.Model):
    def __init__(self, masked, zero_past_end):
        super().__init__()
        self.tags = layers.Dense(3, name="tags")
        self.reader = layers.LSTM(
            5, return_sequences=True, zero_output_for_mask=zero_past_end, name="reader"
        )
        self.vectors = layers.Embedding(15, 4, name="vectors")
        self.masked = masked

    def call(self, inputs):
        words, lengths = inputs
        mask = tf.sequence_mask(lengths, tf.shape(words)[1]) if self.masked else None
        # The copy sheds Keras's mask: `compute_loss` weighs the positions itself.
        return self.tags(tf.identity(self.reader(self.vectors(words), mask=mask)))

    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
        words, lengths = x
        weights = tf.sequence_mask(lengths, tf.shape(words)[1], tf.float32)
        return super().compute_loss(x, y, y_pred, weights, training)


def lstm_tagger(
    masked=True,
    zero_past_end=True,
    reduction="mean_with_sample_weight",
    clip="global_clipnorm",
    optimizer=compat.Adam,
):
    model = Tagger(masked, zero_past_end)
    model.compile(
        optimizer(0.02, epsilon=1e-8, **({clip: 0.1} if clip else {})),
        losses.SparseCategoricalCrossentropy(from_logits=True, reduction=reduction),
    )
    return model


def gru_classifier(reset_after=False, masked=True, rho=0.8):
    frames = keras.Input([6, 3], name="audio")
    lengths = keras.Input([], dtype="int32", name="duration")
    mask = ops.greater(ops.expand_dims(lengths, 1), ops.arange(6)) if masked else None
    both_ways = layers.Bidirectional(
        layers.GRU(4, reset_after=reset_after, name="gru"), name="both"
    )
    logits = layers.Dense(3, name="word")(both_ways(frames, mask=mask))
    model = keras.Model([frames, lengths], logits)
    model.compile(compat.RMSProp(0.02, rho), losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def language_model(mask_zero=False, gates="sigmoid", backwards=False, optimizer=compat.Momentum):
    model = keras.Sequential(
        [
            keras.Input([3], dtype="int32"),
            layers.Embedding(30, 4, mask_zero=mask_zero, name="letters"),
            layers.LSTM(4, return_sequences=True, go_backwards=backwards, name="lower"),
            layers.LSTM(4, recurrent_activation=gates, name="upper"),
            layers.Dense(30, name="next"),
        ]
    )
    model.compile(
        optimizer(0.3, momentum=0.8), losses.SparseCategoricalCrossentropy(from_logits=True)
    )
    return model


class Positions(layers.Layer):
    def __init__(self, tracked, **kwargs):
        super().__init__(**kwargs)
        self.table = (
            self.add_weight((4, 6), name="table") if tracked else tf.Variable(tf.ones([4, 6]))
        )

    def call(self, x):
        return x + self.table


class Attention(layers.Layer):
    def __init__(self, divisor, **kwargs):
        super().__init__(**kwargs)
        self.v, self.k, self.q = (layers.Dense(6, use_bias=False, name=name) for name in "vkq")
        self.divisor = divisor

    def call(self, x):
        scores = ops.einsum("btd,bsd->bts", self.q(x), self.k(x)) / self.divisor
        return ops.softmax(scores) @ self.v(x)


@keras.saving.register_keras_serializable("corpus")
def tanh_gelu(x):
    return keras.activations.gelu(x, approximate=True)


class Encoder(keras.Model):
    def __init__(self, gelu, epsilon, divisor, tracked, token):
        super().__init__()
        self.answer = layers.Dense(2, name="answer")
        self.expand = layers.Dense(10, gelu, name="expand")
        self.project = layers.Dense(6, name="project")
        self.norm_2 = layers.LayerNormalization(epsilon=epsilon, name="norm_2")
        self.norm_1 = layers.LayerNormalization(epsilon=1e-12, name="norm_1")
        self.attention = Attention(divisor, name="attention")
        self.positions = Positions(tracked, name="positions")
        self.tokens = layers.Embedding(12, 6, name="tokens")
        self.token = token

    def call(self, ids):
        x = self.positions(self.tokens(ids))
        x = self.norm_1(x + self.attention(x))
        x = self.norm_2(x + self.project(self.expand(x)))
        return self.answer(x[:, self.token])


def transformer(
    gelu=tanh_gelu, epsilon=1e-12, divisor=6**0.5, tracked=True, token=0, beta_2=0.98, decay=50
):
    model = Encoder(gelu, epsilon, divisor, tracked, token)
    schedule = optimizers.schedules.PolynomialDecay(0.01, decay, end_learning_rate=0.0)
    model.compile(
        compat.Adam(schedule, beta_2=beta_2, epsilon=1e-6),
        losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    return model


def keras_forecaster(gates=compat.hard_sigmoid):
    return keras.Sequential(
        [layers.LSTM(3, recurrent_activation=gates, name="memory"), layers.Dense(1, name="ahead")]
    )
