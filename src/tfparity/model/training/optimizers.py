"""Say which optimizer trains each variable, with its settings, clipping and learning rate."""

import math
import re
from collections import defaultdict
from functools import cached_property
from typing import Any

import tensorflow as tf

from tfparity.graph.original import Recipe
from tfparity.graph.runner import GraphRunner
from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Literal, Op, Value, ops_of, stored_in, with_bodies
from tfparity.graph.training import Trained, Training, clipping
from tfparity.model.blocks import Unknown
from tfparity.model.training.regime import Optimizer
from tfparity.model.training.schedules import number, schedule

KERNELS = {
    "GradientDescent": "optimizers.SGD", "KerasMomentum": "optimizers.SGD",
    "Momentum": "compat.Momentum", "Adam": "compat.Adam", "RMSProp": "compat.RMSProp",
    "Adagrad": "compat.Adagrad", "Adadelta": "compat.Adadelta", "Ftrl": "compat.Ftrl",
    "AdaMax": "compat.Keras2Adamax",
}  # fmt: skip
KERAS_2 = ("SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam")
KERAS_2_SETTINGS = ("learning_rate", "momentum", "rho", "beta_1", "beta_2", "decay")
# On dense gradients these take the same steps as Keras's own, if the settings allow.
STOCK = {
    "compat.Adam": "Adam", "compat.Keras2Adam": "Adam", "compat.Momentum": "SGD",
    "compat.Keras2SGD": "SGD", "compat.Adadelta": "Adadelta", "compat.Keras2Adadelta": "Adadelta",
    "compat.Ftrl": "Ftrl",
}  # fmt: skip
TF1_EPSILON = 1e-8


def find_optimizers(runner: GraphRunner, graph: Simplified, training: Training) -> list[Optimizer]:
    reader, groups = _Reader(runner, graph, training), defaultdict(list)
    for name, trained in training.variables.items():
        # A sparse update may have no kernel that lists its settings. It is then like the others.
        alike = [
            each for each in training.variables.values() if each.optimizer == trained.optimizer
        ]
        told = trained if "Apply" in trained.write.op else max(alike, key=_how_well_told)
        groups[told.optimizer, *(graph.value(t) for t in told.settings.values())].append(name)
    return [
        Optimizer(
            str(training.loss),
            reader.recipe(names),
            tuple(names),
            sparse=any(training.variables[name].indices for name in names),
        )
        for names in groups.values()
    ]


def _how_well_told(trained: Trained) -> tuple[bool, int]:
    return "Apply" in trained.write.op, len(trained.settings)


def in_stock(optimizer: Optimizer) -> Recipe | None:
    """Keras's own optimizer, where it takes the same steps."""
    recipe = optimizer.recipe
    if recipe is None or recipe.kind not in STOCK or optimizer.sparse:
        return None
    settings = dict(recipe.settings or {})
    steady = isinstance(settings["learning_rate"], float | int | Unknown)
    if settings.pop("decay", 0) or (recipe.kind == "compat.Momentum" and not steady):
        return None
    if "Keras2" in recipe.kind and settings.get("clipnorm"):
        settings["global_clipnorm"] = settings.pop("clipnorm")
    if settings.get("global_clipnorm") and settings.get("clipvalue"):
        return None
    if recipe.kind == "compat.Adam":
        settings.setdefault("epsilon", TF1_EPSILON)
    return Recipe(f"optimizers.{STOCK[recipe.kind]}", settings)


class _Reader:
    def __init__(self, runner: GraphRunner, graph: Simplified, training: Training) -> None:
        self.runner, self.graph, self.training = runner, graph, training
        self.counters = runner.written_when(training.targets)

    def recipe(self, names: list[str]) -> Recipe | None:
        trained = max((self.training.variables[name] for name in names), key=_how_well_told)
        is_kernel = trained.optimizer in KERNELS
        found = self._kernel(trained) if is_kernel else self._bert(names) or self._keras_2(trained)
        return found if found and None not in (found.settings or {}).values() else None

    def _kernel(self, trained: Trained) -> Recipe:
        values = {key: self.graph.value(tensor) for key, tensor in trained.settings.items()}
        rate = values.pop("learning_rate", None) or self._factor_on_rows(trained)
        settings: dict[str, Any] = {"learning_rate": rate and schedule(rate, self.counters)}
        settings |= {key: number(value) for key, value in values.items()} | trained.flags
        if trained.optimizer == "KerasMomentum":
            settings["nesterov"] = trained.write.flag("use_nesterov")
        if trained.optimizer in ("Adagrad", "Ftrl"):
            for start in self.runner.initial_values(trained.slots[:1]).values():
                settings["initial_accumulator_value"] = float(str(start.flat[0]))
        if "epsilon" in settings and trained.optimizer == "Adagrad":
            return Recipe("compat.Keras2Adagrad", settings | self._clipping(trained))
        return Recipe(KERNELS[trained.optimizer], settings | self._clipping(trained))

    def _factor_on_rows(self, trained: Trained) -> Value | None:
        """Sparse gradient descent scatters the gradient times the rate."""
        product = self.runner.flow[trained.write.inputs[-1]]
        scalars = [tensor for tensor in product.inputs if self.runner.shape(tensor) == []]
        return self.graph.value(scalars[0]) if product.op == "Mul" and scalars else None

    def _clipping(self, trained: Trained) -> dict[str, float | None]:
        return dict(filter(None, [clipping(self.runner.flow, trained.gradient, trained.write)]))

    @cached_property
    def _updates(self) -> Simplified:
        """The graph from the gradients on, for the optimizers that are written in plain ops."""
        runner = self.runner
        gradients = [trained.gradient for trained in self.training.variables.values()]
        specs = {name: tf.TensorSpec(runner.shape(name), runner.dtype(name)) for name in gradients}
        return Simplified(runner.graph_def, runner.model.values, specs)

    def _bert(self, names: list[str]) -> Recipe | None:
        """`w -= rate * (m / (sqrt(v) + epsilon) + decay * w)`, where some weights do not decay."""
        variables, settings, spared = self.training.variables, dict[str, Any](), []
        if not all(variables[name].slots[:1] == [f"{name}/adam_m"] for name in names):
            return None
        for name in names:
            match self._updates.value(variables[name].write.name):
                case Op("Assign", [_, Op("Sub", [_, Op("Mul", [change, rate])])]):
                    settings["learning_rate"] = rate
                case _:
                    return None
            match change:
                case Op("Add", [change, Op("Mul", [Stored(), Literal(decay)])]):
                    settings["weight_decay"] = decay
                case _:
                    spared.append(name)
            match change:
                case Op("RealDiv", [mean, Op("Add", [Op("Sqrt", [square]), Literal(epsilon)])]):
                    settings |= {"beta_1": _kept(mean), "beta_2": _kept(square), "epsilon": epsilon}
                case _:
                    return None
        settings["learning_rate"] = schedule(settings["learning_rate"], self.counters)
        settings |= {"exclude": tuple(spared)} if spared and "weight_decay" in settings else {}
        return Recipe("compat.AdamWeightDecay", settings | self._clipping(variables[names[0]]))

    def _keras_2(self, trained: Trained) -> Recipe | None:
        """Keras 2 keeps each setting in a variable, under the name of the optimizer's class."""
        ops = with_bodies(ops_of([self._updates.value(trained.write.name)]))
        held = {}
        for variable in (each for each in stored_in(ops) if each.shape == ()):
            *_, scope, key = ["", *variable.name.split("/")]
            held[re.sub(r"_\d+$", "", scope), "learning_rate" if key == "lr" else key] = variable
        kind = next((name for name in KERAS_2 if (name, "learning_rate") in held), None)
        if kind is None:
            return None
        settings: dict[str, Any] = {
            key: number(held[kind, key]) for key in KERAS_2_SETTINGS if (kind, key) in held
        }
        for op in ops:
            match op:
                case Op("Add", [_, Literal(float(small))]) if 0 < small < 1 and kind != "SGD":
                    settings["epsilon"] = min(small, settings.get("epsilon", small))
                case Op("GreaterEqual", [Op("Sqrt"), Literal(limit)]):
                    settings["clipnorm"] = limit
                case Op("Minimum", [_, Literal(limit)]) if math.isfinite(limit):
                    settings["clipvalue"] = limit
                case Op("Maximum", [_, Stored()]) if kind == "Adam":
                    settings["amsgrad"] = True
                case Op("Mul", [Op("Sub"), momentum]) if momentum == held.get((kind, "momentum")):
                    settings["nesterov"] = True
                case Op("Mul", [Stored(shape=[_, *_]), Literal(rho)]) if kind == "Adadelta":
                    settings["rho"] = rho
        return Recipe(f"compat.Keras2{kind}", settings)


def _kept(average: Value) -> float | None:
    """The share of its old value that a moving average keeps."""
    shares = (
        op.inputs[1].value
        for op in getattr(average, "inputs", ())
        if isinstance(op, Op) and op.type == "Mul"
        if isinstance(op.inputs[0], Stored) and isinstance(op.inputs[1], Literal)
    )
    return next(shares, None)
