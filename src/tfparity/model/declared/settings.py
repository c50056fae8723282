"""A layer's settings in Keras 2, as Keras 3 spells them."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from tfparity.graph.original import Recipe, as_written
from tfparity.model.blocks import Layer

# The mask is passed to each layer that reads it, since Keras 3 hands it on otherwise.
DROPPED = ("name", "dtype", "trainable", "mask_zero", "implementation", "zero_output_for_mask")
RENAMED = {("LeakyReLU", "alpha"): "negative_slope", ("ThresholdedReLU", "theta"): "threshold"}
ACTIVATIONS = {"hard_sigmoid": "compat.hard_sigmoid", "swish": "silu"}
SCALINGS = {(1, "fan_avg"): "glorot", (2, "fan_in"): "he", (1, "fan_in"): "lecun"}


class Untranslatable(Exception):
    """The layer's ops are left to the idioms."""


def translated(kind: str, config: Mapping[str, Any]) -> Layer:
    """Without inputs or weights. What Keras 3 does not take is left out, and the proof decides."""
    name = "ReLU" if kind == "ThresholdedReLU" else kind
    maker = getattr(keras.layers, name, None)
    if not isinstance(maker, type) or config.get("time_major") or config.get("at_corners"):
        raise Untranslatable
    if kind == "BatchNormalization" and "unbiased" not in config:
        raise Untranslatable  # its idiom sees which kernel ran
    known = {*inspect.signature(maker).parameters, "activity_regularizer"}.difference(DROPPED)
    settings = {}
    for old, value in config.items():
        key = RENAMED.get((kind, old), old)
        if key in known and (value := _setting(key, value)) is not None:
            settings[key] = value
    if config.get("activity_summed") and (penalty := settings.get("activity_regularizer")):
        settings["activity_regularizer"] = Recipe(
            "compat.SummedOverBatch", {"regularizer": penalty}
        )
    if kind == "Bidirectional" and config["merge_mode"] is None:
        settings["merge_mode"] = None
    if kind == "BatchNormalization":
        return _batch_norm(config, settings)
    return Layer(name, settings)


def _batch_norm(config: Mapping[str, Any], settings: dict[str, Any]) -> Layer:
    """Standalone Keras's. Even when frozen, it trained on the batch's statistics."""
    settings["axis"] = -1 if config["is_last"] else settings["axis"]
    writes = frozenset(config["writes"])
    if not config["unbiased"] and writes:
        return Layer("BatchNormalization", settings, writes=writes)
    if not config["trainable"]:
        return Layer("compat.BatchNormalization", settings | {"fused": False, "trainable": False})
    if not writes:  # the file has no training
        return Layer("BatchNormalization", settings)
    return Layer("compat.BatchNormalization", settings | {"fused": True}, writes=writes)


def _setting(key: str, value: Any) -> Any:
    match key.rpartition("_")[2], value:
        case ("activation", str()):
            return ACTIVATIONS.get(value, value)
        case ("layer" | "cell" | "activation", {"class_name": kind, "config": dict(config)}):
            return translated(kind, config)
        case ("cells", list()):
            return [_setting("cell", cell) for cell in value]
        case ("initializer", {"class_name": kind, "config": dict(config)}):
            return _initializer(kind, config)
        case ("regularizer", {"class_name": "L1" | "L2" | "L1L2", "config": config}):
            factors = {name: _plain(config[name]) for name in ("l1", "l2") if config.get(name)}
            return Recipe(f"regularizers.{''.join(factors).upper()}", factors) if factors else None
        case ("regularizer" | "constraint" as role, {"class_name": kind, "config": dict(config)}):
            is_stock = hasattr(getattr(keras, f"{role}s"), kind)
            return Recipe(f"{role}s.{kind}", _plain(config)) if is_stock else None
        case (_, {"class_name": _}):
            raise Untranslatable
        case ("axis", [int(axis)]):
            return axis
    return _plain(value)


def _initializer(kind: str, config: Mapping[str, Any]) -> Recipe | str | None:
    """By its usual name, where it has one. Standalone Keras saved the general form."""
    settings = {key: value for key, value in config.items() if key != "seed"}
    if kind == "VarianceScaling" and (name := SCALINGS.get((config["scale"], config["mode"]))):
        return f"{name}_{'uniform' if config['distribution'] == 'uniform' else 'normal'}"
    if not hasattr(keras.initializers, kind):
        return None
    if not settings.items() <= getattr(keras.initializers, kind)().get_config().items():
        return Recipe(f"initializers.{kind}", _plain(settings))
    return "uniform" if kind == "RandomUniform" else re.sub(r"\B(?=[A-Z])", "_", kind).lower()


def _plain(value: Any) -> Any:
    """Keras 2 kept some numbers in arrays of float32."""
    match value:
        case dict():
            return {key: _plain(each) for key, each in value.items()}
        case list() | tuple():
            return tuple(map(_plain, value))
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
        case float():
            return as_written(value)
    return value
