"""The idea of the whole suite, with nothing hidden: one computation, written twice."""

import keras
import numpy as np
import tensorflow as tf

from tfparity import compat

v1 = tf.compat.v1


def test_one_layer_has_the_same_loss_gradient_and_update_in_both_apis():
    random = np.random.RandomState(0)
    inputs, labels, start = random.randn(5, 4), np.array([2, 0, 1, 1, 2]), random.randn(4, 3)

    with tf.Graph().as_default():
        x = v1.placeholder(tf.float64, [None, 4])
        kernel = v1.get_variable("kernel", initializer=start)
        losses = v1.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=x @ kernel)
        loss = tf.reduce_mean(losses)
        (gradient,) = v1.gradients(loss, [kernel])
        step = v1.train.AdamOptimizer(0.01).minimize(loss)
        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            tf1_loss, tf1_gradient = session.run([loss, gradient], {x: inputs})
            session.run(step, {x: inputs})
            tf1_kernel = session.run(kernel)

    layer = keras.layers.Dense(3, use_bias=False, dtype="float64")
    layer.build(inputs.shape)
    layer.set_weights([start])
    cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True, dtype="float64")
    with tf.GradientTape() as tape:
        tf2_loss = cross_entropy(labels, layer(inputs))
    tf2_gradient = tape.gradient(tf2_loss, layer.kernel)
    compat.Adam(0.01).apply([tf2_gradient], [layer.kernel])

    np.testing.assert_allclose(tf2_loss, tf1_loss, rtol=1e-10, equal_nan=False)
    np.testing.assert_allclose(tf2_gradient, tf1_gradient, rtol=1e-10, equal_nan=False)
    np.testing.assert_allclose(layer.kernel.numpy(), tf1_kernel, rtol=1e-10, equal_nan=False)
