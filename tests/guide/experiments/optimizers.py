import warnings

import keras
import numpy as np
import tensorflow as tf
from keras import optimizers

from tests.guide.experiments.registry import experiment
from tfparity import compat


def steps(optimizer, gradient, count=1, weight=None):
    """How far a weight falls in each step."""
    weight = keras.Variable(0.0) if weight is None else weight
    places = [float(weight)]
    for _ in range(count):
        optimizer.apply([tf.constant(gradient)], [weight])
        places.append(float(weight))
    return -np.diff(places)


def table_after(optimizer, lookups):
    table = keras.layers.Embedding(2, 1, "ones")
    for rows in lookups:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(table(tf.constant(rows)))
        optimizer.apply(tape.gradient(loss, table.weights), table.weights)
    return table.get_weights()[0][:, 0]


def resumed_step(optimizer, slots, iterations=0):
    weight = keras.Variable(0.0)
    optimizer.build([weight])
    for slot, value in zip(optimizer.variables[-len(slots) :], slots, strict=True):
        slot.assign(value)
    optimizer.iterations.assign(iterations)
    return steps(optimizer, 1.0, weight=weight)[0]


@experiment
def adam_epsilon(fix):
    return steps(optimizers.Adam(0.1, epsilon=1e-8) if fix else optimizers.Adam(0.1), 1e-6)[0]


@experiment
def adagrad_epsilon(fix):
    return steps(optimizers.Adagrad(0.1, 1e-8, **({"epsilon": 0.0} if fix else {})), 1e-4)[0]


@experiment
def adadelta_epsilon(fix):
    return steps(optimizers.Adadelta(1.0, **({"epsilon": 1e-8} if fix else {})), 1.0)[0]


@experiment
def rmsprop_start(fix):
    return steps((compat.RMSProp if fix else optimizers.RMSprop)(0.1), 0.01)[0]


@experiment
def momentum_with_a_changing_rate(fix):
    rate = optimizers.schedules.PiecewiseConstantDecay([4], [0.1, 0.01])
    return steps((compat.Momentum if fix else optimizers.SGD)(rate, 0.9), 1.0, 6)[5]


@experiment
def repeated_ids(fix):
    return 1 - table_after((compat.Adam if fix else optimizers.Adam)(0.1), [[0] * 4])[0]


@experiment
def untouched_rows(fix):
    optimizer = (compat.Momentum if fix else optimizers.SGD)(0.1, 0.9)
    return 1 - table_after(optimizer, [[0]] + [[1]] * 4)[0]


@experiment
def ftrl_and_unused_rows(fix):
    return table_after((compat.Ftrl if fix else optimizers.Ftrl)(0.1), [[0]])[1]


@experiment
def gradient_clipping(fix):
    optimizer = optimizers.SGD(1.0, **{"global_clipnorm" if fix else "clipnorm": 1.0})
    weights = [keras.Variable(0.0), keras.Variable(0.0)]
    optimizer.apply([tf.constant(3.0), tf.constant(4.0)], weights)
    return -float(weights[0])


@experiment
def decay_step_count(fix):
    rate = 1.0 if fix else optimizers.schedules.ExponentialDecay(1.0, 2, 0.5)
    return steps(optimizers.SGD(rate), 1.0, 3)[2]


@experiment
def adam_state(fix):
    slots = [1 - 0.9**5, 1 - 0.999**5]
    return resumed_step(optimizers.Adam(0.1, epsilon=1e-8), slots, iterations=5 if fix else 0)


@experiment
def momentum_state(fix):
    summed_gradients = sum(0.9**age for age in range(5))
    return resumed_step(optimizers.SGD(0.1, 0.9), [summed_gradients * (-0.1 if fix else 1)])


@experiment
def weight_averaging(fix):
    weight = keras.Variable(0.0)
    optimizer = optimizers.SGD(1.0, use_ema=not fix, ema_momentum=0.9)
    averages = tf.train.ExponentialMovingAverage(0.9)
    averages.apply([weight.value])
    for _ in range(3):
        optimizer.apply([tf.constant(-1.0)], [weight])
        averages.apply([weight.value])
    optimizer.finalize_variable_values([weight])
    return averages.average(weight.value) if fix else weight


@experiment
def float64_settings(fix):
    rate = optimizers.schedules.ExponentialDecay(np.float64(0.1) if fix else 0.1, 10, 0.5)
    return float(rate(0)) - 0.1


@experiment
def unordered_reads(fix):
    optimizer = compat.Keras2Adam(0.1)
    optimizer.iterations.assign(0 if fix else 1)
    return steps(optimizer, 1.0)[0]


@experiment
def bert_adam(fix):
    return steps((compat.AdamWeightDecay if fix else optimizers.AdamW)(0.1), 1.0)[0]


@experiment
def optimizer_decay(fix):
    with warnings.catch_warnings(action="ignore"):
        return steps((compat.Keras2SGD if fix else optimizers.SGD)(1.0, decay=0.5), 1.0, 3)[2]


@experiment
def rmsprop_epsilon(fix):
    return steps((compat.Keras2RMSprop if fix else optimizers.RMSprop)(0.1), 1e-4)[0]
