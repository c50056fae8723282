"""Keras 2 had three generations of optimizers, which share their names but not their arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import tensorflow as tf
import tf_keras

from tfparity._internals.keras2 import optimizer_config, standalone_optimizers
from tfparity.graph.original import Recipe, as_written
from tfparity.sources.keras2.losses import Untrainable
from tfparity.sources.keras2.objects import Objects, identifier
from tfparity.sources.keras2.weights import Pairs

type Generation = Literal["standalone", "legacy", "current"]
FIRST = ("SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam")
HOMES = {
    "standalone": (standalone_optimizers, FIRST),  # Keras to 2.3, and tf.keras to TensorFlow 1.13
    "legacy": (tf_keras.optimizers.legacy, (*FIRST, "Ftrl")),  # to 2.10
    "current": (tf_keras.optimizers, (*FIRST, "Ftrl", "AdamW", "Adafactor", "Lion")),
}
NOT_ARITHMETIC = ("name", "jit_compile", "is_legacy_optimizer")
CLIPS = ("clipnorm", "clipvalue", "global_clipnorm")


@dataclass
class Optimizer:
    kind: str
    generation: Generation
    config: dict[str, Any]
    built: Any
    is_stock: bool


def find_optimizer(given: Any, objects: Objects) -> Optimizer:
    if isinstance(given, str):
        given = _default(given)
    if not isinstance(given, dict):
        given = {"class_name": type(given).__name__, "config": optimizer_config(given)}
    if "inner_optimizer" in given["config"]:  # the loss scale of mixed precision
        given = given["config"]["inner_optimizer"]
    name, config = given["class_name"], dict(given["config"])
    if config.get("use_ema"):
        raise Untrainable("the optimizer keeps averages of the weights, with `use_ema`")
    generation: Generation = (
        "current" if "jit_compile" in config else "legacy" if "name" in config else "standalone"
    )
    home, kinds = HOMES[generation]
    kind = name.removeprefix("Custom>")  # as 2.11 and 2.12 named their own
    if generation == "legacy" and kind == "Nadam":
        config.setdefault("schedule_decay", config.pop("decay", 0.004))
    config = {k: _as_written(v) for k, v in config.items() if k not in NOT_ARITHMETIC}
    config = {"learning_rate" if k == "lr" else k: v for k, v in config.items() if v is not None}
    arguments = config | {"learning_rate": _rate(config["learning_rate"], objects)}
    if objects.overrides(kind) or (kind not in kinds and objects.take(name)):
        found = objects.used.get(kind) or objects.used[name]
        return Optimizer(kind, generation, config, found(**arguments), is_stock=False)
    if kind not in kinds:
        raise Untrainable(
            f"the optimizer {name} is not Keras's: supply {identifier(name)} with --objects"
        )
    if generation == "standalone":
        arguments["lr"] = arguments.pop("learning_rate")
        arguments = {key: value for key, value in arguments.items() if key not in CLIPS}
    if generation == "current":
        arguments["jit_compile"] = False
    return Optimizer(kind, generation, config, getattr(home, kind)(**arguments), is_stock=True)


def _default(name: str) -> Any:
    kind = next((kind for kind in HOMES["current"][1] if kind.lower() == name.lower()), None)
    if kind is None:
        raise Untrainable(f"Keras has no optimizer named {name}")
    return getattr(tf_keras.optimizers, kind)()


def _as_written(value: Any) -> Any:
    return as_written(float(value)) if isinstance(value, float | np.floating) else value


def _rate(rate: Any, objects: Objects) -> Any:
    if not isinstance(rate, dict):
        return rate
    name, schedules = rate["class_name"], tf_keras.optimizers.schedules
    if objects.take(name):
        return objects.used[name].from_config(rate["config"])
    if not isinstance(getattr(schedules, name, None), type):
        raise Untrainable(f"the schedule {name} is not Keras's: supply it with --objects")
    return getattr(schedules, name).from_config(rate["config"])


def minimize(optimizer: Optimizer, loss: Any, weights: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The train op, and the optimizer's variables in the order in which Keras saves them."""
    built, gradients = optimizer.built, tf.gradients(loss, list(weights))
    pairs = [(g, weight) for g, weight in zip(gradients, weights, strict=True) if g is not None]
    if not pairs:
        raise Untrainable("the loss depends on no trainable weight")
    with tf.name_scope(f"training/{optimizer.kind}"):
        if hasattr(built, "get_updates") and not hasattr(built, "apply_gradients"):
            clipped = _clipped([tf.convert_to_tensor(g) for g, _ in pairs], optimizer.config)
            built.get_gradients = lambda *_: clipped
            updates = built.get_updates(loss, [weight for _, weight in pairs])
            updates = [u[0].assign(u[1]) if isinstance(u, tuple) else u for u in updates]  # Nadam's
            spares = len(pairs) if optimizer.kind == "Adam" and not built.amsgrad else 0
            counts = [] if built.weights[0] is built.iterations else [built.iterations]
            return tf.group(updates), [*counts, *built.weights[: len(built.weights) - spares]]
        if hasattr(built, "get_slot"):
            op = built.apply_gradients(pairs, experimental_aggregate_gradients=False)
            return op, list(built.weights)
        # These rely on a function's own order of reads and writes.
        built.build([weight for _, weight in pairs])
        apply = partial(built.apply_gradients, pairs, skip_gradients_aggregation=True)
        step = tf.function(lambda: apply().read_value(), autograph=False)
        return step().op, list(built.variables)


def _clipped(gradients: list[Any], config: dict[str, Any]) -> list[Any]:
    """The first generation's `clipnorm` bounds the norm of all gradients together."""
    if config.get("clipnorm", 0) > 0:
        gradients = list(tf.clip_by_global_norm(gradients, config["clipnorm"])[0])
    if (limit := config.get("clipvalue", 0)) > 0:
        gradients = [tf.clip_by_value(gradient, -limit, limit) for gradient in gradients]
    return gradients


def with_momentum_product(nadam: Optimizer, state: Pairs) -> Pairs:
    """Until Keras 2.3 it was not saved, but it follows from the number of steps."""
    built, known = nadam.built, {variable.name: array for variable, array in state}
    if built.m_schedule.name in known:
        return state
    steps = np.arange(1, min(int(known.get(built.iterations.name, 0)), 10**5) + 1)
    factors = nadam.config["beta_1"] * (1 - 0.5 * 0.96 ** (steps * built.schedule_decay))
    return [*state, (built.m_schedule, np.asarray(np.prod(factors)))]


def optimizer_recipe(optimizer: Optimizer, *, sparse: bool) -> Recipe:
    """The optimizer of Keras 3 or of `compat` with the same arithmetic."""
    kind, settings = optimizer.kind, dict(optimizer.config)
    if isinstance(rate := settings["learning_rate"], dict):
        config = {key: value for key, value in rate["config"].items() if key != "name"}
        settings["learning_rate"] = Recipe(f"optimizers.schedules.{rate['class_name']}", config)
    if not settings.get("decay"):
        settings.pop("decay", None)
    settings = {key: value for key, value in settings.items() if "ema" not in key.split("_")}
    plain_rmsprop = kind == "RMSprop" and not (settings.get("momentum") or settings.get("centered"))
    match optimizer.generation:
        case "standalone":
            stock = kind in ("SGD", "Adam") and not (sparse or {"decay", *CLIPS} & settings.keys())
        case "legacy":
            stock = not (
                plain_rmsprop or kind in ("Adagrad", "Nadam") or (sparse and kind == "Adam")
            )
        case "current":
            # `compat`'s Adam sums the repeats of an id too, but has another `clipnorm`.
            stock = not (sparse and kind in ("Adam", "AdamW")) or "clipnorm" in settings
            kind = kind if stock else "Adam"  # AdamW is Adam with a `weight_decay`
    if not stock:
        unknown = ("momentum", "centered") if kind == "RMSprop" else ()
        return Recipe(
            f"compat.Keras2{kind}", {k: v for k, v in settings.items() if k not in unknown}
        )
    if decay := settings.pop("decay", None):
        falling = {"initial_learning_rate": rate, "decay_steps": 1, "decay_rate": decay}
        settings["learning_rate"] = Recipe("optimizers.schedules.InverseTimeDecay", falling)
    return Recipe(kind, settings)
