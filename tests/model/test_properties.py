"""Random graphs, spelled in many ways, simplify to the same function and lift to their layers."""

from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.model.holding import problems
from tests.model.spellings import SPELLINGS, Maker, v1
from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.running import run
from tfparity.graph.simplify.values import ops_of
from tfparity.model.lifting import lift

SHAPES = {2: (4,), 3: (3, 4), 4: (4, 5, 2)}
FEEDS = {"inference": {"training:0": False, "keep:0": 1.0}, "training": {"training:0": True}}


@dataclass
class Built:
    graph: tf.Graph
    values: dict
    used: list
    example: np.ndarray

    def simplified(self):
        return Simplified(self.graph.as_graph_def(), self.values, feeds=FEEDS)

    def raw(self, *, training):
        with self.graph.as_default(), v1.Session() as session:
            session.run(v1.global_variables_initializer())
            return session.run("y:0", {"x:0": self.example, "training:0": training, "keep:0": 1})


@contextmanager
def control_flow(*, functional):
    before = v1.control_flow_v2_enabled()
    switch = {True: v1.enable_control_flow_v2, False: v1.disable_control_flow_v2}
    switch[functional]()
    try:
        yield
    finally:
        switch[before]()


def build(rank, choose, length, *, modern):
    """A modern graph has resource variables and functions; an old one, references and frames."""
    with tf.Graph().as_default() as graph, control_flow(functional=modern):
        x, maker, used = v1.placeholder(tf.float32, (None, *SHAPES[rank]), "x"), Maker(modern), []
        for _ in range(length):
            used.append(choose([each for each in SPELLINGS if x.shape.rank in each.ranks]))
            with tf.name_scope(used[-1].build.__name__):
                # The softsign keeps one spelling from running into the next.
                x = tf.nn.softsign(used[-1].build(x, maker))
        tf.identity(x, "y")
    example = np.random.default_rng(0).normal(size=(3, *SHAPES[rank])).astype("float32")
    return Built(graph, maker.values, used, example)


@st.composite
def graphs(draw):
    rank, length = draw(st.sampled_from(list(SHAPES))), draw(st.integers(2, 5))
    return build(rank, lambda some: draw(st.sampled_from(some)), length, modern=draw(st.booleans()))


def assert_lifts_to_its_layers(built):
    network = lift(built.simplified(), ["x:0"], ["y:0"])
    softsign = ("Activation", {"activation": "softsign"})
    expected = [layer for each in built.used for layer in (*each.layers, softsign)]
    found = [block.layer for block in network.blocks]
    assert [layer and layer.kind for layer in found] == [kind for kind, _ in expected]
    for layer, (_, wanted) in zip(found, expected, strict=True):
        assert {key: layer.settings[key] for key in wanted} == wanted
    assert {op for block in network.blocks for op in block.ops} == set(ops_of(network.outputs))
    assert list(problems(network, {network.inputs[0]: built.example})) == []
    return network


def assert_computes_the_same(built, outputs, x):
    """Draws cannot be compared, so training is left out where a branch draws."""
    draws = any(each.build.__name__ == "dropout_in_a_branch" for each in built.used)
    keep = [
        each
        for op in ops_of(outputs)
        for each in op.inputs
        if getattr(each, "name", "") == "keep:0"
    ]
    for mode in ("inference",) if draws else ("inference", "training"):
        (got,) = run(outputs, {x: built.example, **dict.fromkeys(keep, 1.0)}, mode)
        np.testing.assert_allclose(got, built.raw(training=mode == "training"), atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("place", "spelling"), [*enumerate(SPELLINGS)], ids=repr)
def test_each_spelling_lifts_to_its_layers(place, spelling):
    built = build(
        spelling.ranks[place % len(spelling.ranks)], lambda _: spelling, 1, modern=place % 2 == 1
    )
    network = assert_lifts_to_its_layers(built)
    assert_computes_the_same(built, network.outputs, network.inputs[0])


@settings(max_examples=12, deadline=None, derandomize=True)
@given(graphs())
def test_a_random_graph_gives_its_blocks_back(built):
    assert_lifts_to_its_layers(built)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(graphs())
def test_the_simplified_graph_computes_what_the_raw_one_does(built):
    graph = built.simplified()
    assert_computes_the_same(built, [graph.value("y:0")], graph.value("x:0"))
    network = lift(graph, ["x:0"], ["y:0"])  # with its loops rewritten
    assert_computes_the_same(built, network.outputs, network.inputs[0])
