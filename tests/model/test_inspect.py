"""`inspect` reports what the programs in `tests/corpus/tf1/` wrote."""

import json
import shutil
from pathlib import Path

import pytest

import tfparity
from tests.corpus.cases import ARCHITECTURES, SAVED
from tests.sources import samples
from tests.sources.samples import v1
from tfparity.cli.main import main

ROOT = Path(__file__).parents[2]


def described(name):
    return tfparity.inspect(ARCHITECTURES[name].model)


def test_a_convolutional_network_in_full(capsys):
    assert main(["inspect", str(SAVED / "layers_cnn"), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    roles = {role: [t["name"] for t in summary[role]] for role in ("inputs", "labels", "modes")}
    assert roles == {"inputs": ["x:0"], "labels": ["y_:0"], "modes": ["is_training:0"]}
    assert summary["outputs"][0]["name"] == "softmax_tensor:0"
    assert summary["losses"] == ["sparse_softmax_cross_entropy_loss/value:0"]
    assert [(layer["kind"], layer["settings"]) for layer in summary["layers"]] == [
        ("convolution", {"strides": [1, 1], "padding": "SAME"}),
        ("batch norm", {"epsilon": 0.001, "momentum": 0.9, "activation": "Relu"}),
        ("MaxPool", {"ksize": [2, 2], "strides": [2, 2], "padding": "VALID"}),
        ("convolution", {"strides": [1, 1], "padding": "VALID", "activation": "Relu"}),
        ("dense", {"activation": "Relu"}),
        ("dropout", {"rate": 0.3}),
        ("dense", {"activation": "Softmax"}),
    ]
    (adam,) = summary["optimizers"]
    assert (adam["name"], adam["slots"], adam["steps"]) == ("Adam", ["Adam", "Adam_1"], 1000)
    assert adam["settings"]["learning_rate"] == 0.002


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_parameter_is_in_a_layer(name):
    summary = described(name)
    assert summary.other_weights == summary.missing == summary.refused == []
    assert summary.inputs
    assert summary.outputs


@pytest.mark.parametrize(
    ("name", "index", "kind", "settings"),
    [
        ("raw_mlp", 0, "dense", {"activation": "Relu", "penalty": "0.02 * l2_loss"}),
        ("raw_mlp", -1, "dense", {}),  # the softmax is the loss's
        ("batchnorm_mlp", 1, "batch norm", {"epsilon": 1e-3, "momentum": 0.9, "activation": "Elu"}),
        ("queue_regressor", 1, "layer norm", {"epsilon": 1e-12, "axes": [1]}),
        (
            "text_cnn",
            1,
            "1-D convolution",
            {"strides": [1], "padding": "VALID", "activation": "Tanh"},
        ),
        ("lstm_tagger", 1, "LSTM cell", {"forget_bias": 1.0}),
    ],
)
def test_layers_come_with_their_settings(name, index, kind, settings):
    layer = described(name).layers[index]
    assert (layer.kind, layer.settings) == (kind, settings)


def test_shadows_and_clipping_are_shown():
    shadow = described("slim_resnet").moving_averages["logits/weights"]
    assert shadow == "logits/weights/ExponentialMovingAverage"
    assert described("lstm_tagger").optimizers[0].settings["global_clipnorm"] == 0.1


def test_without_a_graph_slots_are_listed_but_not_counted(tmp_path):
    shutil.copytree(
        SAVED / "layers_cnn", tmp_path / "copy", ignore=shutil.ignore_patterns("*.meta")
    )
    summary = tfparity.inspect(tmp_path / "copy")
    assert summary.variables["dense/kernel/Adam"] == [36, 12]
    assert summary.parameters == described("layers_cnn").parameters == 603


def test_weights_outside_the_network_or_the_checkpoint_are_named(tmp_path):
    def build():
        samples.network(samples.inputs())
        samples.variable("spare", 2)

    def all_but_the_first():
        return v1.train.Saver(v1.global_variables()[1:])

    summary = tfparity.inspect(samples.save(tmp_path / "model", build, saver=all_but_the_first))
    assert (summary.missing, summary.other_weights) == (["W1"], ["spare"])


def printed(capsys, path):
    assert main(["inspect", str(path)]) == 0
    return " ".join(capsys.readouterr().out.split())


def test_blocks_have_edges_shapes_and_weights(capsys):
    assert main(["inspect", str(SAVED / "lstm_tagger"), "--json"]) == 0
    blocks = json.loads(capsys.readouterr().out)["blocks"]
    names = {block["name"] for block in blocks}
    assert len(names) == len(blocks)
    assert all(edge in names or ":" in edge for block in blocks for edge in block["inputs"])
    lstm = next(block for block in blocks if "cell.bias" in "".join(block["weights"]))
    steps = [step for weight in lstm["weights"].values() for step in weight["steps"]]
    assert "take the gates [0, 2, 1, 3] and add [0.0, 1.0, 0.0, 0.0]" in steps
    assert "mask" in lstm["arguments"]


def test_repeats_are_folded_and_skip_connections_named(tmp_path, capsys):
    def build():
        x = v1.placeholder("float32", [None, 4], "x")
        for i in range(12):
            with v1.name_scope(f"unit_{i}"):
                hidden = x @ samples.variable("kernel", 4, 4) + samples.variable("bias", 4)
                x = x + hidden * 0.5 * (1 + v1.erf(hidden / 2**0.5))

    shown = printed(capsys, samples.save(tmp_path / "model", build))
    assert shown.count("Dense(units=4), gelu [?, 4]") == 1
    assert "Add() [?, 4] <- x:0, above" in shown
    assert "the 2 rows above stand 12 times in all, up to unit_11/" in shown


def test_features_come_in_order_with_their_vocabularies_and_buckets(tmp_path, capsys):
    def build():
        columns = v1.feature_column
        features = {
            "job": v1.placeholder("string", [None], "job"),
            "age": v1.placeholder("float32", [None], "age"),
        }
        job = columns.categorical_column_with_vocabulary_list("job", ["cook", "pilot"])
        age = columns.bucketized_column(columns.numeric_column("age"), [18, 65])
        x = columns.input_layer(features, [columns.indicator_column(job), age])
        v1.matmul(x, samples.variable("kernel", 5, 2))

    shown = printed(capsys, samples.save(tmp_path / "model", build))
    assert "BucketColumn(boundaries=[18.0, 65.0])) [?, 3] <- age:0" in shown
    assert "VocabularyColumn(vocabulary=['cook', 'pilot'])) [?, 2] <- job:0" in shown
    assert "Concatenate() [?, 5] <- input_layer/age_bucketized" in shown


def test_both_players_of_a_gan_are_shown_with_their_optimizers():
    summary = tfparity.inspect(ROOT / "examples/guide/gan/saved")
    assert summary.results == ["fake:0"]
    assert len(summary.optimizers) == sum("Adam(" in line for line in summary.training) == 2
    assert any(block.only_in_training and block.weights for block in summary.blocks)


def test_a_loss_of_its_own_is_a_formula(tmp_path, capsys):
    def build():
        x, y = (v1.placeholder("float32", [None, 2], name) for name in "xy")
        error = v1.matmul(x, samples.variable("kernel", 2, 2), name="guess") - y
        loss = v1.reduce_mean(v1.sqrt(error**2 + 0.25), name="loss")
        v1.train.GradientDescentOptimizer(0.1).minimize(loss)

    shown = printed(capsys, samples.save(tmp_path / "model", build))
    assert "Mean(Sqrt(Square(x1 - x2) + 0.25), [0, 1]) <- kernel, y:0" in shown
