"""Each private name of Keras's optimizers and losses that we use still means the same."""

import keras
import numpy as np
from keras import optimizers

from tfparity._internals import optimizers as inside


def built(optimizer):
    weights = [keras.Variable([1.0, 2.0], name=name) for name in ("kernel", "bias")]
    optimizer.build(weights)
    return optimizer, weights


def test_the_counter_counts_every_call():
    optimizer, _ = built(optimizers.SGD(gradient_accumulation_steps=4))
    optimizer.apply([keras.ops.ones(2)] * 2)
    assert (int(inside.step_counter(optimizer)), int(optimizer.iterations)) == (1, 0)


def test_the_rate_as_it_was_given_and_for_a_while_another():
    schedule = optimizers.schedules.ExponentialDecay(0.1, 2, 0.5)
    optimizer = optimizers.SGD(schedule)
    with inside.with_rate(optimizer, 0.25):
        assert optimizer.learning_rate == 0.25
    assert inside.given_rate(optimizer) is schedule


def test_the_weights_their_averages_and_those_that_do_not_decay():
    optimizer = optimizers.AdamW(use_ema=True)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    optimizer, weights = built(optimizer)
    assert list(map(id, inside.built_for(optimizer))) == list(map(id, weights))
    assert [weight.name for weight in inside.spared_from_decay(optimizer)] == ["bias"]
    with inside.with_spared(optimizer, weights[:1]):
        assert [weight.name for weight in inside.spared_from_decay(optimizer)] == ["kernel"]
    assert [v.name for v in inside.moving_averages(optimizer)] == ["kernel_average", "bias_average"]


def test_a_wrapper_has_variables_of_its_own_and_lets_the_inner_optimizer_step():
    inner, steps = optimizers.Adam(), []
    outer, weights = built(optimizers.MultiOptimizer(lambda weight: inner))
    assert len(inside.own_variables(outer)) == len(outer.variables) - len(inner.variables) > 0
    with inside.on_each_apply(lambda optimizer, stepped: steps.append((optimizer, len(stepped)))):
        outer.apply([keras.ops.ones(2)] * 2, weights)
    assert steps == [(inner, 2)]


def test_a_change_to_the_arguments_of_a_loss_takes_effect():
    loss = keras.losses.Huber(1.0)
    inside.loss_arguments(loss)["delta"] = 4.0
    assert loss(np.zeros((1, 1)), np.full((1, 1), 3.0)) == 4.5
