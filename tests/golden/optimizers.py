"""TF1's optimizers on one variable, in whichever TensorFlow is running. Runs on Python 3.7."""

import numpy as np
import tensorflow.compat.v1 as tf

# A case's class and its arguments, the rate aside, as `tfparity.compat` spells them.
CASES = {
    "momentum": ("Momentum", {"momentum": 0.9}),
    "nesterov": ("Momentum", {"momentum": 0.8, "nesterov": True}),
    "adam": ("Adam", {}),
    "adam, other settings": ("Adam", {"beta_1": 0.5, "beta_2": 0.99, "epsilon": 1e-3}),
    "rmsprop": ("RMSProp", {}),
    "rmsprop, momentum": ("RMSProp", {"rho": 0.8, "momentum": 0.7, "epsilon": 1e-2}),
    "rmsprop, centred": ("RMSProp", {"momentum": 0.5, "centered": True}),
    "adagrad": ("Adagrad", {}),
    "adagrad, small start": ("Adagrad", {"initial_accumulator_value": 1e-8}),
    "adadelta": ("Adadelta", {}),
    "adadelta, other settings": ("Adadelta", {"rho": 0.5, "epsilon": 1e-2}),
    "ftrl": ("Ftrl", {}),
    "ftrl, every penalty": (
        "Ftrl",
        {
            "learning_rate_power": -0.3,
            "initial_accumulator_value": 0.2,
            "l1_regularization_strength": 0.7,
            "l2_regularization_strength": 0.3,
            "l2_shrinkage_regularization_strength": 0.1,
        },
    ),
}
TF1_SPELLING = {"beta_1": "beta1", "beta_2": "beta2", "rho": "decay", "nesterov": "use_nesterov"}

SHAPE = (6, 3)
RATES = [0.1] * 5 + [0.01] * 5
POWER_STEPS = (0, 1, 2, 3, 10, 100, 827, 828, 1000, 5000, 20000)


def draw(dtype, sparse, seed=0, scale=1.0):
    """The variable's start, and for each step the gradient's values and row ids."""
    random = np.random.RandomState(seed)
    start = random.randn(*SHAPE).astype(dtype)
    # Four ids below 5: steps repeat ids and miss rows, and no step touches the last row.
    ids = [random.randint(5, size=4) if sparse else np.arange(SHAPE[0]) for _ in RATES]
    columns = scale * np.array([1, 1e-2, 1e-5])  # epsilon shows only in small gradients
    return start, [((random.randn(len(i), 3) * columns).astype(dtype), i) for i in ids]


def as_gradient(values, ids, sparse):
    return tf.IndexedSlices(values, ids, tf.constant(SHAPE)) if sparse else values


def run_tf1(case, start, steps, sparse):
    """The variable "w" and its slots after every step, by their names in a checkpoint."""
    kind, settings = CASES[case]
    spelling = {} if kind == "Adadelta" else TF1_SPELLING
    with tf.Graph().as_default():
        rate = tf.placeholder(tf.float32, [])
        values, ids = tf.placeholder(start.dtype, [None, 3]), tf.placeholder(tf.int32, [None])
        variable = tf.get_variable("w", initializer=start)
        optimizer = getattr(tf.train, f"{kind}Optimizer")(
            rate, **{spelling.get(name, name): value for name, value in settings.items()}
        )
        update = optimizer.apply_gradients([(as_gradient(values, ids, sparse), variable)])
        state = {v.op.name: v for v in tf.global_variables() if v.op.name.startswith("w")}
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            states = []
            for step, step_rate in zip(steps, RATES):
                session.run(update, {rate: step_rate, values: step[0], ids: step[1]})
                states.append({name: np.array(v) for name, v in session.run(state).items()})
    return stacked(states)


def stacked(states):
    return {name: np.stack([state[name] for state in states]) for name in states[0]}


def group(case, dtype, sparse):
    return f"{case}, {dtype}, {'sparse' if sparse else 'dense'}"


def record():
    recording = {
        group(case, dtype, sparse): run_tf1(case, *draw(dtype, sparse), sparse)
        for case in CASES
        for dtype in ("float32", "float64")
        for sparse in (False, True)
    }
    with tf.Graph().as_default(), tf.Session() as session:
        update = tf.train.AdamOptimizer().minimize(tf.get_variable("w", []) ** 2)
        powers = {v.op.name: v for v in tf.global_variables() if v.op.name.endswith("_power")}
        session.run(tf.global_variables_initializer())
        seen = []
        for step in range(max(POWER_STEPS) + 1):
            if step in POWER_STEPS:
                seen.append(session.run(powers))
            session.run(update)
    return {**recording, "powers": stacked(seen)}
