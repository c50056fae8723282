"""A converted model trains on as if it had never stopped, with a graph or with a map."""

from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import optimizers

import tfparity
from tests.converting.resuming import assert_trains_on_as_tf1
from tests.sources import samples
from tests.sources.samples import WEIGHTS, v1
from tfparity import compat
from tfparity.errors import InputError

BATCHES = [samples.examples(seed) for seed in (100, 101, 102)]
adam = partial(v1.train.AdamOptimizer, 0.01)
stock_adam = partial(optimizers.Adam, 0.01, epsilon=1e-8)
rmsprop = partial(v1.train.RMSPropOptimizer, 0.01, momentum=0.5, centered=True)
momentum = partial(v1.train.MomentumOptimizer, 0.1, 0.9)


def trained(folder, optimizer, steps=5, counted=True, scope=""):
    def build():
        loss = samples.cross_entropy(samples.network(samples.inputs()))
        step = v1.train.create_global_step() if counted else None
        with v1.variable_scope(scope):
            optimizer().minimize(loss, step)

    return samples.save(folder / "model", build, steps)


def converted(prefix, port, *, graph, **options):
    out, meta = prefix.with_name("model.keras"), prefix.with_suffix(".meta")
    if not graph:
        options["weight_map"], aside = WEIGHTS, meta.rename(prefix.with_name("aside"))
    try:
        report = tfparity.convert(prefix, port, out, **options)
    finally:
        if not graph:
            aside.rename(meta)
    assert report.written, str(report)
    return keras.saving.load_model(out)


@pytest.mark.slow
@pytest.mark.parametrize("graph", [True, False])
@pytest.mark.parametrize(
    ("tf1", "ported"),
    [
        (adam, stock_adam),
        (adam, partial(compat.Adam, 0.01)),
        (momentum, partial(optimizers.SGD, 0.1, momentum=0.9)),
        (rmsprop, partial(compat.RMSProp, 0.01, momentum=0.5, centered=True)),
        (partial(v1.train.AdagradOptimizer, 0.1), partial(optimizers.Adagrad, 0.1, epsilon=0.0)),
        (partial(v1.train.AdadeltaOptimizer, 9.0), partial(optimizers.Adadelta, 9.0, epsilon=1e-8)),
        (partial(v1.train.FtrlOptimizer, 0.1), partial(optimizers.Ftrl, 0.1)),
        (
            lambda: v1.train.GradientDescentOptimizer(
                v1.train.exponential_decay(0.5, v1.train.get_global_step(), 4, 0.5)
            ),
            lambda: optimizers.SGD(optimizers.schedules.ExponentialDecay(0.5, 4, 0.5)),
        ),
    ],
    ids=["adam", "compat", "momentum", "rmsprop", "adagrad", "adadelta", "ftrl", "schedule"],
)
def test_slots_and_the_step_count_carry_over(tmp_path, tf1, ported, graph):
    prefix = trained(tmp_path, tf1)
    model = converted(prefix, samples.port(ported()), graph=graph)
    assert model.optimizer.iterations == 5
    assert_trains_on_as_tf1(model, prefix, BATCHES, WEIGHTS.values())


def test_a_map_fills_stock_rmsprop_from_slots_made_in_a_scope(tmp_path):
    prefix = trained(tmp_path, rmsprop, scope="train")
    stock = optimizers.RMSprop(0.01, momentum=0.5, epsilon=1e-10, centered=True)
    model = converted(prefix, samples.port(stock), graph=False)
    assert_trains_on_as_tf1(model, prefix, BATCHES, WEIGHTS.values())


@pytest.mark.slow
@pytest.mark.parametrize("graph", [True, False])
@pytest.mark.parametrize("beta_2", [0.999, 0.9], ids=["one underflowed", "both underflowed"])
def test_adam_needs_neither_a_global_step_nor_its_first_power(tmp_path, beta_2, graph):
    prefix = trained(tmp_path, partial(adam, beta2=beta_2), steps=1000, counted=False)
    assert tf.train.load_variable(str(prefix), "beta1_power") < np.finfo("float32").tiny
    model = converted(prefix, samples.port(stock_adam(beta_2=beta_2)), graph=graph)
    assert beta_2 == 0.9 or model.optimizer.iterations == 1000
    assert_trains_on_as_tf1(model, prefix, BATCHES, WEIGHTS.values())


def test_slots_of_another_optimizer_are_refused(tmp_path):
    with pytest.raises(InputError, match="slots for W1 do not fit Adam"):
        converted(trained(tmp_path, momentum), samples.port(stock_adam()), graph=False)


@pytest.mark.parametrize("graph", [True, False])
def test_the_user_chooses_between_weights_and_their_averages(tmp_path, graph):
    def build():
        step = momentum().minimize(samples.cross_entropy(samples.network(samples.inputs())))
        for weight in v1.trainable_variables():
            name = f"{weight.op.name}/ExponentialMovingAverage"
            shadow = v1.Variable(tf.zeros(weight.shape), name=name, trainable=False)
            with tf.control_dependencies([step]):
                v1.add_to_collection("train_op", shadow.assign_sub(0.1 * (shadow - weight)))

    prefix = samples.save(tmp_path / "model", build, steps=5)
    with pytest.raises(InputError, match=r"--ema .* --no-ema"):
        converted(prefix, samples.port, graph=graph)
    for ema, suffix in [(True, "/ExponentialMovingAverage"), (False, "")]:
        model = converted(prefix, samples.port, graph=graph, ema=ema, overwrite=True)
        saved = [tf.train.load_variable(str(prefix), name + suffix) for name in WEIGHTS.values()]
        np.testing.assert_equal(model.get_weights(), saved)


def test_a_model_that_is_passed_in_is_left_as_it_was(tmp_path):
    port = samples.port(stock_adam())
    before = port.get_weights()
    converted(trained(tmp_path, adam), port, graph=True)
    np.testing.assert_equal(port.get_weights(), before)
    assert port.optimizer.iterations == 0
