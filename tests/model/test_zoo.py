"""Other people's models lift whole, and to layers that compute what their ops do."""

import json
from contextlib import closing

import numpy as np
import pytest

import tfparity
from tests.corpus.cases import ARCHITECTURES
from tests.model.holding import problems
from tfparity.graph.modes import read_feeds
from tfparity.graph.runner import GraphRunner
from tfparity.graph.simplify.running import run
from tfparity.model.lifting import lift
from tfparity.model.opening import simplify
from tfparity.sources.files import read_model

pytestmark = pytest.mark.slow


def zoo(shared):
    folder = shared / "zoo" / "tf1"
    for name, entry in json.loads((folder / "index.json").read_text()).items():
        yield name, entry, f"{folder / name}/{entry['model']}", folder / name / "expected.npz"


def test_layers_and_simplified_graphs_match_the_record_of_tensorflow_1(shared):
    for name, entry, path, record in zoo(shared):
        with closing(GraphRunner(read_model(path)).fed_at(entry["inputs"])) as runner:
            inputs, outputs = [*map(runner.find, entry["inputs"])], entry["outputs"]
            feeds = {"inference": read_feeds(runner, entry["feeds"])}
            graph = simplify(runner, inputs, outputs, feeds)
            network = lift(graph, inputs, outputs, trains=entry["trains"])
        arrays = np.load(record)
        given = {x: arrays[f"input_{i}"] for i, x in enumerate(network.inputs)}
        for i, got in enumerate(run(network.outputs, given, "inference")):
            wanted = arrays[f"output_{i}"]
            np.testing.assert_allclose(got, wanted, atol=1e-4 * np.abs(wanted).max(), err_msg=name)
        assert list(problems(network, given)) == [], name
        generic = [block for block in network.blocks if block.layer is None]
        assert not (entry["plain"] and any(block.stored for block in generic)), name


def assert_accounts_for_each_op(summary):
    assert summary.blocks, summary.notes
    blocks = [block for block in summary.blocks if not block.only_in_training]
    listed = [*(op for block in blocks for op in block.ops), *summary.folded, *summary.dead]
    assert len(listed) == len(set(listed))
    with closing(GraphRunner(read_model(summary.path))) as runner:
        inputs = {runner.flow[each.name].name for each in summary.inputs if not each.note}
        assert runner.flow.needed(summary.results, inputs) <= set(listed)
        lost = {runner.flow[name].op for name in summary.dead}
        assert lost.isdisjoint(["MatMul", "Conv2D", "DepthwiseConv2dNative"]), summary.path
        return [runner.flow.origin(tensor).name for tensor in summary.results], runner


def test_inspect_accounts_for_each_op_and_guesses_nine_ends_in_ten(shared):
    right = []
    for _, entry, path, _ in zoo(shared):
        summary = tfparity.inspect(path)
        found, runner = assert_accounts_for_each_op(summary)
        inputs = {each.name for each in summary.inputs if not each.note}
        wanted = [runner.flow.origin(tensor).name for tensor in entry["outputs"]]
        right.append(found[0] in wanted and inputs == set(map(runner.find, entry["inputs"])))
    assert sum(right) >= 0.9 * len(right)


def test_inspect_accounts_for_each_op_of_the_published_models_and_the_corpus(shared):
    for path in [*(shared / "tf1").iterdir(), *(each.model for each in ARCHITECTURES.values())]:
        summary = tfparity.inspect(path)
        if summary.kind != "checkpoint without a graph":
            assert_accounts_for_each_op(summary)
