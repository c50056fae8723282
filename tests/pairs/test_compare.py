"""`tfparity compare`, on pairs that agree and on pairs made to differ."""

import json
import re

import keras
import pytest
from tfparity.reference import classifier

import tfparity
from tests.runs.make_fixtures import FIXTURES
from tfparity.cli.main import main
from tfparity.pairs import comparison
from tfparity.pairs.catalogue import PAIRS

OWN_DATA = FIXTURES / "format_1"


def compared(capsys, *words):
    status = main(["compare", *map(str, words), "--json"])
    return status, json.loads(capsys.readouterr().out)


@pytest.mark.slow
def test_all_agree_and_learn_on_the_bundled_data(capsys):
    status, result = compared(capsys)
    verdicts = [(pair["name"], pair["equivalent"]) for pair in result["pairs"]]
    assert (status, verdicts) == (0, [(name, True) for name in PAIRS])
    for pair in result["pairs"]:
        assert not pair["not_checked"]
        assert None not in pair["largest_errors"].values()
        assert pair["tf1"]["accuracy"] > 0.3  # chance is 0.1 on the images
        assert pair["tf2"]["accuracy"] == pytest.approx(pair["tf1"]["accuracy"], abs=0.02)


def test_both_sides_train_alike_from_one_start(capsys):
    status, result = compared(capsys, "mlp_dropout")
    [pair] = result["pairs"]
    assert (status, pair["not_checked"]) == (0, {})
    assert pair["tf1"]["accuracy"] > 0.5
    assert pair["tf2"]["accuracy"] == pytest.approx(pair["tf1"]["accuracy"], abs=0.005)


def test_a_planted_fault_is_shown_and_exits_1(capsys, monkeypatch):
    monkeypatch.setattr(comparison, "INDEPENDENT_ROWS", 64)
    monkeypatch.setattr(classifier, "adam", keras.optimizers.Adam)
    assert main(["compare", "softmax", "mlp_shallow"]) == 1
    output = capsys.readouterr().out
    assert re.search(r"softmax .* equivalent", output)
    assert re.search(r"mlp_shallow .* DIFFERENT", output)
    assert "Fashion-MNIST" in output
    assert "epsilon" in output


def test_a_table_of_ones_own_chooses_the_table_model(capsys, monkeypatch):
    monkeypatch.setattr(comparison, "INDEPENDENT_ROWS", 64)
    status, result = compared(capsys, "--data", OWN_DATA / "fruit.csv", "--label", "kind")
    [pair] = result["pairs"]
    assert (status, pair["name"], pair["equivalent"]) == (0, "titanic", True)
    assert "fruit.csv" in pair["data"]


def test_images_of_ones_own_from_python():
    [result] = tfparity.compare(["softmax"], data=OWN_DATA / "stripes.npz", seed=3)
    assert result.equivalent
    assert "stripes.npz" in result.data


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["resnet"], "no pair named 'resnet'"),
        (["--seed", "-1"], "--seed must lie"),
        (["cnn", "--data", OWN_DATA / "fruit.csv"], "is not image data"),
    ],
)
def test_usage_errors(capsys, words, cause):
    status, result = compared(capsys, *words)
    assert status == 2
    assert cause in result["error"]


def test_a_crash_is_not_mistaken_for_a_difference(capsys, monkeypatch):
    monkeypatch.setattr(comparison, "_compare", lambda *_: 1 / 0)
    status, result = compared(capsys, "softmax")
    assert status == 2
    assert "ZeroDivisionError" in result["error"]
