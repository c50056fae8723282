"""Which of the graph's train ops the port's step may stand for."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tfparity.checking.rig import Rig
from tfparity.errors import InputError
from tfparity.graph.endpoints import refusals
from tfparity.graph.flow import VARIABLES
from tfparity.graph.runner import GraphRunner
from tfparity.graph.training import Training, gradient_scopes
from tfparity.graph.variables import PART
from tfparity.graph.writes import training_by_hand
from tfparity.ports.optimizers import optimizers_of

MOST_COMBINED, MOST_TRIED = 6, 4


def trainings_in_play(
    runner: GraphRunner, trainings: Sequence[Training], outputs: Sequence[str], port: Sequence[Any]
) -> list[Training]:
    """Those that train the outputs, or a network that their losses read, as a GAN's critic.

    One is left out if its loss needs weights of sizes that the `port` has not.
    """
    flow, sizes = runner.flow, Counter(math.prod(weight.shape) for weight in port)
    network = flow.upstream(outputs)

    def fits(training: Training) -> bool:
        own = [name for name in training.variables if name not in network and not PART.search(name)]
        return all(math.prod(flow[name].declared_shape) in sizes for name in own)

    found = [each for each in trainings if each.loss and not network.isdisjoint(each.variables)]
    found = [each for each in found if fits(each)] or found[:1]
    for training in found:
        read = {n for n in flow.upstream([str(training.loss)]) if flow[n].op in VARIABLES}
        related = [t for t in trainings if t.loss and not read.isdisjoint(t.variables) and fits(t)]
        found += [each for each in related if not any(each is other for other in found)]
    return [each for each in trainings if any(each is other for other in found)]


def by_hand(rig: Rig) -> Training | None:
    old = rig.old
    if old.trainings or old.runner.model.trains:
        return None
    return training_by_hand(old.runner, old.ends.inputs, rig.setup.outputs, old.weights)


def selections(rig: Rig) -> list[tuple[Training, ...]]:
    """Sets of train ops that a step may run, the likeliest first. An empty one is a bare loss."""
    old, flow = rig.old, rig.old.runner.flow
    if training := by_hand(rig):
        return [(training,)]
    if rig.options.loss is not None:
        wanted = flow.origin(str(old.loss))
        named = [(t,) for t in old.trainings if t.loss and flow.origin(t.loss) is wanted]
        return _ranked(rig, named) or [(old.training,) if old.training else ()]
    candidates = trainings_in_play(old.runner, old.trainings, rig.setup.outputs, rig.port.weights)
    if not candidates:
        refused = next(iter(refusals(old.runner)), None)
        if refused:
            raise InputError(f"training needs {refused}")
        if not old.trainings and gradient_scopes(flow):
            raise InputError(
                "no run of TF1 both takes the gradients and applies them: its script gathered or "
                "fed them, which the graph does not record. Leave the port uncompiled"
            )
        raise InputError("found no loss that trains these outputs: pass --loss")
    for first, second in itertools.combinations(candidates, 2):
        if not _writes(first).isdisjoint(_writes(second)):  # towers, whose gradients are averaged
            raise InputError(
                f"TF1 minimises {first.loss} and {second.loss}: choose one with --loss"
            )
    sizes = range(1, len(candidates) + 1) if len(candidates) <= MOST_COMBINED else [1]
    every = [each for size in sizes for each in itertools.combinations(candidates, size)]
    return _ranked(rig, [each for each in every if len({t.loss for t in each}) == len(each)])


def _writes(training: Training) -> set[str]:
    return {each.write.name for each in training.variables.values()}


def _ranked(rig: Rig, options: Sequence[tuple[Training, ...]]) -> list[tuple[Training, ...]]:
    weights = rig.port.weights
    trainable = {part for k in rig.setup.links if weights[k.index].trainable for part in k.parts}
    optimizers = optimizers_of(rig.port.model)
    kinds = {type(optimizer).__name__.lower() for optimizer in optimizers}

    def unlikeness(option: tuple[Training, ...]) -> tuple[int, int, int]:
        trained = {name for each in option for name in each.variables}
        others = sum(each.main.optimizer.lower() not in kinds for each in option)
        return len(trained ^ trainable), abs(len(option) - len(optimizers)), others

    return sorted(options, key=unlikeness)[:MOST_TRIED]
