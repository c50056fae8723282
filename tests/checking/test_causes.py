"""Causes that the corpus has no mistake for."""

import keras
import pytest
import tensorflow.compat.v1 as tf
from keras import layers, losses, optimizers

from tests.checking.graphs import (
    batch_norm,
    checked,
    classifier,
    compiled,
    data,
    dense,
    descend,
    entropy,
    first_finding,
    logits,
    network,
)
from tfparity import compat

CASES = []


def case(difference, words):
    """Register a function that gives a TF1 graph and a faulty port."""

    def register(pair):
        CASES.append(pytest.param(pair, difference, words, id=pair.__name__))

    return register


@case("adagrad-epsilon", "no epsilon, the port's has 1e-7: pass `epsilon=0.0`")
def adagrad_epsilon():
    def graph():
        tf.train.AdagradOptimizer(0.1, 1e-8).minimize(entropy(logits()))

    return graph, compiled(network(), optimizers.Adagrad(0.1, 1e-8))


@case("decay-step-count", "advances by 0: use the constant rate 0.1")
def global_step_not_given():
    def graph():
        descend(
            entropy(logits()),
            tf.train.exponential_decay(0.1, tf.train.create_global_step(), 2, 0.5),
        )

    return graph, compiled(
        network(), optimizers.SGD(optimizers.schedules.ExponentialDecay(0.1, 2, 0.5))
    )


@case("decay-step-count", "advances by 2: divide the decay steps by 2")
def global_step_advanced_twice():
    def graph():
        loss, step = entropy(logits()), tf.train.create_global_step()
        rate, weights = tf.train.exponential_decay(0.1, step, 20, 0.5), tf.trainable_variables()
        pairs = tf.train.GradientDescentOptimizer(rate).compute_gradients(loss, weights)
        halves = pairs[:2], pairs[2:]
        tf.group([tf.train.GradientDescentOptimizer(rate).apply_gradients(h, step) for h in halves])

    return graph, compiled(
        network(), optimizers.SGD(optimizers.schedules.ExponentialDecay(0.1, 20, 0.5))
    )


@case("weight-averaging", "starts at the initial weights")
def weight_averaging():
    def graph():
        with tf.control_dependencies([descend(entropy(logits()))]):
            tf.train.ExponentialMovingAverage(0.9).apply(tf.trainable_variables())

    return graph, compiled(network(), optimizers.SGD(0.1, use_ema=True, ema_momentum=0.9))


@case("batch-norm-epsilon", "epsilon 1.001e-5, `norm` uses 1e-8")
def fused_epsilon():
    """TF1 raised any smaller epsilon to this one as it built the graph."""

    def graph():
        weights = (tf.Variable([value] * 3) for value in (1.0, 0.0, 0.0, 1e-5))
        tf.nn.fused_batch_norm(data(2, 2, 3), *weights, epsilon=1.001e-5, is_training=False)

    return graph, keras.Sequential([layers.BatchNormalization(epsilon=1e-8, name="norm")])


def normalized(trainable=True, updates=True):
    x = batch_norm(
        tf.tanh(dense(data(4), 6)), tf.placeholder(tf.bool, []), 1e-3, trainable, updates
    )
    descend(entropy(dense(x, 3)))


@case("frozen-batch-norm", "tfparity.compat.BatchNormalization(trainable=False)")
def frozen_batch_norm():
    norm = layers.BatchNormalization(trainable=False)
    return lambda: normalized(trainable=False), compiled(network(norm))


@case("frozen-batch-norm", "make it trainable")
def batch_norm_frozen_by_mistake():
    return normalized, compiled(network(layers.BatchNormalization(trainable=False)))


@case("batch-norm-updates", "TF1 never updates the moving statistics")
def update_ops_never_run():
    return lambda: normalized(updates=False), compiled(network(layers.BatchNormalization()))


@case("rnn-input-dropout", "TF1 draws a mask for each time step, `memory` keeps one")
def one_mask_for_all_steps():
    def graph():
        x, rate = data(3, 4), 0.25 * tf.cast(tf.placeholder(tf.bool, []), tf.float32)
        kernel, bias = tf.get_variable("kernel", [9, 5]), tf.get_variable("bias", [5])
        state = tf.zeros([tf.shape(x)[0], 5])
        for step in tf.unstack(x, axis=1):
            state = tf.tanh(tf.concat([tf.nn.dropout(step, rate=rate), state], 1) @ kernel + bias)
        descend(entropy(dense(state, 3)))

    memory = layers.SimpleRNN(5, dropout=0.25, name="memory")
    return graph, compiled(keras.Sequential([memory, layers.Dense(3)]))


@case(None, "a mask is shared along other axes")
def dropout_of_whole_channels():
    def graph():
        x, rate = dense(data(5, 4), 6), 0.25 * tf.cast(tf.placeholder(tf.bool, []), tf.float32)
        x = tf.nn.dropout(x, noise_shape=[tf.shape(x)[0], 1, 6], rate=rate)
        descend(entropy(dense(tf.reduce_mean(x, 1), 3)))

    body = [layers.Dense(6), layers.Dropout(0.25), layers.GlobalAveragePooling1D()]
    return graph, compiled(keras.Sequential([*body, layers.Dense(3)]))


@case("slim-defaults", "TF1 applies relu, `hidden` applies no activation")
def slim_activation():
    def graph():
        with tf.variable_scope("fully_connected"):
            hidden = tf.nn.relu(dense(data(4), 6))
        dense(hidden, 3)

    return graph, network(activation=None)


@case("where-with-a-vector", "picks rows")
def vector_condition():
    def graph():
        x = dense(tf.placeholder(tf.float32, [6, 4]), 6)
        dense(tf.where(x[:, 0] > 0, x, -x), 3)

    pick = layers.Lambda(lambda x: tf.where_v2(x[:, 0] > 0, x, -x), output_shape=(6,))
    return graph, network(pick, activation=None)


@case("feature-order", "sort the features by name")
def feature_order():
    def graph():
        features = {name: data(1, name=name) for name in "ba"}
        with tf.name_scope("input_layer"):
            dense(tf.concat([features[name] for name in sorted(features)], 1), 3)

    features = {name: keras.Input([1], name=name) for name in "ba"}
    return graph, keras.Model(features, layers.Dense(3)(layers.concatenate([*features.values()])))


@case("penalties-left-out", "`train_step` leaves out `model.losses`")
def penalties_left_out():
    class Port(keras.Sequential):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
            return self.loss(y, y_pred)

    def graph():
        descend(entropy(logits()) + 0.02 * tf.nn.l2_loss(tf.trainable_variables()[0]))

    return graph, compiled(Port(network(kernel_regularizer="l2").layers))


@case("weighted-loss", "non-zero weights, the port by the sum of the weights")
def weights_other_than_one():
    def graph():
        labels, weights = data(name="y", dtype=tf.int32), data(name="weights")
        descend(tf.losses.sparse_softmax_cross_entropy(labels, logits(), weights))

    loss = losses.SparseCategoricalCrossentropy(True, reduction="mean_with_sample_weight")
    return graph, compiled(network(), loss=loss)


@case("estimator-loss", 'sum over the batch, the port the mean: pass `reduction="sum"`')
def summed_over_the_batch():
    def graph():
        descend(
            tf.losses.mean_squared_error(
                data(1, name="y"), dense(data(4), 1), reduction="weighted_sum"
            )
        )

    return graph, compiled(keras.Sequential([layers.Dense(1)]), loss="mse")


@case("loss-on-probabilities", "`from_logits=True`")
def loss_named_by_a_string():
    return classifier, compiled(network(), loss="sparse_categorical_crossentropy")


@case("loss-on-probabilities", "guards the logarithm of its probabilities with 1e-5")
def guarded_logarithm():
    def graph():
        chosen = data(3, name="y") * tf.log(tf.nn.softmax(logits()) + 1e-5)
        descend(-tf.reduce_mean(tf.reduce_sum(chosen, 1)))

    return graph, compiled(network(last="softmax"), loss="categorical_crossentropy")


@case(None, "pass `loss_weights=[1, 0.25]`")
def weights_of_two_losses():
    def graph():
        x = data(4)
        first, second = (
            tf.losses.mean_squared_error(data(n, name="y"), dense(x, n)) for n in (2, 3)
        )
        descend(first + 0.25 * second)

    x = keras.Input([4])
    return graph, compiled(keras.Model(x, [layers.Dense(n)(x) for n in (2, 3)]), loss=["mse"] * 2)


@case(None, "TF1 stops the gradient at StopGradient, after `hidden`")
def stopped_gradient():
    def graph():
        hidden = tf.tanh(dense(data(4), 6))
        descend(entropy(dense(hidden * tf.stop_gradient(hidden), 3)))

    return graph, compiled(network(layers.Lambda(lambda x: x * x)))


@case(None, "learning rates 0.01 and 0.1: 0.01 for `hidden`")
def two_rates():
    def graph():
        pairs = tf.train.GradientDescentOptimizer(0).compute_gradients(entropy(logits()))
        slow, fast = map(tf.train.GradientDescentOptimizer, (0.01, 0.1))
        tf.group(slow.apply_gradients(pairs[:2]), fast.apply_gradients(pairs[2:]))

    return graph, compiled(network())


@case(None, "`hidden` has the constraint NonNeg")
def constraint():
    return classifier, compiled(network(kernel_constraint=keras.constraints.NonNeg()))


@case(None, "as weight_decay 0 would, not 0.01")
def weight_decay():
    return classifier, compiled(network(), optimizers.SGD(0.1, weight_decay=0.01))


@case(None, "TF1's optimizer is GradientDescent, the port's is Adam")
def another_optimizer():
    return classifier, compiled(network(), compat.Adam(0.1))


@case(None, 'TF1 applies silu, `hidden` applies relu: pass `activation="silu"`')
def activation_written_by_hand():
    def graph():
        x = dense(data(4), 6)
        dense(x * tf.sigmoid(x), 3)

    return graph, network(activation="relu")


@pytest.mark.slow
@pytest.mark.parametrize(("pair", "difference", "words"), CASES)
def test_the_cause_is_named_with_its_fix(pair, difference, words):
    finding = first_finding(checked(*pair()))
    assert words in f"{finding.cause}: {finding.fix}"
    assert finding.difference == difference


def test_faults_behind_a_confirmed_one_are_found_in_the_same_run():
    port = compiled(network(activation="relu"), optimizers.SGD(0.2))
    report = checked(classifier, port)
    assert [finding.stage for finding in report.findings] == ["forward", "update"]
    assert port.get_layer("hidden").activation is keras.activations.relu
