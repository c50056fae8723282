"""Give layers what training asks of their weights: regularizers, and which ones stay fixed."""

from collections.abc import Mapping, Sequence
from copy import replace

from tfparity.emitting import recipes
from tfparity.emitting.pieces import Piece
from tfparity.emitting.surroundings import Surroundings
from tfparity.graph.original import Recipe
from tfparity.model.blocks import Layer
from tfparity.model.training.regime import Penalty


class Unplaced(Exception):
    """Some part of the training has no place in this way of writing it."""


def regularizer(penalty: Penalty) -> Recipe:
    factors = {kind: getattr(penalty, kind) for kind in ("l1", "l2") if getattr(penalty, kind)}
    if min(factors.values()) < 0:
        raise Unplaced(f"the penalty on {penalty.weight.name} is negative")
    return Recipe(f"regularizers.{''.join(factors).upper()}", factors)


def as_trained(
    pieces: Sequence[Piece], regularizers: Mapping[str, Recipe], surroundings: Surroundings
) -> list[Piece]:
    """`regularizers` go by the name of the variable. A class has set its own already."""
    held = {name for piece in pieces for stored in piece.weights.values() for name in stored.names}
    held |= {stored.name for piece in pieces for stored in piece.weights.values()}
    if missing := regularizers.keys() - held:
        raise Unplaced(f"{min(missing)} has a penalty, and is in no layer")
    done = []
    for piece in pieces:
        layer = piece.layer
        for path, stored in piece.weights.items() if layer else ():
            found = regularizers.get(stored.name) or regularizers.get(stored.names[0])
            if layer and found:
                layer = _regularized(layer, path.split("."), found)
        if layer and layer.weights and not any(map(surroundings.trains, layer.weights.values())):
            layer = _fixed(layer)
        done.append(replace(piece, layer=layer))
    return done


def _regularized(layer: Layer, path: list[str], regularizer: Recipe) -> Layer:
    inner = {"forward_layer": "layer"}.get(path[0], path[0])
    inner = inner if inner in layer.settings or inner != "backward_layer" else "layer"
    if isinstance(wrapped := layer.settings.get(inner), Layer):
        changed = {inner: _regularized(wrapped, path[1:], regularizer)}
        return replace(layer, settings={**layer.settings, **changed})
    known = recipes.parameters(recipes.recipe_of(layer).kind)
    keys = [f"{word}_regularizer" for word in (path[-1], path[-1].split("_")[0], "depthwise")]
    if (key := next((key for key in keys if key in known), None)) is None:
        raise Unplaced(f"{layer.kind} takes no regularizer for its {path[-1]}")
    return replace(layer, settings={key: regularizer, **layer.settings})


def _fixed(layer: Layer) -> Layer:
    """To batch norm, `trainable=False` also means that it always runs as in inference."""
    if not layer.kind.endswith("BatchNormalization"):
        return replace(layer, settings={**layer.settings, "trainable": False})
    if layer.arguments.get("training") is False:
        return replace(layer, settings={**layer.settings, "trainable": False}, arguments={})
    return layer
