"""BERT's and Keras 2.2's optimizers, and Keras 2.2's losses, follow their records."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.optimizers.schedules import PolynomialDecay

from tests.compat.gradients import with_gradient
from tests.golden import plain_optimizers as tf1
from tests.golden import recordings
from tests.golden.optimizers import RATES, draw, stacked
from tests.properties.bounds import EXACT, UPDATES, VALUES, Mismatch, assert_close
from tfparity import compat

GOLDEN = recordings.load("plain_optimizers")


def make(case):
    if case == "bert":
        falling = PolynomialDecay(tf1.PEAK_RATE, tf1.TOTAL_STEPS, 0.0)
        rate = compat.WarmUp(tf1.PEAK_RATE, tf1.WARMUP_STEPS, falling)
        return compat.AdamWeightDecay(rate, **tf1.BERT)
    kind, settings = tf1.CASES[case]
    return getattr(compat, kind)(**settings)


def run(optimizer, compiled=lambda function: function):
    start, steps = draw("float32", sparse=True)
    weights = [keras.Variable(start, name="table"), keras.Variable(tf1.BIAS, name="bias")]
    optimizer.build(weights)
    slots = optimizer.slots(weights[0]).values() if hasattr(optimizer, "slots") else []
    state = {each.name: each for each in weights} | {f"slot {i}": s for i, s in enumerate(slots)}

    @compiled
    def update(values, ids):
        with tf.GradientTape() as tape:
            loss = tf1.loss_of(*(each.value for each in weights), values, ids)
        optimizer.apply(tape.gradient(loss, weights), weights)

    states = []
    for (values, ids), rate in zip(steps, RATES, strict=True):
        if not isinstance(optimizer, compat.AdamWeightDecay):
            optimizer.learning_rate = rate
        update(tf.constant(values), tf.constant(ids))
        states.append({name: each.numpy() for name, each in state.items()})
    return stacked(states)


@pytest.mark.parametrize("case", [*tf1.CASES, "bert"])
def test_golden_steps_after_a_trip_through_the_config(case):
    optimizer = keras.optimizers.deserialize(keras.optimizers.serialize(make(case)))
    assert_close(run(optimizer), GOLDEN[case], UPDATES)


@pytest.mark.parametrize("case", ["sgd, every setting", "nadam, every setting", "bert"])
def test_golden_steps_in_every_mode(compiled, case):
    assert_close(run(make(case), compiled), GOLDEN[case], UPDATES)


@pytest.mark.parametrize(
    ("case", "stock"),
    [
        ("rmsprop", keras.optimizers.RMSprop),
        ("adagrad", lambda: keras.optimizers.Adagrad(initial_accumulator_value=0.0)),
        ("adam", keras.optimizers.Adam),
        ("nadam", keras.optimizers.Nadam),
    ],
)
def test_stock_keras_with_the_right_arguments_still_differs(case, stock):
    with pytest.raises(Mismatch, match="elements differ"):
        assert_close({"w": run(stock())["table"]}, {"w": GOLDEN[case]["table"]}, UPDATES)


@pytest.mark.parametrize("spare", ["by path", "by variable"])
def test_a_loaded_model_spares_the_same_weights(tmp_path, spare):
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(2, name="norm")], name="net")
    model.set_weights([np.ones((2, 2)), np.ones(2)])
    optimizer = compat.AdamWeightDecay(0.5, 0.5, exclude="norm/b" if spare == "by path" else ())
    if spare == "by variable":
        optimizer.exclude_from_weight_decay(model.weights[1:])
    model.compile(optimizer, "mse")
    optimizer.build(model.weights)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    loaded.optimizer.apply([tf.zeros((2, 2)), tf.zeros(2)], loaded.weights)
    assert [each.mean() for each in loaded.get_weights()] == [0.75, 1]


def test_adagrad_can_start_as_that_of_tf_keras():
    weight = keras.Variable(0.0)
    compat.Keras2Adagrad(1.0, 1.0, initial_accumulator_value=7).apply([tf.constant(3.0)], [weight])
    assert float(weight) == pytest.approx(-3 / (4 + 1))


def test_a_warm_up_alone_holds_its_rate():
    rates = [compat.WarmUp(0.5, 2)(step) for step in range(4)] + [compat.WarmUp(0.5, 0)(0)]
    assert_close({"": np.array(rates)}, {"": np.float32([0, 0.25, 0.5, 0.5, 0.5])}, EXACT)


@pytest.mark.parametrize("name", tf1.LOSSES)
def test_golden_losses(compiled, name):
    labels, logits = tf1.loss_inputs(name)
    loss = getattr(compat, f"clipped_{name}")
    actual = compiled(with_gradient(lambda x: loss(labels, tf1.probabilities(name, x))))
    assert_close(actual(tf.constant(logits)), GOLDEN[name], VALUES)


@pytest.mark.parametrize("name", tf1.LOSSES)
def test_a_saved_model_clips_where_stock_keras_finds_the_logits(tmp_path, name):
    last = keras.layers.Activation("sigmoid" if name.startswith("binary") else "softmax")
    model = keras.Sequential([keras.Input([4]), last])
    model.compile(loss=getattr(compat, f"clipped_{name}"))
    model.save(tmp_path / "model.keras")
    labels, logits = tf1.loss_inputs(name)
    loaded, expected = keras.saving.load_model(tmp_path / "model.keras"), GOLDEN[name]["y"].mean()
    loss = float(loaded.compute_loss(y=labels, y_pred=loaded(logits)))
    assert loss == pytest.approx(expected, 1e-5)
    assert keras.losses.get(name)(labels, loaded(logits)).numpy().mean() > 1.5 * expected


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: compat.Keras2SGD(decay=-1), "decay"),
        (lambda: compat.Keras2SGD(clipnorm=1, global_clipnorm=2), "give one"),
        (lambda: compat.Keras2Adam(beta_2=1), "beta_2"),
        (lambda: compat.WarmUp(0.1, -1), "warmup_steps"),
    ],
)
def test_impossible_settings_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
