"""Optimizers in plain ops, and Keras 2.2's losses. Recording also needs Keras 2.2.4."""

import functools

import numpy as np
import tensorflow.compat.v1 as tf

from tests.golden.layers import normal, pulled_back
from tests.golden.optimizers import RATES, draw, stacked

# A case's class in `tfparity.compat`, and its arguments. Keras 2.2 spells them the same.
CASES = {
    "sgd": ("Keras2SGD", {}),
    "sgd, momentum": ("Keras2SGD", {"momentum": 0.9, "clipnorm": 1.5}),
    "sgd, every setting": (
        "Keras2SGD",
        {"momentum": 0.8, "decay": 0.2, "nesterov": True, "clipnorm": 2.0, "clipvalue": 0.7},
    ),
    "rmsprop": ("Keras2RMSprop", {}),
    "rmsprop, every setting": ("Keras2RMSprop", {"rho": 0.7, "epsilon": 1e-2, "decay": 0.1}),
    "adagrad": ("Keras2Adagrad", {}),
    "adagrad, every setting": ("Keras2Adagrad", {"epsilon": 1e-2, "decay": 0.1, "clipvalue": 0.5}),
    "adadelta": ("Keras2Adadelta", {}),
    "adadelta, every setting": ("Keras2Adadelta", {"rho": 0.5, "epsilon": 1e-2, "decay": 0.1}),
    "adam": ("Keras2Adam", {}),
    "adam, every setting": (
        "Keras2Adam",
        {"beta_1": 0.5, "beta_2": 0.6, "epsilon": 1e-3, "decay": 0.1, "amsgrad": True},
    ),
    "adamax": ("Keras2Adamax", {}),
    "adamax, every setting": (
        "Keras2Adamax",
        {"beta_1": 0.5, "beta_2": 0.6, "epsilon": 1e-3, "decay": 0.1},
    ),
    "nadam": ("Keras2Nadam", {}),
    "nadam, every setting": (
        "Keras2Nadam",
        {"beta_1": 0.5, "beta_2": 0.6, "epsilon": 1e-3, "schedule_decay": 0.5},
    ),
}
BERT = {"weight_decay": 0.1, "exclude": ["bias"], "global_clipnorm": 1.0}
PEAK_RATE, WARMUP_STEPS, TOTAL_STEPS = 0.1, 3, 8
LOSSES = ("categorical_crossentropy", "sparse_categorical_crossentropy", "binary_crossentropy")
BIAS = np.float32([0.5, -1, 2])


def loss_of(table, bias, values, ids):
    """Its gradient is sparse for the table, with repeated ids, and dense for the bias."""
    return tf.reduce_sum((tf.gather(table, ids) + bias) * values)


def run(make_writes):
    """The weights and slots after each step. `make_writes` gives writes, slots and a rate."""
    start, steps = draw("float32", sparse=True)
    with tf.Graph().as_default(), tf.Session() as session:
        weights = [tf.Variable(start, name="table"), tf.Variable(BIAS, name="bias")]
        values, ids = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.int32, [None])
        writes, slots, rate = make_writes(loss_of(*weights, values, ids), weights)
        session.run(tf.global_variables_initializer())
        fetched = {"table": weights[0], "bias": weights[1]}
        fetched.update({f"slot {index}": slot for index, slot in enumerate(slots)})
        written, states = [write.op.inputs[1] for write in writes], []
        for step, step_rate in zip(steps, RATES):
            if rate is not None:
                rate.load(step_rate, session)
            # In two runs, so that every read comes before every write.
            results = session.run(written, {values: step[0], ids: step[1]})
            session.run(writes, dict(zip(written, map(np.array, results))))
            states.append({name: np.array(v) for name, v in session.run(fetched).items()})
    return stacked(states)


def keras_writes(kind, settings, loss, weights):
    import keras

    optimizer = getattr(keras.optimizers, kind[len("Keras2") :])(**settings)
    updates = optimizer.get_updates(loss=loss, params=weights)
    writes = [tf.assign(*each) if isinstance(each, tuple) else each for each in updates]
    # Those of the table. Without amsgrad, Adam keeps a stand-in of one element.
    slots = [each for each in optimizer.weights if each.shape.ndims == 2]
    return writes, slots, optimizer.lr


def bert_writes(loss, weights):
    """The arithmetic of BERT's `create_optimizer`."""
    step = tf.train.create_global_step()
    falling = tf.train.polynomial_decay(PEAK_RATE, step, TOTAL_STEPS, 0.0)
    rising = PEAK_RATE * (tf.cast(step, tf.float32) / WARMUP_STEPS)
    warming = tf.cast(step < WARMUP_STEPS, tf.float32)
    rate = (1 - warming) * falling + warming * rising
    gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, weights), BERT["global_clipnorm"])
    writes, slots = [step.assign(step + 1)], []
    for weight, gradient in zip(weights, gradients):
        m, v = (tf.Variable(tf.zeros(weight.shape)) for _ in range(2))
        new_m = 0.9 * m + tf.multiply(1 - 0.9, gradient)
        new_v = 0.999 * v + (1 - 0.999) * tf.square(gradient)
        change = new_m / (tf.sqrt(new_v) + 1e-6)
        if "bias" not in weight.name:
            change += BERT["weight_decay"] * weight
        writes += [weight.assign(weight - rate * change), m.assign(new_m), v.assign(new_v)]
        slots += [m, v]
    return writes, slots[:2], None


def loss_inputs(name):
    """Labels, and logits of which the last two rows are sure enough to be clipped."""
    logits = np.concatenate([normal([3, 4], 1), np.float32([[30, 0, -30, 1], [-25, 40, 0, 2]])])
    classes = np.array([0, 3, 1, 2, 1])
    labels = classes[:, None] if name.startswith("sparse") else np.eye(4)[classes]
    return labels.astype("float32"), logits


def probabilities(name, logits):
    return tf.sigmoid(logits) if name.startswith("binary") else tf.nn.softmax(logits)


def record():
    import keras

    recording = {case: run(functools.partial(keras_writes, *CASES[case])) for case in CASES}
    recording["bert"] = run(bert_writes)
    for name in LOSSES:
        with tf.Graph().as_default(), tf.Session() as session:
            labels, logits = map(tf.constant, loss_inputs(name))
            y = getattr(keras.losses, name)(labels, probabilities(name, logits))
            y.set_shape([5])
            recording[name] = session.run({"y": y, "gradient": pulled_back(y, logits)})
    return recording
