"""Lift a graph for `inspect`: the way to its outputs, and what its losses add to that."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from itertools import count

import numpy as np

from tfparity.graph.endpoints import Endpoints, placeholders
from tfparity.graph.runner import GraphRunner
from tfparity.graph.simplify.values import Input, Op, Size, Value, ops_of, walk
from tfparity.graph.training import Training
from tfparity.model.blocks import Block
from tfparity.model.declared.proposals import proposals
from tfparity.model.lifting import lift
from tfparity.model.opening import simplify
from tfparity.model.training.lifting import describe, lift_training, stock_term
from tfparity.model.training.regime import Formula, Regime
from tfparity.tasks.inspecting.blocks import BlockInfo, Describer
from tfparity.tasks.inspecting.formulas import formula
from tfparity.tasks.inspecting.layers import LayerInfo, list_layers


@dataclass
class Lifted:
    blocks: list[BlockInfo]
    layers: list[LayerInfo]
    training: list[str]
    folded: list[str]
    dead: list[str]


def lift_all(runner: GraphRunner, ends: Endpoints, trainings: list[Training]) -> Lifted:
    losses = [training.loss for training in trainings if training.loss]
    fetches = [*ends.chosen, *losses]
    data = list(dict.fromkeys([*ends.inputs, *placeholders(runner, fetches)[0]]))
    graph, trains = simplify(runner, data, fetches), runner.model.trains or bool(losses)
    proposed = proposals(runner.model, graph)
    network = lift(graph, ends.inputs, ends.chosen, trains=trains, proposed=proposed)
    describer = Describer(graph)
    blocks = [describer.describe(block, block.name) for block in network.blocks]
    forward = runner.flow.needed(ends.chosen, {runner.flow[t].name for t in ends.inputs})
    folded = sorted((forward - describer.placed) & graph.visited)
    dead = sorted(forward - describer.placed - graph.visited)

    whole = lift(graph, data, fetches, trains=trains, proposed=proposed) if losses else network
    regime = lift_training(runner, graph, trainings)
    for block in _only_in_training(whole.blocks, regime, set(describer.names)):
        taken = {each.name for each in blocks}
        name = next(n for i in count() if (n := f"{block.name}{f'_{i}' * bool(i)}") not in taken)
        blocks.append(replace(describer.describe(block, name), only_in_training=True))
    layers = list_layers(network.blocks, _shapes(network.blocks), regime)
    return Lifted(blocks, layers, [*describe(regime), *_schedules(regime)], folded, dead)


def _only_in_training(blocks: Sequence[Block], regime: Regime, known: set[Value]) -> list[Block]:
    """The networks that only a loss reads, and a formula for each term that is none of Keras's."""
    wanted: dict[Value, None] = {}
    for term in (term for objective in regime.objectives for term in objective.terms):
        found = stock_term(term)
        wanted[found[1] if found else term.value] = None
    needed = set(walk(wanted, known))
    results = [x for b in blocks if b.layer and b.layer.weights for x in b.outputs if x in needed]
    needed = set(walk(results, known))
    chosen = [block for block in blocks if needed.intersection(block.outputs)]
    edges = known.union(*(block.outputs for block in chosen))
    for value in (value for value in wanted if isinstance(value, Op) and value not in edges):
        ops = ops_of([value], edges)
        read = (x.of if isinstance(x, Size) else x for op in ops for x in op.inputs)
        inputs = [x for x in dict.fromkeys(read) if x in edges or isinstance(x, Input)]
        chosen.append(Block(value.name, tuple(ops), None, tuple(inputs), (value,)))
    return chosen


def _schedules(regime: Regime) -> list[str]:
    lines = []
    for recipe in filter(None, (optimizer.recipe for optimizer in regime.optimizers)):
        for rate in (recipe.settings or {}).values():
            if isinstance(rate, Formula):
                *steps, last = formula(ops_of([rate.rate]), [rate.rate], {rate.step: "step"})
                lines += [
                    f"the rate at each step of {rate.step.name} is",
                    *(f"  {line}" for line in (*steps, last)),
                ]
    return lines


def _shapes(blocks: Sequence[Block]) -> dict[str, list[int]]:
    """The saved shape of each weight. A constant is one if a layer takes it for one."""
    found = {}
    for block in blocks:
        claimed = {
            n for each in (block.layer.weights.values() if block.layer else ()) for n in each.names
        }
        for stored in (each for each in block.stored if "float" in each.dtype):
            arrays = stored.arrays or [np.broadcast_to(0, stored.shape)]
            for name, array in zip(stored.names, arrays, strict=False):
                if stored.kind != "constant" or name in claimed:
                    found[name] = list(array.shape)
    return found
