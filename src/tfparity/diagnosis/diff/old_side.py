"""The old graph as steps, with its values on one batch."""

from collections.abc import Mapping, Sequence
from copy import replace

import numpy as np
import tensorflow as tf

from tfparity.checking.rig import Rig
from tfparity.checking.samples.batches import Batch
from tfparity.checking.samples.states import jitter
from tfparity.diagnosis.diff.steps import Side, evaluate, steps_of
from tfparity.graph.flow import Array
from tfparity.graph.noise import RANDOM, Noise
from tfparity.graph.runner import State
from tfparity.graph.simplify.graph import MODES
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Mode, Op, Value, ops_of, stored_in, with_bodies
from tfparity.measure import ROUNDING
from tfparity.model.declared.proposals import RECURRENT, proposals
from tfparity.model.lifting import lift
from tfparity.model.opening import simplify


def read_old(
    rig: Rig, ends: Sequence[str], batch: Batch, state: State, mode: Mode, opened: Sequence[str]
) -> tuple[Side, dict[Value, Array]]:
    """Also gives the edges' values with the weights moved by a rounding, to tell their noise."""
    runner, training = rig.old.runner, mode == "training"
    feeds = rig.feeds(batch, training=training)
    labels = [*rig.setup.training_inputs, *(label.tensor for label in rig.setup.generator.labels)]
    fed = {name: feeds.pop(name) for name in (*rig.old.ends.inputs, *labels) if name in feeds}
    graph = simplify(runner, list(fed), ends, dict.fromkeys(MODES, feeds), state)
    # A Keras 2 file says what its loops are. Its other layers would hide their activations.
    declared = proposals(runner.model, graph)
    loops = {edge: layer for edge, layer in declared.items() if RECURRENT.fullmatch(layer.kind)}
    network = lift(graph, list(fed), ends, trains=training, proposed=loops)
    ops = ops_of(network.outputs)

    random = [op for op in with_bodies(ops) if op.type in RANDOM and op.name in runner.flow]
    plain = {op: f"{op.name}:0" for op in random if runner.flow.fetchable(runner.flow[op.name])}
    fetched = rig.run_old([*ends, *plain.values()], batch, state, training=training)
    drawn: dict[Value, Array] = {op: fetched[name] for op, name in plain.items()}
    drawn |= draws(runner.noise, {op: op.name for op in random if op not in plain})

    def constants(arrays: State) -> dict[Value, Array]:
        return {**drawn, **{each: holding(each, arrays) for each in stored_in(ops)}}

    steps = steps_of(network, constants(state), mode, opened)
    given = dict(zip(network.inputs, fed.values(), strict=True))
    edges = [edge for step in steps for edge in step.outputs]
    values, moved = (
        given | dict(zip(edges, evaluate(edges, given | constants(arrays), mode), strict=True))
        for arrays in (state, jitter(state, rig.setup.links, ROUNDING, 0))
    )
    return Side(steps, network.inputs, network.outputs, values, state), moved


def holding(stored: Stored, arrays: Mapping[str, Array]) -> Array:
    """Its value with these weights. Those of a frozen graph are constants."""
    own = zip(stored.names, stored.arrays, strict=True)
    value = replace(stored, arrays=tuple(arrays.get(name, saved) for name, saved in own)).value
    assert value is not None
    return value


def draws(noise: Noise, sites: Mapping[Op, str]) -> dict[Value, Array]:
    """What these ops drew in the last run. In a loop, each step has the same numbers."""
    return {
        op: noise.draw(site, op.type, tf.as_dtype(op.dtype), np.array(noise.drawn[site][0]))
        for op, site in sites.items()
        if noise.drawn.get(site)
    }
