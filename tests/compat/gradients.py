import tensorflow as tf

from tests.golden.layers import normal


def with_gradient(function):
    """The function's output, and the gradient for its input that the golden files hold."""

    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        upstream = tf.constant(normal(y.shape.as_list(), 99), y.dtype)
        return {"y": y, "gradient": tf.convert_to_tensor(tape.gradient(y, x, upstream))}

    return run
