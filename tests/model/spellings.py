"""Layers as TF1 programs spell them. Each function adds ops to `x`, an image, steps or a matrix."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
SPELLINGS = []


@dataclass(frozen=True)
class Spelling:
    build: object
    ranks: tuple  # that it takes
    layers: tuple  # the kinds that it amounts to, each with some of its settings

    def __repr__(self):
        return self.build.__name__


def spelling(ranks, *layers):
    def register(build):
        SPELLINGS.append(Spelling(build, ranks, layers))
        return build

    return register


class Maker:
    """Makes variables of either kind, and has the graph's switches."""

    def __init__(self, resource):
        self.resource, self.values, self._numbers = resource, {}, count()
        self.training = v1.placeholder(tf.bool, (), "training")
        self.keep = v1.placeholder(tf.float32, None, "keep")

    def __call__(self, *shape, positive=False):
        number = next(self._numbers)
        value = np.random.default_rng(number).normal(0, 0.4, shape).astype("float32")
        value = np.abs(value) + 0.5 if positive else value
        variable = v1.Variable(value, name=f"w{number}", use_resource=self.resource)
        self.values[variable.op.name] = value
        return variable


ANY, MATRIX, STEPS, IMAGE = (2, 3, 4), (2,), (3,), (4,)
DENSE = ("Dense", {"units": 3, "use_bias": True})


@spelling(MATRIX, DENSE)
def product_plus_bias(x, w):
    return w(3) + tf.matmul(x, w(x.shape[-1], 3))


@spelling(MATRIX, DENSE)
def transposed_kernel(x, w):
    return tf.matmul(x, w(3, x.shape[-1]), transpose_b=True) + w(1, 3)


@spelling(ANY, DENSE)
def tensordot(x, w):
    return tf.nn.bias_add(tf.tensordot(x, w(x.shape[-1], 3), 1), w(3))


@spelling(STEPS, DENSE, ("Activation", {"activation": "softmax"}))
def merged_rows(x, w):
    rows = v1.nn.xw_plus_b(tf.reshape(x, [-1, x.shape[-1]]), w(x.shape[-1], 3), w(3))
    return tf.reshape(tf.nn.softmax(rows), [-1, x.shape[1], 3])


@spelling(IMAGE, ("Conv2D", {"filters": 3, "padding": "same", "use_bias": True}))
def convolution(x, w):
    return tf.nn.conv2d(x, w(3, 2, x.shape[-1], 3), 1, "SAME") + w(3)


@spelling(IMAGE, ("Conv2D", {"dilation_rate": (2, 2), "padding": "same"}))
def dilated(x, w):
    return tf.nn.atrous_conv2d(x, w(3, 2, x.shape[-1], 2), 2, "SAME")


@spelling(IMAGE, ("SeparableConv2D", {"filters": 3, "depth_multiplier": 2}))
def separable(x, w):
    depthwise, pointwise = w(2, 2, x.shape[-1], 2), w(1, 1, 2 * x.shape[-1], 3)
    return tf.nn.separable_conv2d(x, depthwise, pointwise, [1, 1, 1, 1], "SAME") + w(3)


@spelling(IMAGE, ("Conv2DTranspose", {"filters": 2, "strides": (2, 2)}))
def transposed_to_an_odd_size(x, w):
    shape = [tf.shape(x)[0], 2 * x.shape[1] - 1, 2 * x.shape[2], 2]
    y = tf.nn.conv2d_transpose(x, w(3, 3, 2, x.shape[-1]), shape, 2)
    return tf.ensure_shape(y, [None, *shape[1:]]) + w(2)


@spelling(STEPS, ("Conv1D", {"filters": 3, "kernel_size": 2, "use_bias": True}))
def convolution_1d(x, w):
    return tf.nn.conv1d(x, w(2, x.shape[-1], 3), 1, "SAME") + w(3)


@spelling(STEPS, ("Conv1D", {"filters": 3, "kernel_size": 3, "use_bias": True}))
def convolution_1d_as_tflearn(x, w):
    y = tf.nn.conv2d(tf.expand_dims(x, 2), w(3, 1, x.shape[-1], 3), 1, "SAME")
    return tf.squeeze(tf.nn.bias_add(y, w(3)), [2])


@spelling(IMAGE, ("MaxPooling2D", {"pool_size": (2, 2), "padding": "same"}))
def pool(x, w):
    return tf.nn.max_pool2d(x, 2, 2, "SAME")


@spelling(IMAGE, ("ZeroPadding2D", {}), ("compat.Resizing", {"align_corners": True}))
def padded_and_resized(x, w):
    padded = tf.pad(x, [[0, 0], [1, 0], [0, 2], [0, 0]])
    return v1.image.resize_bilinear(padded, [5, 4], align_corners=True)


@spelling(IMAGE, ("GlobalAveragePooling2D", {}))
def global_pool(x, w):
    return tf.reduce_mean(x, [2, 1])


@spelling((3, 4), ("Flatten", {}))
def flatten_by_number(x, w):
    return tf.reshape(x, [-1, x.shape[1:].num_elements()])


@spelling((3, 4), ("Flatten", {}))
def flatten_by_shape(x, w):
    flat = tf.reshape(x, [tf.shape(x)[0], -1])
    return tf.ensure_shape(flat, [None, x.shape[1:].num_elements()])


def _statistics(x, w):
    return w(x.shape[-1]), w(x.shape[-1]), w(x.shape[-1]), w(x.shape[-1], positive=True)


@spelling(ANY, ("BatchNormalization", {"epsilon": 0.01, "momentum": 0.9}))
def batch_norm_of_moments(x, w):
    gamma, beta, *moving = _statistics(x, w)
    batch = tf.nn.moments(x, list(range(x.shape.rank - 1)))
    for average, seen in zip(moving, batch, strict=True):
        v1.assign_sub(average, (average - seen) * 0.1)
    mean, variance = tf.cond(w.training, lambda: batch, lambda: tuple(map(tf.identity, moving)))
    return tf.nn.batch_normalization(x, mean, variance, beta, gamma, 0.01)


@spelling(IMAGE, ("compat.BatchNormalization", {"epsilon": 0.001}))
def fused_batch_norm(x, w):
    gamma, beta, *moving = _statistics(x, w)
    return tf.cond(
        w.training,
        lambda: v1.nn.fused_batch_norm(x, gamma, beta)[0],
        lambda: v1.nn.fused_batch_norm(x, gamma, beta, *moving, is_training=False)[0],
    )


@spelling(ANY, ("LayerNormalization", {"axis": -1, "epsilon": 0.01}))
def layer_norm_by_division(x, w):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return w(x.shape[-1]) * (x - mean) / (variance + 0.01) ** 0.5 + w(x.shape[-1])


@spelling(IMAGE, ("GroupNormalization", {"groups": -1, "scale": False}))
def instance_norm(x, w):
    mean, variance = tf.nn.moments(x, [1, 2], keepdims=True)
    return tf.nn.batch_normalization(x, mean, variance, w(x.shape[-1]), None, 0.01)


@spelling(ANY, ("Dropout", {}))
def dropout_by_floor(x, w):
    y = x / w.keep * tf.floor(w.keep + tf.random.uniform(tf.shape(x)))
    return tf.ensure_shape(y, x.shape)


@spelling(ANY, ("Dropout", {"rate": 0.25}))
def dropout_in_a_branch(x, w):
    return tf.cond(w.training, lambda: tf.nn.dropout(x, 0.25), lambda: x)


LEAKY = ("LeakyReLU", {"negative_slope": 0.2})


@spelling(ANY, LEAKY)
def leaky_by_maximum(x, w):
    return tf.maximum(0.2 * x, x)


@spelling(ANY, LEAKY)
def leaky_by_two_relus(x, w):
    return tf.nn.relu(x) - 0.2 * tf.nn.relu(-x)


@spelling(ANY, LEAKY)
def leaky_by_abs(x, w):
    return 0.6 * x + 0.4 * abs(x)


@spelling(ANY, ("PReLU", {}))
def prelu(x, w):
    return tf.nn.relu(x) + w(x.shape[-1]) * (x - abs(x)) * 0.5


@spelling(ANY, ("Activation", {"activation": "gelu"}))
def gelu(x, w):
    return x * (0.5 * (1 + tf.math.erf(x / tf.sqrt(2.0))))


@spelling(ANY, ("ops.gelu", {"approximate": True}))
def gelu_by_tanh(x, w):
    return 0.5 * x * (1 + tf.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * tf.pow(x, 3))))


@spelling(ANY, ("Activation", {"activation": "silu"}))
def swish(x, w):
    return tf.sigmoid(x) * x


@spelling(ANY, ("Activation", {"activation": "tanh"}), ("Add", {}))
def skip_connection(x, w):
    return x + tf.tanh(x)


def _lstm(x, w):
    kernel, bias = w(x.shape[-1] + 3, 12), w(12)

    def step(row, h, c):
        i, j, f, o = tf.split(tf.matmul(tf.concat([row, h], 1), kernel) + bias, 4, 1)
        c = c * tf.sigmoid(f + 1.0) + tf.sigmoid(i) * tf.tanh(j)
        return tf.tanh(c) * tf.sigmoid(o), c

    return step, [tf.zeros([tf.shape(x)[0], 3])] * 2


def _gru(x, w):
    """With a kernel of its own for each gate."""
    gates = [(w(x.shape[-1], 3), w(3, 3), w(3)) for _ in range(3)]

    def step(row, h):
        z, r = (tf.sigmoid(row @ a + h @ b + bias) for a, b, bias in gates[:2])
        a, b, bias = gates[2]
        return (z * h + (1 - z) * tf.tanh(row @ a + (r * h) @ b + bias),)

    return step, [tf.zeros([tf.shape(x)[0], 3])]


def _unrolled(x, step, states):
    outputs = []
    for row in tf.unstack(x, axis=1):
        states = step(row, *states)
        outputs.append(states[0])
    return outputs


def _looped(x, step, states):
    steps = tf.scan(lambda old, row: step(row, *old), tf.transpose(x, [1, 0, 2]), tuple(states))
    return tf.transpose(steps[0], [1, 0, 2])


@spelling(STEPS, ("LSTM", {"units": 3, "return_sequences": True}))
def unrolled_lstm(x, w):
    return tf.stack(_unrolled(x, *_lstm(x, w)), 1)


@spelling(STEPS, ("GRU", {"reset_after": False, "return_sequences": False}))
def unrolled_gru(x, w):
    return _unrolled(x, *_gru(x, w))[-1]


@spelling(STEPS, ("LSTM", {"return_sequences": False}))
def looped_lstm(x, w):
    return _looped(x, *_lstm(x, w))[:, -1]


@spelling(STEPS, ("Bidirectional", {"merge_mode": "concat"}))
def bidirectional_gru(x, w):
    backward = tf.reverse(_looped(tf.reverse(x, [1]), *_gru(x, w)), [1])
    return tf.concat([_looped(x, *_gru(x, w)), backward], 2)


@spelling(STEPS, ("MultiHeadAttention", {"num_heads": 2, "key_dim": 4}))
def attention(x, w):
    def heads():
        projected = tf.tensordot(x, w(x.shape[-1], 8), 1) + w(8)
        return tf.transpose(tf.reshape(projected, [-1, x.shape[1], 2, 4]), [0, 2, 1, 3])

    shares = tf.nn.softmax(tf.matmul(heads(), heads(), transpose_b=True) / 2)
    mixed = tf.reshape(tf.transpose(shares @ heads(), [0, 2, 1, 3]), [-1, x.shape[1], 8])
    return tf.tensordot(mixed, w(8, 3), 1) + w(3)


@spelling(ANY, (None, {}))
def no_idiom(x, w):
    return tf.sin(x * w(x.shape[-1])) * tf.cumsum(x, 1)
