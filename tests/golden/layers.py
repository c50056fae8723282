"""TF1's layers and losses on fixed inputs. Recording needs TensorFlow 1.15; the tables do not."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.golden.optimizers import stacked

# The input's shape, spread and type, and the layer's arguments.
NORMS = {
    "images": ((3, 2, 4, 5), 2.0, "float32", {}),
    "one value per channel": ((1, 1, 1, 3), 2.0, "float32", {"momentum": 0.5}),
    "no scale or centre": ((2, 2, 2, 3), 2.0, "float32", {"scale": False, "center": False}),
    "tiny epsilon": ((2, 2, 2, 3), 0.002, "float32", {"epsilon": 1e-8}),
    "frozen": ((2, 2, 2, 3), 2.0, "float32", {"trainable": False}),
    "unfused images": ((2, 2, 2, 3), 0.002, "float32", {"fused": False, "epsilon": 1e-8}),
    "rows": ((4, 3), 2.0, "float32", {"momentum": 0.9}),
    "rows, as contrib fuses them": ((4, 3), 2.0, "float32", {"momentum": 0.9, "fused": True}),
    "sequences, middle axis": ((4, 3, 2), 2.0, "float32", {"axis": 1}),
    # tf.layers rounds 1 - momentum to float32, which leaves this one as it is.
    "rows in float64": ((4, 3), 2.0, "float64", {"momentum": 0.75}),
}

RESIZES = {
    f"{method} to {size}, align_corners={align}": (*size, method, align)
    for method in ("bilinear", "nearest")
    for size in [(1, 1), (3, 2), (4, 6), (7, 11), (14, 9)]
    for align in (False, True)
}

WEIGHTS = {
    "none": 1.0,
    "one for all": 0.3,
    "by row": [[2.0], [0.5], [0.0], [0.0]],
    "all zero": [[0.0], [0.0], [0.0], [0.0]],
    "negative": [[-1.0], [1.0], [0.0], [3.0]],
    "by output": [[1.0, 0.0, 2.0]],
    "by element": [[1.0, 0, 2], [0, 0, 0], [3, 1, 1], [0, 0.5, 0]],
}

DROPOUT_SEEDS = ([0, 0], [7, 1], [2**31 - 3, 10**6])
DROPOUT_SHAPE = (5, 13)


def normal(shape, seed, dtype="float32"):
    return np.random.RandomState(seed).normal(size=shape).astype(dtype)


def norm_batches(case):
    shape, spread, dtype, _ = NORMS[case]
    return [spread * (normal(shape, seed, dtype) + 1) for seed in range(3)]


def norm_start(kind, shape, dtype):
    return np.abs(normal(shape, len(kind), dtype)) + 0.5


def pulled_back(y, x):
    """The gradient of a weighted sum of the outputs: that of the plain sum would hide errors."""
    return tf.gradients(y, x, tf.constant(normal(y.shape.as_list(), 99), y.dtype))[0]


def record_norm(case):
    shape, _, dtype, arguments = NORMS[case]
    x, training = tf.placeholder(dtype, shape), tf.placeholder(tf.bool, [])
    if arguments.get("fused"):
        decay = arguments["momentum"]
        from tensorflow.contrib import layers as contrib

        y = contrib.batch_norm(x, decay, scale=True, is_training=training, fused=True)
    else:
        y = tf.layers.batch_normalization(x, training=training, **arguments)
    outputs = {"y": y, "gradient": pulled_back(y, x)}
    variables = {v.op.name.split("/")[-1]: v for v in tf.global_variables()}
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    with tf.Session() as session:
        for kind, variable in variables.items():
            variable.load(norm_start(kind, variable.shape.as_list(), dtype), session)
        seen = []
        for batch, mode in zip(norm_batches(case), [True, True, False]):
            values, _ = session.run([outputs, updates if mode else []], {x: batch, training: mode})
            seen.append({**values, **{k: np.array(v) for k, v in session.run(variables).items()}})
    return stacked(seen)


def stateless_tensors():
    images = tf.constant(normal((2, 4, 6, 1), 0))
    tensors = {}
    for case, (height, width, method, align) in RESIZES.items():
        resize = (
            tf.image.resize_bilinear if method == "bilinear" else tf.image.resize_nearest_neighbor
        )
        y = resize(images, [height, width], align)
        tensors[f"resize {case}"] = {"y": y, "gradient": pulled_back(y, images)}

    x = tf.constant(np.linspace(-4, 4, 33), tf.float32)
    y = tf.keras.activations.hard_sigmoid(x)
    tensors["hard_sigmoid"] = {"x": x, "y": y, "gradient": pulled_back(y, x)}

    targets, outputs = normal((4, 3), 1), tf.constant(normal((4, 3), 2))
    for case, weights in WEIGHTS.items():
        losses = {"squares": tf.losses.mean_squared_error(targets, outputs, weights)}
        if np.shape(weights) in [(), (4, 1)]:
            labels = targets.argmax(1)
            losses["entropy"] = tf.losses.sparse_softmax_cross_entropy(labels, outputs, weights)
        for kind, loss in losses.items():
            tensors[f"{kind}, {case}"] = {"y": loss, "gradient": pulled_back(loss, outputs)}

    noise = [tf.random.stateless_uniform(DROPOUT_SHAPE, seed) for seed in DROPOUT_SEEDS]
    return {**tensors, "dropout": {"noise": tf.stack(noise)}}


def record():
    with tf.Graph().as_default(), tf.Session() as session:
        recording = session.run(stateless_tensors())
    for case in NORMS:
        with tf.Graph().as_default():
            recording[f"norm {case}"] = record_norm(case)
    return recording
