"""`inspect` reports what the programs in `tests/corpus/tf1/` wrote."""

import json
import shutil

import pytest

import tfparity
from tests.corpus.cases import ARCHITECTURES, SAVED
from tests.sources import samples
from tfparity.cli.main import main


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
        return samples.v1.train.Saver(samples.v1.global_variables()[1:])

    summary = tfparity.inspect(samples.save(tmp_path / "model", build, saver=all_but_the_first))
    assert (summary.missing, summary.other_weights) == (["W1"], ["spare"])
