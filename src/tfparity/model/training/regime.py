"""The training part of a lifted model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import keras

from tfparity import compat
from tfparity.graph.original import Recipe
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Value


def found_by_name(kind: str) -> Any:
    """A recipe's class or function. Its name is one of compat's, or else a path under `keras`."""
    return attrgetter(kind.removeprefix("compat."))(compat if kind.startswith("compat.") else keras)


def built(setting: Any) -> Any:
    """The object that a recipe stands for. It must hold no `Unknown` and no `Formula`."""
    if not isinstance(setting, Recipe):
        return setting
    maker = found_by_name(setting.kind)
    if setting.settings is None:
        return maker
    return maker(**{key: built(value) for key, value in setting.settings.items()})


@dataclass(frozen=True)
class Formula:
    """A learning rate that no stock schedule gives: `rate`, computed from the count `step`."""

    rate: Value
    step: Stored


@dataclass(frozen=True)
class Penalty:
    """`l1 * sum(abs(weight)) + l2 * sum(square(weight))`, as Keras's regularizers define it."""

    weight: Stored
    l1: float = 0.0
    l2: float = 0.0


@dataclass(frozen=True)
class Term:
    value: Value
    factor: float = 1.0


@dataclass(frozen=True)
class Objective:
    """What is minimised: `value`, which is the sum of the terms and the penalties."""

    tensor: str
    value: Value
    terms: tuple[Term, ...]
    penalties: tuple[Penalty, ...]


@dataclass(frozen=True)
class Optimizer:
    """It minimises the loss `objective` over some variables. Without a recipe, no idiom knew it.

    A setting is plain data or an `Unknown`; the learning rate may be a recipe or a `Formula`.
    """

    objective: str
    recipe: Recipe | None
    variables: tuple[str, ...]
    sparse: bool = False  # whether some gradients are of rows of a table


@dataclass(frozen=True)
class Regime:
    objectives: tuple[Objective, ...] = ()
    optimizers: tuple[Optimizer, ...] = ()
    # The other raw writes of a step, such as batch norm's, each with the variable that it changes.
    writes: Mapping[str, str] = field(default_factory=dict)
