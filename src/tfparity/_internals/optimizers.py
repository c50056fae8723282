"""What a Keras optimizer holds, and shows only under private names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import keras


def step_counter(optimizer: Any) -> Any:
    """The variable that counts calls of `apply`. `iterations` may be a quotient of it."""
    return optimizer._iterations


def given_rate(optimizer: Any) -> Any:
    """A variable, a schedule or a function. `learning_rate` gives only its present value."""
    return optimizer._learning_rate


def built_for(optimizer: Any) -> list[Any]:
    """The weights that the optimizer was built for."""
    return list(optimizer._trainable_variables)


def own_variables(optimizer: Any) -> list[Any]:
    """Without those of the optimizers that it wraps."""
    return list(optimizer._variables)


def moving_averages(optimizer: Any) -> list[Any]:
    """With `use_ema`, one for each weight of `built_for`."""
    return list(getattr(optimizer, "_model_variables_moving_average", ()))


def loss_arguments(loss: Any) -> dict[str, Any]:
    """What a stock loss passes to its function. A change to it takes effect."""
    return getattr(loss, "_fn_kwargs", {})


def spared_from_decay(optimizer: Any) -> list[Any]:
    """The weights of a built optimizer that `weight_decay` leaves alone."""
    return [weight for weight in built_for(optimizer) if not optimizer._use_weight_decay(weight)]


@contextmanager
def with_rate(optimizer: Any, rate: Any) -> Iterator[None]:
    """The public setter cannot put a number in the place of a schedule."""
    with mock.patch.dict(vars(optimizer), _learning_rate=rate):
        yield


@contextmanager
def on_each_apply(listener: Callable[[Any, list[Any]], None]) -> Iterator[None]:
    """Tell of each optimizer that steps weights itself, and of those weights."""
    original = keras.Optimizer.apply

    def apply(optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
        weights = built_for(optimizer) if trainable_variables is None else [*trainable_variables]
        listener(optimizer, weights)
        return original(optimizer, grads, weights or None)

    with mock.patch.object(keras.Optimizer, "apply", apply):
        yield


@contextmanager
def with_spared(optimizer: Any, weights: list[Any]) -> Iterator[None]:
    """The public way is closed once an optimizer is built."""
    spared = set(map(id, weights))
    choices = {optimizer._var_key(each): id(each) not in spared for each in built_for(optimizer)}
    with mock.patch.dict(vars(optimizer), _weight_decay_by_var_key=choices):
        yield
