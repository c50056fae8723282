"""Lift how a graph trains, and say it in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import replace
from functools import lru_cache
from itertools import islice
from typing import Any

from tfparity.graph.original import Recipe
from tfparity.graph.runner import GraphRunner
from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.values import Value, ops_of
from tfparity.graph.training import Training, find_trainings
from tfparity.model.blocks import Unknown
from tfparity.model.training.losses import StockLoss, labels_of, stock_loss
from tfparity.model.training.objectives import split_loss
from tfparity.model.training.optimizers import find_optimizers
from tfparity.model.training.regime import Formula, Objective, Regime, Term

MOST_NAMED = 4  # variables; more are counted
MOST_TRIED = 6  # values that a term might take for its predictions


def lift_training(
    runner: GraphRunner, graph: Simplified, trainings: Sequence[Training] | None = None
) -> Regime:
    """Of all the graph's train ops, unless `trainings` chooses some."""
    objectives, optimizers, writes = {}, [], {}
    for training in find_trainings(runner) if trainings is None else trainings:
        if training.loss is None:
            continue
        objectives[training.loss] = split_loss(graph, training.loss)
        optimizers += find_optimizers(runner, graph, training)
        own = {slot for trained in training.variables.values() for slot in trained.slots}
        step = runner.flow.walk(
            [*training.statistics, *training.loose_updates], runner.flow.parents
        )
        for node in step:
            if (written := runner.written_by(node)) and written[0] not in own:
                writes[node.name] = written[0]
    if (compiled := runner.model.compiled) and len(optimizers) == 1:
        optimizers = [replace(optimizers[0], recipe=qualified(compiled.optimizer, "optimizers"))]
    return Regime(tuple(objectives.values()), tuple(optimizers), writes)


def qualified(recipe: Recipe, module: str) -> Recipe:
    """A file's recipes may leave out the module of Keras's that a class is in."""
    settings = recipe.settings and {
        key: qualified(value, "optimizers.schedules" if key == "learning_rate" else module)
        if isinstance(value, Recipe)
        else value
        for key, value in recipe.settings.items()
    }
    return Recipe(recipe.kind if "." in recipe.kind else f"{module}.{recipe.kind}", settings)


def describe(regime: Regime) -> list[str]:
    """One line for each objective, with one under it for each term, penalty and optimizer."""
    lines = []
    for objective in regime.objectives:
        lines.append(f"minimise {objective.tensor}")
        lines += [f"  {_term(term)}" for term in objective.terms]
        lines += [f"  {line}" for line in _penalties(objective)]
        for optimizer in (o for o in regime.optimizers if o.objective == objective.tensor):
            recipe = spelled(optimizer.recipe) if optimizer.recipe else "an optimizer in plain ops"
            lines.append(f"  with {recipe} on {_some(optimizer.variables)}")
    if regime.writes:
        lines.append(f"each step also writes {_some(list(dict.fromkeys(regime.writes.values())))}")
    return lines


@lru_cache(maxsize=16)
def stock_term(term: Term) -> tuple[StockLoss, Value] | None:
    """The stock loss that a term is, with the value that it takes for its predictions."""
    floats = (op for op in ops_of([term.value]) if "float" in op.dtype)
    for predictions in islice((op for op in floats if labels_of(term.value, op)), MOST_TRIED):
        if found := stock_loss(term, predictions):
            return found, predictions
    return None


def _term(term: Term) -> str:
    if (stock := stock_term(term)) is None:
        return f"{_times(term.factor)}{getattr(term.value, 'name', 'a constant')}"
    found, predictions = stock
    names = f"{found.labels[0].name}, {getattr(predictions, 'name', '')}"
    weights = "".join(f", weighted by {each.name}" for each in found.labels[1:])
    return f"{_times(found.factor)}{spelled(found.recipe)} of {names}{weights}"


def _penalties(objective: Objective) -> Iterator[str]:
    weights = defaultdict(list)
    for penalty in objective.penalties:
        weights[penalty.l1, penalty.l2].append(penalty.weight.name)
    for (l1, l2), names in weights.items():
        parts = [f"{l1:g} * sum(abs(w))"] * bool(l1) + [f"{l2:g} * sum(square(w))"] * bool(l2)
        yield f"{' + '.join(parts)} for {_some(names)}"


def _times(factor: float) -> str:
    return "" if factor == 1 else f"{factor:g} * "


def _some(names: Sequence[str]) -> str:
    if len(names) <= MOST_NAMED:
        return ", ".join(names)
    return f"{len(names)} variables, {names[0]} to {names[-1]}"


def spelled(setting: Any) -> str:
    match setting:
        case Recipe(kind, settings):
            name = kind if kind.startswith("compat.") else kind.rpartition(".")[2]
            given = ", ".join(f"{key}={spelled(value)}" for key, value in (settings or {}).items())
            return name if settings is None else f"{name}({given})"
        case Unknown(tensor):
            return f"<fed to {tensor}>"
        case Formula(rate, step):
            return f"<{getattr(rate, 'name', 'a formula')} of {step.name}>"
        case tuple([str(), *_] as names):
            return f"<{_some(names)}>"
    return repr(setting)
