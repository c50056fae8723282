"""The loss that `compile` was given, as the file's own Keras worked it out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf
import tf_keras

from tfparity import compat
from tfparity._internals.keras2 import mask_of
from tfparity.graph.original import Recipe
from tfparity.sources.keras2.objects import Objects, identifier
from tfparity.sources.keras2.versions import Version

FUNCTIONS = {
    "mse MSE mean_squared_error": "MeanSquaredError",
    "mae MAE mean_absolute_error": "MeanAbsoluteError",
    "mape MAPE mean_absolute_percentage_error": "MeanAbsolutePercentageError",
    "msle MSLE mean_squared_logarithmic_error": "MeanSquaredLogarithmicError",
    "bce BCE binary_crossentropy": "BinaryCrossentropy",
    "categorical_crossentropy": "CategoricalCrossentropy",
    "sparse_categorical_crossentropy": "SparseCategoricalCrossentropy",
    "kld KLD kullback_leibler_divergence kl_divergence": "KLDivergence",
    "logcosh log_cosh": "LogCosh",
    "hinge": "Hinge",
    "squared_hinge": "SquaredHinge",
    "categorical_hinge": "CategoricalHinge",
    "poisson": "Poisson",
    "cosine cosine_proximity cosine_similarity": "CosineSimilarity",
    "huber huber_loss": "Huber",
    "binary_focal_crossentropy": "BinaryFocalCrossentropy",
    "categorical_focal_crossentropy": "CategoricalFocalCrossentropy",
}
CLASSES = {name: kind for names, kind in FUNCTIONS.items() for name in (*names.split(), kind)}
CLIPPED = {
    "BinaryCrossentropy": "clipped_binary_crossentropy",
    "CategoricalCrossentropy": "clipped_categorical_crossentropy",
    "SparseCategoricalCrossentropy": "clipped_sparse_categorical_crossentropy",
}


class Untrainable(Exception):
    """Why the graph gets no train op."""


@dataclass
class Term:
    """One output's part of the loss."""

    value: Any
    labels: Any
    recipe: Recipe | None


def per_output(given: Any, names: Sequence[Sequence[str]], default: Any = None) -> list[Any]:
    """One thing for all outputs, a list, or a dict by any of each output's names."""
    if isinstance(given, dict) and "class_name" not in given:
        if not given.keys() <= {name for each in names for name in each}:
            raise Untrainable(f"`compile` named outputs that the model lacks: {', '.join(given)}")
        return [next((given[name] for name in each if name in given), default) for each in names]
    if isinstance(given, list | tuple) and given:
        if len(given) != len(names):
            raise Untrainable(
                f"`compile` has {len(given)} losses or weights for {len(names)} outputs"
            )
        return list(given)
    return [default if given in (None, []) else given] * len(names)


def loss_term(
    given: Any, output: Any, name: str, version: Version, objects: Objects, *, clips: bool
) -> Term:
    """`clips` is whether cross-entropies took the probabilities, as they did before 2019."""
    loss, recipe = _find(given, version, objects)
    kind = recipe.kind if recipe else ""
    if kind.startswith("Sparse"):
        labels = tf.compat.v1.placeholder(tf.int32, output.shape[:-1], f"{name}_target")
    else:
        labels = tf.compat.v1.placeholder(output.dtype, output.shape, f"{name}_target")
    function = loss.call if isinstance(loss, tf_keras.losses.Loss) else loss
    if clips and kind in CLIPPED:
        function, recipe = getattr(compat, CLIPPED[kind]), Recipe(f"compat.{CLIPPED[kind]}")
    with tf.name_scope(f"loss/{name}_loss"):
        values = function(labels, output)
        if (mask := mask_of(output)) is not None and mask.shape.rank == values.shape.rank:
            mask = tf.cast(mask, values.dtype)
            values *= mask
            # In between, masked steps counted towards the mean.
            if version.number >= (2, 11) or (clips and version.standalone):
                return Term(tf.reduce_sum(values) / tf.reduce_sum(mask), labels, recipe)
        summed = getattr(loss, "reduction", "") == "sum"
        return Term((tf.reduce_sum if summed else tf.reduce_mean)(values), labels, recipe)


def _find(given: Any, version: Version, objects: Objects) -> tuple[Any, Recipe | None]:
    if callable(given):  # from the user's builder
        if not getattr(given, "__module__", "").startswith("tf_keras."):
            return given, None
        is_class = isinstance(given, tf_keras.losses.Loss)
        given = (
            {"class_name": type(given).__name__, "config": given.get_config()}
            if is_class
            else given.__name__
        )
    name = given if isinstance(given, str) else given["class_name"]
    config = {} if isinstance(given, str) else dict(given["config"])
    if name == "LossFunctionWrapper" and "fn" in config:
        name, config = config["fn"], {}
    known = name in CLASSES and not (name.startswith("huber") and version.number < (2, 3))
    if objects.overrides(name) or (not known and objects.take(name)):
        found, is_class = objects.used[name], isinstance(objects.used[name], type)
        return (found.from_config(config) if is_class else found), None
    if not known:
        how = "--old-model" if name == "<lambda>" else f"--objects, as {identifier(name)}"
        raise Untrainable(f"the loss {name} is the author's own: supply it with {how}")
    if config.get("reduction") == "none":
        raise Untrainable("the loss has no reduction")
    settings = {k: v for k, v in config.items() if k not in ("name", "fn") and v != "auto"}
    kind = CLASSES[name]
    return getattr(tf_keras.losses, kind)(**settings), Recipe(kind, settings)


def metric_recipes(given: Any, names: Sequence[Sequence[str]]) -> list[list[Recipe | str]]:
    """Those that Keras 3 has. They take no part in training, so the others are left out."""
    nested = isinstance(given, list | tuple) and any(isinstance(x, list | tuple) for x in given)
    try:
        lists = (
            per_output(given, names) if nested or isinstance(given, dict) else [given] * len(names)
        )
    except Untrainable:
        lists = [None] * len(names)
    lists = [each if isinstance(each, list | tuple) else [each] for each in lists]
    return [[found for metric in each if (found := _metric(metric))] for each in lists]


def _metric(metric: Any) -> Recipe | str | None:
    match metric:
        case "acc" | "accuracy" | {"config": {"name": "acc" | "accuracy", "fn": _}}:
            return "accuracy"
        case str(name) | {"config": {"fn": str(name)}}:
            if hasattr(keras.metrics, kind := CLASSES.get(name, name)):
                return Recipe(kind, {}) if name in CLASSES else name
        case {"class_name": str(kind), "config": dict(config)} if hasattr(keras.metrics, kind):
            plain = {k: v for k, v in config.items() if isinstance(v, int | float | str)}
            return Recipe(kind, {k: v for k, v in plain.items() if k not in ("dtype", "name")})
    return None
