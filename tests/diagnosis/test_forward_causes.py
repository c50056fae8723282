"""One small fault of each kind in the forward pass, with the layer and the words that name it."""

import keras
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from keras import layers, ops

from tests.checking.graphs import checked, data, dense, first_finding, logits, network

CASES = []


def case(layer, words):
    """Register a function that gives a TF1 graph and a faulty port."""

    def register(pair):
        CASES.append(pytest.param(pair, layer, words, id=pair.__name__))
        return pair

    return register


def hidden(then):
    """`logits`, with more ops after its hidden layer."""
    return lambda: dense(then(tf.tanh(dense(data(4), 6))), 3)


def conv(x, stride=1, padding="SAME"):
    kernel = tf.Variable(tf.random_normal([3, 3, int(x.shape[-1]), 2]))
    return tf.nn.conv2d(x, kernel, stride, padding)


def on_images(*body):
    return keras.Sequential([keras.Input([8, 8, 2]), *body, layers.Dense(3)])


def on_steps(*body):
    return keras.Sequential([keras.Input([4, 3]), *body, layers.Dense(3)])


def recur(steps):
    kernel, bias = tf.get_variable("kernel", [8, 5]), tf.get_variable("bias", [5])
    states = [tf.zeros([tf.shape(steps[0])[0], 5])]
    for step in steps:
        states.append(tf.tanh(tf.concat([step, states[-1]], 1) @ kernel + bias))
    return states[1:]


def last_state():
    dense(recur(tf.unstack(data(4, 3), axis=1))[-1], 3)


def mean_state():
    dense(tf.reduce_mean(tf.stack(recur(tf.unstack(data(4, 3), axis=1)), 1), 1), 3)


@case("memory", "TF1 uses go_backwards False, `memory` uses True")
def direction():
    return last_state, on_steps(layers.SimpleRNN(5, go_backwards=True, name="memory"))


@case("memory", "gives its last step, where TF1 takes GlobalAveragePooling1D()(x)")
def last_step_for_the_mean():
    return mean_state, on_steps(layers.SimpleRNN(5, name="memory"))


@case("pool", "TF1 takes the last step of the recurrent layer")
def mean_for_the_last_step():
    memory = layers.SimpleRNN(5, return_sequences=True)
    return last_state, on_steps(memory, layers.GlobalAveragePooling1D(name="pool"))


@case("pool", "TF1 masks the padding between `mix` and `pool`")
def padding_before_a_global_max():
    def graph():
        ids = data(5, dtype=tf.int32)
        x = dense(tf.gather(tf.get_variable("table", [9, 4]), ids), 6)
        dense(tf.reduce_max(x - 1e9 * tf.cast(tf.equal(ids, 0), tf.float32)[..., None], 1), 3)

    body = [layers.Embedding(9, 4), layers.Dense(6, name="mix")]
    body += [layers.GlobalMaxPooling1D(name="pool"), layers.Dense(3)]
    return graph, keras.Sequential([keras.Input([5], dtype="int32"), *body])


@case("again", "applies softmax twice")
def softmax_twice():
    port = network(last="softmax")
    port.add(layers.Softmax(name="again"))
    return lambda: tf.nn.softmax(logits()), port


@case("shares", "TF1 uses axis 1, `shares` uses -1")
def softmax_over_another_axis():
    def graph():
        dense(tf.nn.softmax(data(4, 3), axis=1) * data(4, 3, name="y"), 3)

    x, y = keras.Input([4, 3], name="x"), keras.Input([4, 3], name="y")
    return graph, keras.Model([x, y], layers.Dense(3)(layers.Softmax(name="shares")(x) * y))


def residual(start):
    x = keras.Input([4])
    first = layers.Dense(4, "tanh", name="first")(x)
    second = layers.Dense(4, name="second")(first)
    total = layers.Add(name="sum")([[x, first][start], second])
    return keras.Model(x, layers.Dense(3)(total))


@case("sum", "starts elsewhere: it reads x, where TF1 reads `first`")
def skip_from_another_place():
    def graph():
        first = tf.tanh(dense(data(4), 4))
        dense(first + dense(first, 4), 3)

    return graph, residual(0)


@case("sum", "adds a skip connection, `first` + `second`")
def extra_skip():
    return lambda: dense(dense(tf.tanh(dense(data(4), 4)), 4), 3), residual(1)


@case("head", "it has 2.5 * x where the port has x")
def missing_factor():
    return hidden(lambda x: 2.5 * x), network()


@case("unit", "`unit` computes UnitNormalization()(x), and TF1 has no such step")
def extra_layer():
    return logits, network(layers.UnitNormalization(name="unit"))


@case("head", "TF1 computes minimum(x, 0.5) between `hidden` and `head`")
def missing_clip():
    return hidden(lambda x: tf.minimum(x, 0.5)), network()


@case("cap", "the clip differs: TF1 computes minimum(x, 5), where `cap` computes minimum(x, 0.5)")
def clip_that_only_the_port_reaches():
    cap = layers.Lambda(lambda x: ops.minimum(x, 0.5), name="cap")
    return hidden(lambda x: tf.minimum(x, 5.0)), network(cap)


@case("bend", "TF1 computes sin(x), where `bend` computes atan(x)")
def another_op():
    return hidden(tf.sin), network(layers.Lambda(tf.math.atan, name="bend"))


@case("rows", "TF1 computes x % 5, where `rows` computes x % 7")
def another_modulus():
    def graph():
        dense(tf.gather(tf.get_variable("table", [7, 4]), data(dtype=tf.int32) % 5), 3)

    rows = layers.Lambda(lambda ids: ids % 7, name="rows")
    body = [rows, layers.Embedding(7, 4), layers.Dense(3)]
    return graph, keras.Sequential([keras.Input([], dtype="int32"), *body])


@case("edges", "TF1 uses strides (2, 2), `edges` uses (1, 1): pass")
def stride():
    def graph():
        dense(tf.reduce_mean(tf.tanh(conv(data(8, 8, 2), 2, "VALID")), [1, 2]), 3)

    edges = layers.Conv2D(2, 3, use_bias=False, activation="tanh", name="edges")
    return graph, on_images(edges, layers.GlobalAveragePooling2D())


@case("shrink", "TF1 uses pool_size (3, 3), `shrink` uses (2, 2): pass")
def pool_size():
    def graph():
        dense(tf.nn.max_pool2d(conv(data(8, 8, 2)), 3, 2, "SAME"), 3)

    edges = layers.Conv2D(2, 3, padding="same", use_bias=False)
    return graph, on_images(edges, layers.MaxPooling2D(padding="same", name="shrink"))


class Edges(layers.Layer):
    def build(self, shape):
        self.kernel = self.add_weight([3, 3, shape[-1], 2])

    def call(self, x):
        return ops.conv(x, self.kernel, padding="valid")


@case("edges", 'TF1 uses padding "same", `edges` uses "valid"')
def layer_written_in_ops():
    return lambda: dense(conv(data(8, 8, 2)), 3), on_images(Edges(name="edges"))


@case("flat", "the flatten, axis or step order differs")
def flatten_order():
    def graph():
        dense(tf.reshape(tf.transpose(data(4, 3), [0, 2, 1]), [-1, 12]), 3)

    return graph, on_steps(layers.Flatten(name="flat"))


def attention(divisor=2.0, causal=False):
    def graph():
        x = data(4, 3)
        q, k, v = (
            tf.transpose(tf.reshape(dense(x, 8), [-1, 4, 2, 4]), [0, 2, 1, 3]) for _ in range(3)
        )
        scores = tf.matmul(q, k, transpose_b=True) / divisor
        scores += -1e9 * np.triu(np.ones([4, 4], "f"), 1) if causal else 0
        mixed = tf.transpose(tf.nn.softmax(scores) @ v, [0, 2, 1, 3])
        dense(tf.reshape(mixed, [-1, 4, 8]), 3)

    x = keras.Input([4, 3])
    return graph, keras.Model(x, layers.MultiHeadAttention(2, 4, name="heads")(x, x))


@case("heads", "it has 2 * x where the port has x")
def attention_scale():
    return attention(divisor=1.0)


@case("heads", "a causal mask keeps attention from later steps: TF1 has one, `heads` does not")
def attention_mask():
    return attention(causal=True)


@pytest.mark.slow
@pytest.mark.parametrize(("pair", "layer", "words"), CASES)
def test_the_layer_and_the_cause_are_named(pair, layer, words):
    finding = first_finding(checked(*pair()))
    assert words in f"{finding.cause}: {finding.fix}"
    assert finding.layer == layer


class Mix(layers.Layer):
    def build(self, shape):
        self.kernel = self.add_weight([6, 6])

    def call(self, x):
        return tf.math.atan(tf.cos(x) @ self.kernel)


def mixing():
    x = tf.sin(tf.tanh(dense(data(4), 6)), name="wave")
    dense(tf.sin(x @ tf.get_variable("mix", [6, 6])), 3)


def test_of_two_faults_in_one_layer_the_first_is_named_at_its_line():
    report = checked(mixing, network(Mix(name="mix")))
    finding = first_finding(report)
    assert finding.cause == "TF1 computes sin(x), where `mix` computes cos(x)"
    assert (finding.layer, finding.tf1_op) == ("mix", "wave")
    assert finding.source == f"{__file__}:{Mix.call.__code__.co_firstlineno + 1}"
    assert finding.error > 1e-3
    assert [layer.status for layer in report.layers] == ["agrees", "diverges", "downstream"]


def test_where_no_fix_mends_the_values_both_sides_are_shown():
    def graph():
        x, kernel = tf.tanh(dense(data(4), 6)), tf.get_variable("mix", [6, 6])
        dense(tf.math.atan(tf.cos(x) @ tf.square(kernel)), 3)

    finding = first_finding(checked(graph, network(Mix(name="mix"))))
    assert finding.layer == "mix"
    assert finding.cause.startswith("cause unknown: the models part at `mix`. TF1 goes on with")
    assert "square(mix)" in finding.cause
    assert "the port with Dense(units=6, use_bias=False)(`mix`/Cos)" in finding.cause


def test_a_graph_that_cannot_be_lifted_still_has_its_place(monkeypatch):
    def refuse(*arguments, **settings):
        raise NotImplementedError

    monkeypatch.setattr("tfparity.diagnosis.diff.old_side.lift", refuse)
    with pytest.warns(UserWarning, match="cannot be compared by layers"):
        finding = first_finding(checked(logits, network(activation="relu")))
    assert finding.layer == "hidden"
    assert finding.cause.startswith("cause unknown: the models part at `hidden`")
    assert "TF1 goes on with Tanh" in finding.cause
