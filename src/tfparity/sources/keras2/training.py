"""Add to a traced Keras 2 model the training step that its `compile` settings describe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
import tf_keras

from tfparity.graph.original import Compiled
from tfparity.sources.keras2.losses import Untrainable, loss_term, metric_recipes, per_output
from tfparity.sources.keras2.objects import Objects
from tfparity.sources.keras2.optimizers import (
    find_optimizer,
    minimize,
    optimizer_recipe,
    with_momentum_product,
)
from tfparity.sources.keras2.versions import Version
from tfparity.sources.keras2.weights import Listed, Pairs, Weights


@dataclass
class Step:
    op: Any
    loss: Any
    compiled: Compiled | None  # None with an optimizer of the user's
    state: Pairs | None  # as `Weights.of_optimizer` gives it


def add_step(
    model: Any,
    outputs: Mapping[str, Any],
    extras: tuple[Sequence[Any], Sequence[Any]],
    config: Mapping[str, Any],
    version: Version,
    weights: Weights,
    objects: Objects,
) -> Step:
    """`extras` are the layers' own losses and updates."""
    if not config.get("optimizer_config"):
        raise Untrainable("the file does not record its optimizer")
    optimizer = find_optimizer(config["optimizer_config"], objects)
    clips = optimizer.generation == "standalone" and version.number < (2, 3)
    names = [(key, name) for key, name in zip(outputs, model.output_names, strict=True)]
    factors = per_output(config.get("loss_weights"), names, 1.0)
    terms = [
        given and loss_term(given, output, key, version, objects, clips=clips)
        for given, (key, output) in zip(
            per_output(config.get("loss"), names), outputs.items(), strict=True
        )
    ]
    penalties, updates = extras
    with tf.name_scope("loss/"):
        parts = [
            t.value if f == 1 else t.value * f for t, f in zip(terms, factors, strict=True) if t
        ]
        if not (parts := parts + [tf.reduce_sum(x) if x.shape.rank else x for x in penalties]):
            raise Untrainable("the file does not record a loss")
        loss = tf.identity(sum(parts[1:], parts[0]), "total")

    trained = list({variable.name: variable for variable in model.trainable_weights}.values())
    if isinstance(weights, Listed) and version.number < (2, 0, 6):
        trained.sort(key=weights.saved_name)  # as it did, and so are the slots in its files
    applied, variables = minimize(optimizer, loss, trained)
    sparse = any(isinstance(x, tf_keras.layers.Embedding) and x.trainable for x in model.submodules)
    compiled = Compiled(
        optimizer_recipe(optimizer, sparse=sparse),
        [term.recipe if term else None for term in terms],
        [float(factor) for factor in factors],
        [term.labels.name if term else None for term in terms],
        metric_recipes(config.get("metrics"), names),
    )
    op = tf.group(applied, *updates, name="train_op")
    state = weights.of_optimizer(optimizer.built, variables)
    if state and optimizer.generation == "standalone" and optimizer.kind == "Nadam":
        state = with_momentum_product(optimizer, state)
    return Step(op, loss, compiled if optimizer.is_stock else None, state)
