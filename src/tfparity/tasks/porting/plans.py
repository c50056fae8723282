"""The ways in which a graph's training can be written, the plainest first."""

from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from functools import reduce
from typing import Literal as OneOf

from tfparity.checking.options import name_of
from tfparity.emitting.compiling import Compilation, OwnLoss
from tfparity.emitting.penalties import Unplaced
from tfparity.graph.original import Compiled, Recipe
from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.literals import literal
from tfparity.graph.simplify.sizes import source_of
from tfparity.graph.simplify.values import Input, Op, Size, Value, walk
from tfparity.graph.training import Training
from tfparity.model.training.lifting import qualified
from tfparity.model.training.losses import labels_of, stock_loss
from tfparity.model.training.objectives import rounded
from tfparity.model.training.optimizers import in_stock
from tfparity.model.training.regime import Regime, Term
from tfparity.tasks.porting.subject import Subject

# Losses for `compile`; a `train_step` with regularizers; one whose objective has its penalties.
type Style = OneOf["losses", "objective", "whole objective"]


@dataclass(frozen=True)
class Plan:
    trainings: Sequence[Training] = ()  # none for a model that is left uncompiled
    style: Style = "losses"
    stock: bool = True  # whether Keras's own optimizer may stand in

    @property
    def losses(self) -> list[str]:
        return [str(training.loss) for training in self.trainings]


def choices(subject: Subject) -> Iterator[list[Training]]:
    """The train ops of the network: all that work together, as a GAN's do, and then its own."""
    flow, largest = subject.runner.flow, dict[str | None, Training]()
    for training in sorted(subject.trainings, key=lambda training: -len(training.variables)):
        largest.setdefault(training.loss, training)
    found = [training for training in subject.trainings if largest[training.loss] is training]
    if subject.options.loss is not None:
        loss = flow.origin(subject.runner.find(name_of(subject.options.loss)))
        yield from ([each] for each in found if flow.origin(str(each.loss)) is loss)
        return
    read = flow.upstream(subject.outputs)
    own = [training for training in found if read.intersection(training.variables)]
    read = flow.upstream(str(training.loss) for training in own)
    together = [training for training in found if read.intersection(training.variables)]
    trained = [name for training in together for name in training.variables]
    if together[1:] and len(set(trained)) == len(trained):
        yield together
    if own:
        yield [max(own, key=lambda training: len(training.variables))]


def total(graph: Simplified, terms: Sequence[Term]) -> Value:
    scaled = [graph.make("Mul", [t.value, literal(t.factor, t.value.dtype)]) for t in terms]
    if not scaled:
        raise Unplaced("the loss reads no data")
    return reduce(lambda a, b: graph.make("Add", [a, b]), scaled)


def compilation(graph: Simplified, regime: Regime, plan: Plan) -> Compilation:
    """All but the losses."""
    optimizers = []
    for optimizer in regime.optimizers:
        if optimizer.recipe is None:
            raise Unplaced(f"no class of Keras or of compat updates {optimizer.variables[0]} so")
        stock = in_stock(optimizer) if plan.stock else None
        optimizers.append(replace(optimizer, recipe=stock or optimizer.recipe))
    penalties = regime.objectives[0].penalties if plan.style != "whole objective" else ()
    writes = {name: graph.value(name) for name in regime.writes}
    return Compilation(
        optimizers, penalties, {n: w for n, w in writes.items() if isinstance(w, Op)}
    )


def as_declared(start: Compilation, graph: Simplified, compiled: Compiled) -> Compilation:
    """A Keras 2 file says what its losses are, and its layers have their regularizers."""
    labels = [graph.value(tensor) for tensor in compiled.labels if tensor]
    return replace(
        start,
        penalties=(),
        labels=[label for label in labels if isinstance(label, Input)],
        losses=[loss and qualified(loss, "losses") for loss in compiled.losses],
        loss_weights=compiled.loss_weights,
        metrics=[
            [each if isinstance(each, str) else qualified(each, "metrics") for each in own]
            for own in compiled.metrics
        ],
    )


def with_losses(
    start: Compilation, graph: Simplified, terms: Sequence[Term], outputs: Sequence[Value]
) -> Compilation:
    """One loss for each output: a stock one, or else a function of labels and predictions."""
    losses: list[Recipe | OwnLoss] = []
    labels, weights, left = list[Input](), [], list(terms)
    for output in outputs:
        scores = [output, *(output.inputs[:1] if isinstance(output, Op) else ())]
        found = {term: _on_scores(graph, term, scores) for term in left}
        own, left = [*filter(None, found.values())], [t for t in left if found[t] is None]
        stock = stock_loss(own[0], output) if len(own) == 1 else None
        if stock and (len(outputs) == 1 or len(stock.labels) == 1):
            losses.append(stock.recipe)
            weights.append(rounded(stock.factor))
            labels += stock.labels
            continue
        read = labels_of(value := total(graph, own), output) or []
        if len(read) != 1 or _is_squeezed(read[0], output):
            raise Unplaced("the loss reads more than an output and its labels")
        losses.append(OwnLoss(value, read[0], output))
        weights.append(1)
        labels += read
    if left:
        raise Unplaced("the loss reads more than the outputs")
    return replace(start, losses=losses, loss_weights=weights, labels=labels)


def _on_scores(graph: Simplified, term: Term, scores: Sequence[Value]) -> Term | None:
    """The term, if it reads one of these and no weight. It then counts that one's rows too."""
    for value in (value for value in scores if labels_of(term.value, value) is not None):
        rows, done = Size(value, 0), {value: value}
        for size in walk([term.value], {value}) if value.shape else ():
            if isinstance(size, Size) and source_of(size) == source_of(rows):
                done[size] = rows
        return Term(graph.builder.substitute([term.value], done)[0], term.factor)
    return None


def _is_squeezed(labels: Value, predictions: Value) -> bool:
    """Keras brings the two to one rank before a loss sees them, if a last axis of 1 allows."""
    if labels.shape is None or predictions.shape is None:
        return True
    shorter, longer = sorted((labels.shape, predictions.shape), key=len)
    return len(longer) == len(shorter) + 1 and longer[-1] == 1
