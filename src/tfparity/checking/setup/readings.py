"""The ways of reading what one step of the old script ran, the likeliest first.

A graph does not record which of its train ops the script ran, in what order, or with which other
writes. The port is right if it agrees with one reading, and the report says which.
"""

import itertools
from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tfparity.checking.rig import Rig
from tfparity.checking.setup.beside import Beside, ways_beside
from tfparity.checking.setup.train_ops import selections
from tfparity.checking.setup.training import (
    Packing,
    packings,
    prepare_training,
    steerable,
    trace_step,
)
from tfparity.checking.verdict import Verdict
from tfparity.errors import InputError
from tfparity.graph.training import Trained, Training
from tfparity.ports.optimizers import optimizers_of
from tfparity.ports.snapshots import keep
from tfparity.ports.step_trace import StepTrace

MOST_ORDERS = 4  # of objectives that train the same weights


@dataclass(frozen=True)
class Objective:
    """One loss of the port, with TF1's losses that it stands for. It may be the sum of several."""

    losses: list[str]
    trainings: Sequence[Training]
    tapes: list[int]

    @cached_property
    def variables(self) -> dict[str, Trained]:
        return {name: one for each in self.trainings for name, one in each.variables.items()}

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.trainings for name in each.targets))


@dataclass(frozen=True)
class Reading:
    rig: Rig
    trace: StepTrace
    objectives: list[Objective]
    packing: Packing
    guesses: list[str]
    # Without it, the two steps are compared as wholes, by what they do to the weights.
    shares_gradients: bool = True
    in_turn: bool = False  # each objective sees the weights as the one before has left them
    beside: Beside = field(default_factory=Beside)
    is_the_only_one: bool = False

    @cached_property
    def phases(self) -> list[list[int]]:
        numbers = list(range(len(self.objectives)))
        return [[number] for number in numbers] if self.in_turn else [numbers]

    @property
    def together(self) -> list[str]:
        return self.beside.together

    @property
    def afterwards(self) -> list[list[str]]:
        return self.beside.afterwards

    @property
    def old_ops(self) -> list[str]:
        """All that TF1 runs for one step."""
        training = self.rig.old.training
        own = [*training.targets, *training.loose_updates] if training else []
        return [*own, *self.together, *itertools.chain(*self.afterwards)]

    @property
    def data(self) -> list[str]:
        ends = self.rig.old.ends
        return [*ends.inputs, *ends.loss_inputs, *ends.labels]

    @cached_property
    def steerable(self) -> set[int]:
        return steerable(self.rig)

    @cached_property
    def optimizers(self) -> list[Any]:
        """Those of the port that its step uses."""
        every = optimizers_of(self.rig.port.model)
        return [o for o in every if any(self.trace.node_of(v.value) for v in o.variables)]

    @property
    def variables(self) -> list[Any]:
        return [variable for optimizer in self.optimizers for variable in optimizer.variables]


def readings(rig: Rig) -> Iterator[Reading]:
    """If there is none, this raises the error that the likeliest one met."""
    errors, found, options = [], False, selections(rig)
    for trainings in options:
        notes = Verdict()
        try:
            bound = prepare_training(rig, trainings, notes)
        except InputError as error:
            errors.append(error)
            continue
        for packing in packings(bound):
            try:
                trace = trace_step(bound, packing)
            except InputError as error:
                errors.append(_with_what_was_given(error, bound, packing))
                continue
            traced = bound.using(any_rows=bound.setup.any_rows and trace.any_rows)
            first = Reading(traced, trace, [], packing, notes.guesses)
            keep(rig.port.undo, [*trace.variables, *(each.value for each in first.variables)])
            ways = list(ways_beside(traced, first.data))
            every = list(itertools.product(_with_objectives(first, trainings), ways))
            alone, found = len(options) == len(packings(bound)) == len(every) == 1, True
            yield from (replace(each, beside=way, is_the_only_one=alone) for each, way in every)
    if not found:
        raise errors[0]


def _with_what_was_given(error: InputError, rig: Rig, packing: Packing) -> InputError:
    signature, labels = rig.setup.signature, rig.setup.generator.labels
    inputs = signature.pack([rig.old.ends.inputs[i] for i in signature.order])
    given = str(packing(inputs, [label.tensor for label in labels])).replace("'", "")
    return type(error)(f"{error}\nIt was given {given}; --labels names others, or their order")


def _with_objectives(reading: Reading, trainings: Sequence[Training]) -> Iterator[Reading]:
    """Give each of the port's losses the train ops that it stands for."""
    rig, tapes = reading.rig, reading.trace.tapes
    numbers = list(range(len(tapes)))
    losses = [each.loss for each in trainings if each.loss]
    losses = losses if len(losses) > 1 else [rig.old.loss] if rig.old.loss else []
    links = rig.setup.links
    trained = [{k.index for k in links if k.parts[0] in each.variables} for each in trainings]
    taped = [tape.weights for tape in tapes]
    if not trainings and not tapes:
        raise InputError("the port's train_step takes no gradient of a weight from a GradientTape")

    if losses and len(tapes) == len(trainings) > 1:
        for order in _likeliest_orders(trained, taped):
            objectives = [Objective([losses[n]], [trainings[n]], [t]) for t, n in enumerate(order)]
            yield replace(reading, objectives=objectives)
            if _apart([set(each.targets) for each in trainings]):
                names = " and then ".join(losses[number] for number in order)
                guesses = [*reading.guesses, f"TF1 minimised {names}, in a run each"]
                yield replace(reading, objectives=objectives, in_turn=True, guesses=guesses)
    elif (
        losses and tapes and _apart(taped) and _apart(trained) and min(len(tapes), len(losses)) < 2
    ):
        yield replace(reading, objectives=[Objective(losses, trainings, numbers)])
    else:
        whole = Objective(losses if len(losses) == len(tapes) == 1 else [], trainings, numbers)
        yield replace(reading, objectives=[whole], shares_gradients=False)


def _apart(groups: Sequence[set[Any]]) -> bool:
    return sum(map(len, groups)) == len(set().union(*groups))


def _likeliest_orders(trained: list[set[int]], taped: list[set[int]]) -> list[tuple[int, ...]]:
    """For each tape, the train op that has most of its weights."""

    def misfit(order: tuple[int, ...]) -> int:
        return sum(len(trained[n] ^ weights) for n, weights in zip(order, taped, strict=True))

    orders = list(itertools.islice(itertools.permutations(range(len(trained))), 720))
    least = min(map(misfit, orders))
    return [order for order in orders if misfit(order) == least][:MOST_ORDERS]
