"""Write how a model trains: its `compile`, and the losses, schedules and step that it needs."""

import re
from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfparity.emitting import recipes
from tfparity.emitting.bodies import Speller
from tfparity.emitting.classes import Holder
from tfparity.emitting.code import (
    Code,
    Hole,
    Line,
    Name,
    call,
    code,
    common_start,
    docstring,
    joined,
    of,
    returning,
    snake,
    statement,
    symbol,
)
from tfparity.emitting.copies import parts_of
from tfparity.emitting.penalties import Unplaced
from tfparity.emitting.pieces import Piece
from tfparity.emitting.wiring import Wiring, registered
from tfparity.graph.original import Recipe
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Input, Op, Value
from tfparity.model.training.regime import Formula, Optimizer, Penalty


@dataclass(frozen=True)
class OwnLoss:
    """A loss that reads one output and its labels, and that Keras does not have."""

    value: Value
    labels: Input
    predictions: Value


@dataclass(frozen=True)
class Compilation:
    """Either each output has one of `losses`, or the network has `objectives` among its outputs.

    Those are given by their raw tensors, and then the model gets a `train_step` of its own.
    """

    optimizers: Sequence[Optimizer]
    penalties: Sequence[Penalty]
    writes: Mapping[str, Op]
    labels: Sequence[Input] = ()
    losses: Sequence[Recipe | OwnLoss | None] = ()
    loss_weights: Sequence[float] = ()
    metrics: Sequence[Sequence[Recipe | str]] = ()
    objectives: Sequence[str] = ()


class Compiler:
    """The layers have their final names by now. What it defines is added to `wiring.classes`."""

    def __init__(self, plan: Compilation, wiring: Wiring, keys: Sequence[str]) -> None:
        self.plan, self.wiring, self.keys = plan, wiring, keys
        self.surroundings = wiring.surroundings
        self._named: Mapping[Piece, str] = {
            p: n.full for p, n in wiring.layers.items() if p.weights
        }

    def lines(self) -> list[Line]:
        plan, settings = self.plan, dict[str, Any]()
        found = [self._optimizer(optimizer) for optimizer in plan.optimizers]
        lines = [line for _, line in found]
        settings["optimizer"] = found[0][0] if len(found) == 1 else self._several(found, lines)
        comments = [
            comment
            for loss in plan.losses
            if isinstance(loss, Recipe)
            for comment in recipes.comments(loss, self.surroundings.era)
        ]
        if plan.losses:
            settings["loss"] = self._for_outputs([self._loss(loss) for loss in plan.losses])
        if any(weight != 1 for weight in plan.loss_weights):
            settings["loss_weights"] = self._for_outputs(list(plan.loss_weights))
        if any(plan.metrics):
            metrics = [
                [each if isinstance(each, str) else self._made(each) for each in own]
                for own in plan.metrics
            ]
            settings["metrics"] = self._for_outputs(metrics)
        return [*lines, Line((), call("model.compile", **settings), comments=tuple(comments))]

    def _for_outputs(self, each: list[Any]) -> Any:
        if self.keys:
            return dict(zip(self.keys, each, strict=True))
        return each if each[1:] else each[0]

    def _made(self, recipe: Recipe) -> Code:
        return recipes.made(recipe, self.surroundings)

    def _optimizer(self, optimizer: Optimizer) -> tuple[Name, Line]:
        assert optimizer.recipe
        settings, name = dict(optimizer.recipe.settings or {}), Name("optimizer", fixed=True)
        if isinstance(rate := settings.get("learning_rate"), Formula):
            settings["learning_rate"] = self._schedule(rate)
        if "exclude" in settings:
            settings["exclude"] = self._paths(settings["exclude"])
        recipe = replace(optimizer.recipe, settings=settings)
        comments = recipes.comments(recipe, self.surroundings.era)
        return name, Line((name,), self._made(recipe), comments=comments)

    def _several(self, found: list[tuple[Name, Line]], lines: list[Line]) -> Code:
        """The first optimizer takes the weights that no other one's pattern matches."""
        patterns = {}
        for optimizer, (name, _) in zip(self.plan.optimizers, found, strict=True):
            starts = self.starts(optimizer.variables)
            name.hint = f"{snake(starts[0])}_optimizer"
            patterns[f"({'|'.join(starts)}).*" if starts[1:] else f"{starts[0]}.*"] = name
        chooser = Name("chooser", fixed=True)
        others = dict(list(patterns.items())[1:])
        lines.append(Line((chooser,), call("keras.optimizers.OptimizerMap", found[0][0], others)))
        return call("keras.optimizers.MultiOptimizer", chooser)

    def starts(self, variables: Sequence[str]) -> list[str]:
        """How the paths of these variables' weights begin, and those of no others."""
        own, others = list[str](), list[str]()
        for piece, name in self._named.items():
            trained = [x for x in piece.weights.values() if self.surroundings.trains(x)]
            inside = {stored.names[0] in variables for stored in trained}
            if len(inside) > 1:
                raise Unplaced(f"the weights of {piece.block.name} have different optimizers")
            if inside:
                (own if True in inside else others).append(name)
        starts = []
        for name in own:
            cuts = [name[: match.end()] for match in re.finditer("_", name)]
            free = (cut for cut in cuts if not any(other.startswith(cut) for other in others))
            starts.append(next(free, f"{name}/"))
        if not starts:
            raise Unplaced(f"{variables[0]} is trained, and is in no layer")
        return list(dict.fromkeys(starts))

    def _paths(self, variables: Sequence[str]) -> list[str]:
        """Patterns for these variables' weights: their last names, where that tells them apart."""
        paths = {
            (name, path.rpartition(".")[2]): stored.names[0] in variables
            for piece, name in self._named.items()
            for path, stored in piece.weights.items()
        }
        mixed = {last for (_, last), chosen in paths.items() if not chosen}
        found = (
            f"^{name}/.*{last}$" if last in mixed else f"/{last}$"
            for (name, last), chosen in paths.items()
            if chosen
        )
        return list(dict.fromkeys(found))

    def _schedule(self, formula: Formula) -> Code:
        def outside(value: Value) -> Code:
            if not isinstance(value, Stored) or value.value is None:
                raise Unplaced("the learning rate's formula reads a value that was fed")
            return self.surroundings.array(np.asarray(value.value), value.name, value.dtype)

        step, count = Name("step", fixed=True), Name("count")
        cast = Line((count,), call("ops.cast", step, formula.step.dtype))
        body = Speller(self.surroundings, outside).body(
            [formula.rate], {formula.step: of(count)}, mode="training"
        )
        name = symbol(self.wiring.module.claim("Schedule"))
        head = statement(
            t"class {name}(keras.optimizers.schedules.LearningRateSchedule):",
            statement(t"def __call__(self, {step}):", cast, *body),
            statement(t"def get_config(self):", returning([{}])),
        )
        self.wiring.classes.append(registered(self.wiring.package, head))
        return call(name)

    def _loss(self, loss: Recipe | OwnLoss | None) -> Code | None:
        if not isinstance(loss, OwnLoss):
            return self._made(loss) if loss else None
        labels, predictions = Name("y_true", fixed=True), Name("y_pred", fixed=True)
        known: dict[Value, Code] = {loss.labels: of(labels), loss.predictions: of(predictions)}
        casts = []
        if loss.labels.dtype != "float32":  # Keras hands a loss its labels as floats
            casts.append(Line((labels,), call("ops.cast", labels, loss.labels.dtype)))
        holder = Holder(replace(self.surroundings, frozen=False), ())
        body = Speller(self.surroundings, holder).body([loss.value], known, mode="training")
        if any("self." in text for text in parts_of(body, str)) or any(
            hole.open for hole in parts_of(body, Hole)
        ):
            raise Unplaced("the loss needs more than labels and predictions")
        name = symbol(self.wiring.module.claim("loss"))
        head = statement(t"def {name}({labels}, {predictions}):", *casts, *body)
        self.wiring.classes.append(registered(self.wiring.package, head))
        return name

    def own_step(self, name: str, *, takes_all: bool) -> list[Line]:
        """A model class. `takes_all` says that the loss reads all that a batch holds."""
        tape, data = Name("tape", fixed=True), Name("data", fixed=True)
        losses = [Name(hint, fixed=True) for hint in loss_names(self.plan)]
        batch = code(t"keras.tree.flatten({data})")
        batch = batch if takes_all else code(t"{batch}[: len(self.objective.inputs)]")

        def forward(*, training: bool) -> Line:
            found = code(t"self.objective({batch}, training={training})")
            penalized = code(t"{found} + sum(self.losses)")
            return Line(tuple(losses), penalized if self.plan.penalties else found)

        if losses[1:]:
            taping = statement(
                t"with tf.GradientTape(persistent=True) as {tape}:", forward(training=True)
            )
            update = self._updates(tape, losses)
            report = [returning([{loss.hint: loss for loss in losses}])]
        else:
            taping = statement(t"with tf.GradientTape() as {tape}:", forward(training=True))
            gradients = Name("gradients", fixed=True)
            update = [
                Line((gradients,), code(t"{tape}.gradient({losses[0]}, self.trainable_weights)")),
                statement(t"self.optimizer.apply({gradients}, self.trainable_weights)"),
            ]
            report = [
                statement(t"self.metrics[0].update_state({losses[0]})"),
                statement(t"return self.get_metrics_result()"),
            ]
        config = code(t"self.arguments") if self.surroundings.arguments else of({})
        head = statement(
            t"class {symbol(name)}(keras.Model):",
            docstring("It trains on its `objective`, a second model that shares its layers."),
            statement(t"def train_step(self, {data}):", taping, *update, *report),
            statement(t"def test_step(self, {data}):", forward(training=False), *report),
            statement(t"def get_config(self):", returning([config])),
            statement(t"@classmethod"),
            statement(t"def from_config(cls, config):", statement(t"return build(**config)")),
        )
        return registered(self.wiring.package, head)

    def _updates(self, tape: Name, losses: list[Name]) -> list[Line]:
        """Each loss trains its own weights. All gradients are taken before any weight changes."""
        lines, weights, gradients = [], [], []
        for tensor, loss in zip(self.plan.objectives, losses, strict=True):
            own = [v for o in self.plan.optimizers if o.objective == tensor for v in o.variables]
            starts, stem = self.starts(own), loss.hint.removesuffix("_loss")
            weights.append(Name(f"{stem}_weights", fixed=True))
            gradients.append(code(t"{tape}.gradient({loss}, {weights[-1]})"))
            start = tuple(starts) if starts[1:] else starts[0]
            chosen = code(t"[w for w in self.trainable_weights if w.path.startswith({start})]")
            lines.append(Line((weights[-1],), chosen))
        together = Name("gradients", fixed=True)
        lines.append(Line((together,), joined(gradients, " + ")))
        return [*lines, statement(t"self.optimizer.apply({together}, {joined(weights, ' + ')})")]


def loss_names(plan: Compilation) -> list[str]:
    """Each of several losses is named after the scope of the variables that it trains."""
    if len(plan.objectives) < 2:
        return ["loss"] * len(plan.objectives)
    scopes = []
    for tensor in plan.objectives:
        own = [v for each in plan.optimizers if each.objective == tensor for v in each.variables]
        shared = common_start(snake(variable).split("_") for variable in own)
        scopes.append("_".join(shared[:1]))
    if len(set(scopes) - {""}) < len(scopes):
        return [f"loss_{number}" for number in range(1, len(scopes) + 1)]
    return [f"{scope}_loss" for scope in scopes]
