"""`tfparity port` on the example checkpoint: the files, the flags and the folder."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tfparity
from examples.old_data import readings
from tests.porting.porting import loaded, source_of
from tfparity.cli.main import main

CHECKPOINT = str(Path(__file__).parents[2] / "examples" / "checkpoint")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return tfparity.port(CHECKPOINT, tmp_path_factory.mktemp("port") / "pump")


def test_it_writes_two_files_and_proves_every_stage(report):
    assert report.equivalent
    assert not report.not_checked
    assert {file.name for file in Path(report.written).iterdir()} == {"model.keras", "model.py"}
    assert [*Path(report.written).parent.iterdir()] == [Path(report.written)]
    assert report.written not in str(sys.modules.get("model"))


def test_the_source_is_stock_and_marks_what_is_not_a_default(report):
    source = source_of(report)
    assert "tfparity" not in source
    assert "tensorflow" not in source
    assert "Keras's default is negative_slope=0.3.\n    x = layers.LeakyReLU(0.2)(x)" in source
    assert "kernel_regularizer=regularizers.L2(0.005)" in source


def test_the_saved_model_goes_on_where_tf1_stopped(report):
    model = loaded(report)
    signals, states = readings(200, seed=1000)
    assert model.optimizer.iterations == 200
    assert (model(signals).numpy().argmax(axis=1) == states).mean() > 0.9


def test_check_passes_with_the_printed_flags(report, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(sys.modules, "model", None)
    assert "--input signal:0" in report.guesses
    assert main(["check", CHECKPOINT, f"{report.written}/model.py:build", *report.flags]) == 0


@pytest.mark.slow
def test_an_all_stock_port_runs_on_jax(report, tmp_path):
    signals, _ = readings(8, seed=1)
    np.save(tmp_path / "signals.npy", signals)
    program = f"""
import sys
sys.modules["tensorflow"] = sys.modules["tfparity"] = None
import keras, numpy as np, model
saved = keras.saving.load_model("model.keras")
model.build().load_weights("model.keras")
np.save({str(tmp_path / "scores.npy")!r}, saved(np.load({str(tmp_path / "signals.npy")!r})))
"""
    settings = {**os.environ, "KERAS_BACKEND": "jax", "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([sys.executable, "-c", program], cwd=report.written, env=settings, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "scores.npy"), loaded(report)(signals), atol=1e-4)


def test_a_folder_that_holds_something_is_replaced_only_on_request(tmp_path, capsys):
    (tmp_path / "model.py").write_text("mine")
    (tmp_path / "notes.txt").write_text("kept")
    words = ["port", CHECKPOINT, "--out", str(tmp_path), "--json"]
    assert main(words) == 2
    assert "--overwrite" in json.loads(capsys.readouterr().out)["error"]
    assert (tmp_path / "model.py").read_text() == "mine"

    assert main([*words, "--overwrite"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["written"] == str(tmp_path)
    assert "update" in answer["checked"]
    assert "--output dense_1/BiasAdd:0" in answer["guesses"]
    assert "def build" in (tmp_path / "model.py").read_text()
    assert (tmp_path / "notes.txt").read_text() == "kept"


@pytest.mark.parametrize(("out", "words"), [("no/such", "does not exist"), ("file", "is a file")])
def test_a_bad_destination_is_refused_at_once(tmp_path, out, words):
    (tmp_path / "file").write_text("")
    with pytest.raises(tfparity.InputError, match=words):
        tfparity.port(CHECKPOINT, tmp_path / out)
