import keras
import numpy as np
import tensorflow as tf
from keras import layers, optimizers

from tests.guide.experiments.layers import noise
from tests.guide.experiments.optimizers import steps
from tests.guide.experiments.registry import experiment
from tfparity import compat


@experiment
def clipnorm_in_keras_2(fix):
    weights = [keras.Variable(0.0), keras.Variable(0.0)]
    optimizer = optimizers.SGD(1.0, **{"global_clipnorm" if fix else "clipnorm": 1.0})
    optimizer.apply([tf.constant(3.0), tf.constant(4.0)], weights)
    return -float(weights[0])


@experiment
def nadam_schedule(fix):
    return steps((compat.Keras2Nadam if fix else optimizers.Nadam)(1.0), 1.0, 10)[-1]


@experiment
def default_rates(fix):
    return steps(optimizers.Adadelta(1.0) if fix else optimizers.get("adadelta"), 1.0)[0]


@experiment
def activity_penalty(fix):
    penalty = keras.regularizers.L1(1.0)
    layer = layers.Identity(
        activity_regularizer=compat.SummedOverBatch(penalty) if fix else penalty
    )
    layer(tf.ones([8, 1]))
    return layer.losses[0]


@experiment
def masked_steps_in_the_loss(fix):
    x = tf.constant(np.eye(4, 1)[None], tf.float32)
    loss = keras.losses.MeanSquaredError()
    return loss(0 * x, x, x[..., 0] != 0) if fix else loss(0 * x, layers.Masking()(x))


@experiment
def masked_steps_in_bidirectional(fix):
    adding = {"activation": None, "kernel_initializer": "ones", "recurrent_initializer": "ones"}
    layer = layers.SimpleRNN(1, return_sequences=True, **adding)
    x = layers.Masking()(tf.constant([[[1.0], [1.0], [0.0]]]))
    return (layer if fix else layers.Bidirectional(layer))(x)[0, -1, 0]


@experiment
def gru_reset_gate(fix):
    layer = layers.GRU(2, use_bias=False, **{"reset_after": False} if fix else {})
    layer.build([1, 5, 3])
    layer.set_weights([3 * noise(*weight.shape) for weight in layer.weights])
    return layer(noise(1, 5, 3))[0, 0]
