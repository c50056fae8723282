"""Each optimizer follows TensorFlow 1.15 step by step, through a cut in the rate."""

from collections import Counter

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.golden import optimizers as tf1
from tests.properties.bounds import EXACT, UPDATES, Mismatch, assert_close
from tfparity import compat
from tfparity.compat.adam import MOST_POWERS, beta_power

every_case = pytest.mark.parametrize("case", tf1.CASES)
dense_and_sparse = pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])


def make(case, **more):
    kind, arguments = tf1.CASES[case]
    return getattr(compat, kind)(**{"learning_rate": 0.1} | arguments | more)


def run_tf2(optimizer, start, steps, sparse, compiled=lambda function: function):
    variable = keras.Variable(start, dtype=start.dtype.name)
    optimizer.build([variable])
    slots = optimizer.slots(variable) if hasattr(optimizer, "slots") else {}
    state = {"w": variable} | {f"w/{name}": slot for name, slot in slots.items()}

    @compiled
    def update(values, ids):
        optimizer.apply([tf1.as_gradient(values, ids, sparse)], [variable])

    states = []
    for (values, ids), rate in zip(steps, tf1.RATES, strict=True):
        optimizer.learning_rate = rate
        update(tf.constant(values), tf.constant(ids))
        states.append({name: each.numpy() for name, each in state.items()})
    return tf1.stacked(states)


@every_case
@dense_and_sparse
def test_golden_steps_in_every_mode(golden_optimizers, compiled, case, sparse):
    actual = run_tf2(make(case), *tf1.draw("float32", sparse), sparse, compiled)
    assert_close(actual, golden_optimizers[tf1.group(case, "float32", sparse)], UPDATES)


@every_case
@dense_and_sparse
def test_golden_steps_in_float64(golden_optimizers, device, case, sparse):
    actual = run_tf2(make(case), *tf1.draw("float64", sparse), sparse)
    assert_close(actual, golden_optimizers[tf1.group(case, "float64", sparse)], UPDATES)


@settings(max_examples=2 * settings().max_examples)
@given(
    case=st.sampled_from(list(tf1.CASES)),
    sparse=st.booleans(),
    seed=st.integers(0, 2**32 - 1),
    scale=st.sampled_from([1.0, 0.0, 1e-4, 1e3]),
)
def test_drawn_gradients(device, case, sparse, seed, scale):
    drawn = tf1.draw("float64", sparse, seed, scale)
    assert_close(run_tf2(make(case), *drawn, sparse), tf1.run_tf1(case, *drawn, sparse), UPDATES)


@pytest.mark.parametrize(
    ("case", "sparse", "stock"),
    [
        ("momentum", False, lambda: keras.optimizers.SGD(momentum=0.9)),
        ("adam", True, lambda: keras.optimizers.Adam(epsilon=1e-8)),
        ("rmsprop", False, lambda: keras.optimizers.RMSprop(epsilon=1e-10)),
        ("adagrad", True, lambda: keras.optimizers.Adagrad(epsilon=0.0)),
        ("adadelta", True, lambda: keras.optimizers.Adadelta(epsilon=1e-8)),
        ("ftrl", True, keras.optimizers.Ftrl),
    ],
)
def test_stock_keras_with_the_right_arguments_still_differs(golden_optimizers, case, sparse, stock):
    actual = run_tf2(stock(), *tf1.draw("float32", sparse), sparse)
    with pytest.raises(Mismatch, match="elements differ"):
        assert_close(
            actual, {"w": golden_optimizers[tf1.group(case, "float32", sparse)]["w"]}, UPDATES
        )


def test_adams_powers_are_tf1s_to_the_bit(golden_optimizers, compiled):
    steps = tf.constant(tf1.POWER_STEPS, tf.int64)
    for name, beta in [("beta1_power", 0.9), ("beta2_power", 0.999)]:
        powers = compiled(beta_power)(beta, steps).numpy()
        # A step uses 1 - power, in which a power below 2**-54 leaves no trace.
        expected = 1 - golden_optimizers["powers"][name].astype(np.float64)
        assert_close({name: 1 - powers.astype(np.float64)}, {name: expected}, EXACT)


def test_adams_powers_at_the_extremes():
    assert beta_power(0.0, tf.constant(5, tf.int64)) == 0
    beta = float(np.float32(0.999999))
    for steps in (MOST_POWERS - 1, MOST_POWERS, 3 * MOST_POWERS):
        power = beta_power(beta, tf.constant(steps, tf.int64))
        assert float(power) == pytest.approx(beta ** (steps + 1), rel=1e-2)


@every_case
def test_a_gradient_that_names_no_row_moves_nothing(case):
    variable = keras.Variable(np.full(tf1.SHAPE, 2, np.float32))
    make(case).apply([tf1.as_gradient(tf.zeros([0, 3]), tf.zeros([0], tf.int32), True)], [variable])
    assert (variable.numpy() == 2).all()


def test_a_schedule_is_read_at_the_step_count(golden_optimizers):
    schedule = keras.optimizers.schedules.PiecewiseConstantDecay([4], [0.1, 0.01])
    start, steps = tf1.draw("float32", sparse=False)
    variable, optimizer = tf.Variable(start), make("momentum", learning_rate=schedule)
    for values, _ in steps:
        optimizer.apply_gradients([(tf.constant(values), variable)])
    expected = golden_optimizers[tf1.group("momentum", "float32", False)]["w"][-1]
    assert_close({"w": variable.numpy()}, {"w": expected}, UPDATES)


@pytest.mark.parametrize(
    ("clip", "clipped"),
    [("clipnorm", [0.6, 0.8, 0]), ("global_clipnorm", [0.6, 0.8, 0]), ("clipvalue", [1.0, 1, 0])],
)
def test_clipping_keeps_a_gradient_sparse(clip, clipped):
    def step(optimizer, row):
        variable = keras.Variable(np.full(tf1.SHAPE, 2, np.float32))
        optimizer.apply([tf1.as_gradient(tf.constant([row]), tf.constant([1]), True)], [variable])
        return {"w": variable.numpy()}

    # A dense step of Ftrl would set the other rows to zero.
    assert_close(
        step(make("ftrl", **{clip: 1.0}), [3.0, 4, 0]), step(make("ftrl"), clipped), UPDATES
    )


@every_case
def test_more_variables_add_one_kernel_each_and_no_arithmetic(case):
    def operations(count):
        variables = [keras.Variable(np.ones(2, np.float32)) for _ in range(count)]
        optimizer = make(case)
        optimizer.build(variables)
        update = tf.function(lambda g: optimizer.apply([g] * count, variables), autograph=False)
        graph = update.get_concrete_function(tf.ones(2)).graph
        return Counter(operation.type for operation in graph.get_operations())

    added = operations(3) - operations(1)
    assert [
        (kind[:13], n) for kind, n in added.items() if kind not in ("Placeholder", "Identity")
    ] == [("ResourceApply", 2)]


def test_variables_of_two_types_share_an_optimizer():
    variables = [keras.Variable(np.ones(2), dtype=dtype) for dtype in ("float32", "float64")]
    compat.Momentum(0.5, 0.9).apply([tf.ones(2, v.dtype) for v in variables], variables)
    assert [variable.numpy().tolist() for variable in variables] == [[0.5, 0.5]] * 2


def test_slots_of_an_unknown_variable_are_refused():
    optimizer, known, unknown = compat.Adam(), keras.Variable([1.0]), keras.Variable([1.0])
    with pytest.raises(ValueError, match="only after a step"):
        optimizer.slots(known)
    optimizer.build([known])
    with pytest.raises(ValueError, match="Unknown variable"):
        optimizer.slots(unknown)


@pytest.mark.parametrize(
    ("case", "argument", "value"),
    [
        ("adam", "beta_1", 1.0),
        ("adam", "beta_2", -0.1),
        ("adagrad", "initial_accumulator_value", 0.0),
        ("ftrl", "learning_rate_power", 0.5),
        ("ftrl", "l1_regularization_strength", -1.0),
    ],
)
def test_impossible_settings_are_refused(case, argument, value):
    with pytest.raises(ValueError, match=argument):
        make(case, **{argument: value})
