import warnings

import keras
import numpy as np
import tensorflow as tf
from keras import losses

from tests.guide.experiments.registry import experiment, should_give
from tfparity import compat


def multiplier(factor, model_class=keras.Sequential, **options):
    start = keras.initializers.Constant(factor)
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer=start, **options)
    model = model_class([keras.Input([1]), dense])
    model.compile(keras.optimizers.SGD(0.0), "mse", run_eagerly=True)
    return model


@experiment
def l2_penalty(fix):
    return keras.regularizers.L2(0.1 / 2 if fix else 0.1)(tf.constant([3.0, 4.0]))


@experiment
def penalties_left_out(fix):
    model = multiplier(2.0, kernel_regularizer=keras.regularizers.L2(5.0))
    x, y = tf.ones([1, 1]), tf.zeros([1, 1])
    return model.compute_loss(x, y, model(x)) if fix else losses.MeanSquaredError()(y, model(x))


@experiment
def weighted_loss(fix):
    loss = compat.WeightedLoss("mse") if fix else losses.MeanSquaredError()
    return loss(tf.zeros([4, 1]), tf.constant([[1.0], [2], [3], [4]]), tf.constant([1.0, 1, 0, 0]))


@experiment
def summed_squared_error(fix):
    class SquaredDistance(keras.Loss):
        def call(self, targets, predictions):
            return tf.reduce_sum((targets - predictions) ** 2, axis=-1)

    loss = (SquaredDistance if fix else losses.MeanSquaredError)(reduction="sum")
    return loss(tf.zeros([2, 3]), tf.ones([2, 3]))


@experiment
def estimator_loss(fix):
    loss = losses.MeanSquaredError(**({"reduction": "sum"} if fix else {}))
    return loss(tf.ones([8, 1]), tf.zeros([8, 1]))


@experiment
def loss_on_probabilities(fix):
    logits = tf.constant([[0.0, 30.0]])
    loss = losses.SparseCategoricalCrossentropy(from_logits=fix)
    return loss(tf.constant([0]), logits if fix else tf.nn.softmax(logits))


@experiment
def loss_in_callbacks(fix):
    model, logged = multiplier(1.0), []
    callback = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: fix and model.reset_metrics(),
        on_train_batch_end=lambda batch, logs: logged.append(logs["loss"]),
    )
    x = np.array([[1.0], [2], [3]])
    model.fit(x, 0 * x, batch_size=1, shuffle=False, verbose=0, callbacks=[callback])
    return logged[-1]


@should_give(9)
def compiled_metrics(fix):
    model = multiplier(-2.0)
    x = y = tf.ones([1, 1])
    predictions = model(x)
    if fix:
        tracker = next(metric for metric in model.metrics if metric.name == "loss")
        tracker.update_state(model.compute_loss(x, y, predictions))
        return model.compute_metrics(x, y, predictions)["loss"]
    with warnings.catch_warnings(action="ignore"):  # both are deprecated
        model.compiled_loss(y, predictions)
        model.compiled_metrics.update_state(y, predictions)
    return {metric.name: metric.result() for metric in model.metrics}["loss"]


@experiment
def clipped_probabilities(fix):
    loss = compat.clipped_categorical_crossentropy if fix else keras.losses.categorical_crossentropy
    return loss(tf.constant([[1.0, 0.0]]), keras.activations.softmax(tf.constant([[0.0, 30.0]])))[0]
