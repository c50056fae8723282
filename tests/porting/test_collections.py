"""Port whole collections of models: other people's, the corpus, the faults and the twins."""

import gzip
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import tfparity
from tests.porting.porting import loaded, source_of
from tfparity.checking.options import Options
from tfparity.pairs.catalogue import PAIRS
from tfparity.sources.files import read_model
from tfparity.tasks.porting.subject import open_subject

CORPUS = Path(__file__).parents[1] / "corpus" / "saved"
COSTLY = "gat-graph-attention"  # it takes as long as all the others together
# Its graph has only a training mode, so its record has the batch's statistics.
RECORDED_IN_TRAINING = "pointer-net-tsptw"
# It runs each port as its user would, with nothing of the checker's imported.
USER = """
import importlib, json, sys
import keras, numpy as np, tensorflow as tf
errors = {}
for folder, (record, order, training) in json.loads(sys.argv[1]).items():
    sys.path.insert(0, folder)
    sys.modules.pop("model", None)
    importlib.import_module("model")
    model, record = keras.saving.load_model(f"{folder}/model.keras"), np.load(record)
    inputs = [tf.constant(record[f"input_{i}"]) for i in order or range(len(model.inputs))]
    outputs = keras.tree.flatten(model(inputs if inputs[1:] else inputs[0], training=training))
    wanted = [record[f"output_{i}"] for i in range(len(outputs))]
    pairs = zip(wanted, outputs)
    errors[folder] = max(float(abs(a - b.numpy()).max() / abs(a).max()) for a, b in pairs)
assert "tfparity.checking" not in sys.modules
print(json.dumps(errors))
"""


def index(zoo):
    entries = json.loads((zoo / "index.json").read_text())
    return entries if isinstance(entries, dict) else {entry["name"]: entry for entry in entries}


def attempt(model, out, **options):
    """The report of a port that was written, or None."""
    try:
        report = tfparity.port(model, out, **options)
    except tfparity.InputError as error:
        print(model, error)
        return None
    return report if report.written else print(model, report)


def has_graph(model):
    return read_model(model).graph_def is not None


def guessed_order(model, entry):
    """The record's number for each input, if `port` picks the record's ends by itself."""
    subject = open_subject(read_model(model), Options())
    with closing(subject.runner) as runner:
        inputs = [*map(runner.find, entry["inputs"])]
        outputs = [[*map(runner.flow.origin, x)] for x in (subject.outputs, entry["outputs"])]
    if set(inputs) == set(subject.inputs) and outputs[0] == outputs[1]:
        return [*map(inputs.index, subject.inputs)]
    return None


def assert_match_their_records(zoo, reports, orders):
    records = {
        report.written: (
            str(zoo / name / "expected.npz"),
            orders.get(name),
            name == RECORDED_IN_TRAINING,
        )
        for name, report in reports.items()
    }
    command = [sys.executable, "-c", USER, json.dumps(records)]
    errors = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert {folder: error for folder, error in errors.items() if not error < 1e-3} == {}


def ported_zoo(shared, folder, chosen):
    """The reports, and for each model that needed no flags the order of its inputs."""
    zoo = shared / "zoo" / "tf1"
    entries = {name: entry for name, entry in index(zoo).items() if chosen(name)}
    reports, orders = {}, {}
    for name, entry in entries.items():
        model = f"{zoo / name}/{entry['model']}"
        ends = {"inputs": entry["inputs"], "output": entry["outputs"], "feed": entry["feeds"]}
        order = guessed_order(model, entry)
        if report := attempt(model, folder / name, **({} if order else ends)):
            reports[name], orders[name] = report, order
    assert list(reports) == list(entries)
    assert_match_their_records(zoo, reports, orders)
    plain = [name for name, entry in entries.items() if entry["plain"]]
    assert [name for name in plain if "raw_ops" in source_of(reports[name])] == []
    return reports, orders


@pytest.mark.slow
def test_the_zoo_of_tf1(shared, tmp_path):
    reports, orders = ported_zoo(shared, tmp_path, lambda name: name != COSTLY)
    assert len(reports) == 27
    assert sum(map(bool, orders.values())) >= 24
    assert sum("update" in report.checked for report in reports.values()) >= 15


@pytest.mark.thorough
def test_the_costly_model_of_the_zoo(shared, tmp_path):
    reports, orders = ported_zoo(shared, tmp_path, lambda name: name == COSTLY)
    assert all(orders.values())
    assert all("update" in report.checked for report in reports.values())


@pytest.mark.thorough
@pytest.mark.parametrize("name", sorted(path.stem for path in CORPUS.glob("*.npz")))
def test_the_corpus_ports_with_no_flags(name, tmp_path):
    assert tfparity.port(CORPUS / name, tmp_path / name).written


@pytest.mark.thorough
@pytest.mark.parametrize("name", PAIRS)
def test_each_twin_ports_with_its_training(name, tmp_path):
    table = {"numbers": {"age": (30.0, 12.0)}, "categories": {"deck": ["A", "B"]}}
    initializer = PAIRS[name].tf1(**(table if PAIRS[name].table else {})).initializer
    with tf.Session(graph=initializer.graph) as session:
        session.run(initializer)
        report = tfparity.port(session, tmp_path / name)
    assert report.written, report
    # Its masks are a function of the step count, which Keras's dropout cannot be shown to match.
    assert name == "mlp_dropout" or not report.not_checked, report


@pytest.mark.thorough
def test_the_published_models_port_with_no_flags(shared, tmp_path):
    for model in filter(has_graph, (shared / "tf1").iterdir()):
        assert tfparity.port(model, tmp_path / model.name).written


@pytest.mark.thorough
def test_the_graphs_of_the_faults_port_with_no_flags(shared, tmp_path):
    cases = sorted((shared / "faults").glob("*/case.json"))
    models = {
        file.parent / each["model"] for file in cases for each in json.loads(file.read_text())
    }
    models = sorted(filter(has_graph, models))
    assert [x for i, x in enumerate(models) if not attempt(x, tmp_path / f"port_{i}")] == []


@pytest.mark.slow
def test_a_published_cnn_scores_as_in_tf1(shared, tmp_path):
    def read(name, header):
        content = gzip.decompress((shared / "data" / "mnist" / name).read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 784)[:2000] / np.float32(255)
    labels = read("t10k-labels-idx1-ubyte.gz", 8)[:2000]
    report = tfparity.port(shared / "tf1" / "mnist-cnn-layers", tmp_path / "cnn")
    assert "from the saved state" in report.checked["update"]
    assert (
        np.mean(loaded(report).predict(images, 250, verbose=0).argmax(axis=1) == labels) == 0.9845
    )
