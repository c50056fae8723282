"""Write the making of a stock or compat object: a layer, a loss, an optimizer or a schedule."""

import inspect
from collections.abc import Mapping
from copy import replace
from typing import Any

import numpy as np

from tfparity.emitting.code import (
    Code,
    Hole,
    LayerName,
    Line,
    Part,
    code,
    joined,
    literal,
    of,
    symbol,
)
from tfparity.emitting.copies import parts_of
from tfparity.emitting.printing import text_of
from tfparity.emitting.surroundings import Surroundings
from tfparity.graph.original import Recipe
from tfparity.model.blocks import Layer, Unknown
from tfparity.model.training.regime import found_by_name

REQUIRED = inspect.Parameter.empty
# A reader expects Keras's default for these, so another value gets a comment.
SURPRISES = {
    "epsilon", "momentum", "negative_slope", "recurrent_activation", "reset_after", "rho",
    "initial_accumulator_value",
}  # fmt: skip
ONE_FOR_ALL_AXES = {"kernel_size", "strides", "dilation_rate", "pool_size", "size"}
POSITIONAL = {"pool_size", "negative_slope", "size", "padding", "cropping", "learning_rate"}
INEXACT = {
    "compat.BatchNormalization": "Keras's own layer updates the moving variance otherwise.",
    "compat.Resizing": "Keras's own layer samples at other positions.",
    "compat.Adam": "Keras's own Adam treats the repeats of an id otherwise.",
    "compat.Momentum": "Keras's own SGD differs when the rate changes, and on sparse gradients.",
    "compat.RMSProp": "Keras's own RMSprop starts its average from 0, not from 1.",
    "compat.Adagrad": "Keras's own Adagrad adds an epsilon.",
    "compat.WeightedLoss": "This divides by the number of weights that are not 0.",
}


def recipe_of(layer: Layer) -> Recipe:
    kind = layer.kind if "." in layer.kind else f"layers.{layer.kind}"
    return Recipe(kind, layer.settings)


def parameters(kind: str) -> dict[str, Any]:
    """The default of each argument of a class, with those that it hands on to its bases."""
    found: dict[str, Any] = {}
    for base in found_by_name(kind).__mro__[:-1]:
        if "__init__" in vars(base):
            own = list(inspect.signature(base.__init__).parameters.values())[1:]
            named = [
                each for each in own if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
            ]
            found |= {each.name: each.default for each in named if each.name not in found}
            if not kind.startswith("compat.") or len(named) == len(own):
                break
    return found


def made(recipe: Recipe, surroundings: Surroundings, name: LayerName | None = None) -> Code:
    """Every setting has a hole, so that all calls of one class have one outline."""
    short = recipe.kind.startswith(("layers.", "regularizers.", "compat."))
    maker = symbol(recipe.kind if short else f"keras.{recipe.kind}")
    if recipe.settings is None:
        return maker
    defaults, settings = parameters(recipe.kind), plainer(recipe)
    defaults = {**defaults, "trainable": True, "dtype": "float32"}
    defaults |= {key: REQUIRED for key in settings if key not in defaults}
    parts: list[Part] = []
    leading, own = True, list(parameters(recipe.kind))
    for place, (key, default) in enumerate(defaults.items()):
        if key == "name":
            continue
        value = _setting(key, settings.get(key, default), surroundings) if key in settings else None
        is_default = value is None or _equal(settings[key], default)
        first = place == 0 and (key in POSITIONAL or recipe.kind.startswith("regularizers.L"))
        leading &= key in own and value is not None
        leading &= default is REQUIRED or (first and not is_default and recipe.kind[-4:] != "L1L2")
        if value is not None and leading:
            parts += [value, ", "]
        elif value is not None:
            parts.append(replace(value, optional=True, is_default=is_default))
        elif default is not REQUIRED:
            parts.append(Hole(_default(default), key, optional=True, is_default=True))
    parts += ["name=", name] if name else []
    return code(t"{maker}({Code(tuple(parts))})")


def _default(value: Any) -> str:
    try:
        return literal(value)
    except TypeError:
        return "None"


def plainer(recipe: Recipe) -> dict[str, Any]:
    settings = dict(recipe.settings or {})
    for key in ONE_FOR_ALL_AXES.intersection(settings):
        if isinstance(settings[key], tuple | list) and len(set(settings[key])) == 1:
            settings[key] = settings[key][0]
    if "pool_size" in settings and settings.get("strides") == settings["pool_size"]:
        del settings["strides"]
    for key, plain in (("activation", "linear"), ("data_format", "channels_last")):
        if settings.get(key) == plain and parameters(recipe.kind).get(key) is None:
            del settings[key]
    return settings


def _equal(value: Any, default: Any) -> bool:
    if isinstance(value, np.ndarray) or default is REQUIRED:
        return False
    if isinstance(default, tuple) and isinstance(value, int):
        return set(default) == {value}
    return bool(value == default)


def _setting(key: str, value: Any, surroundings: Surroundings) -> Hole:
    written = _code(value, key, surroundings)
    is_open = any(hole.open for hole in parts_of([Line((), written)], Hole))
    single = written.parts[0] if len(written.parts) == 1 else None
    source = single.source if isinstance(single, Hole) else text_of(written, {})
    return Hole(source, key, open=is_open)


def _code(value: Any, key: str, surroundings: Surroundings) -> Code:
    match value:
        case Code():
            return value
        case Layer():
            return made(recipe_of(value), surroundings)
        case Recipe():
            return made(value, surroundings)
        case Unknown():
            return of(surroundings.argument(value))
        case str() if key.endswith("activation") and value.startswith("compat."):
            return symbol(value)
        case list() | tuple() if any(isinstance(each, Layer | Recipe) for each in value):
            return code(t"[{joined(_code(each, key, surroundings) for each in value)}]")
        case list() | tuple() | np.ndarray() if key != "exclude":
            texts = [each.decode() if isinstance(each, bytes) else each for each in value]
            return surroundings.listed(
                value if isinstance(value, tuple) and texts == [*value] else texts, key
            )
    return of(value)


def comments(recipe: Recipe, era: str) -> tuple[str, ...]:
    """Why a class is not Keras's own, and which values are not Keras's defaults."""
    if recipe.settings is None:
        return ()
    found = [INEXACT[recipe.kind]] if recipe.kind in INEXACT else []
    defaults = parameters(recipe.kind)
    stock = not recipe.kind.startswith("compat.") or recipe.kind.endswith("Normalization")
    odd: Mapping[str, Any] = {
        key: defaults[key]
        for key, value in recipe.settings.items()
        if stock and key in SURPRISES and key in defaults and not _equal(value, defaults[key])
        if defaults[key] not in (REQUIRED, 0) and not isinstance(value, Unknown)
    }
    if odd:
        usual = ", ".join(f"{key}={default!r}".replace("'", '"') for key, default in odd.items())
        found.append(f"As in {era}; Keras's default is {usual}.")
    for value in recipe.settings.values():
        if isinstance(value, Layer | Recipe):
            found += comments(recipe_of(value) if isinstance(value, Layer) else value, era)
    return tuple(dict.fromkeys(found))
