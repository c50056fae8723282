"""A file's graph runs and trains as the Keras that saved it did."""

import json
import runpy
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
import tf_keras

import tfparity
from tfparity.errors import InputError
from tfparity.graph.runner import GraphRunner
from tfparity.sources.files import read_model

SAVED = Path(__file__).parent / "saved"
FILES = [
    *(f"keras224/{name}.h5" for name in ("penalized", "tagger", "towers")),
    *(f"tf215/{name}" for name in ("penalized.h5", "images.h5", "towers")),
    pytest.param("keras224/masked.h5", marks=pytest.mark.slow),
    pytest.param("tf215/masked.keras", marks=pytest.mark.slow),
]


def outputs(model, record, steps=0):
    """In inference, after so many steps on the recorded batch."""
    runner, state = GraphRunner(model), dict(model.values)
    feeds = {t: record[f"input_{i}"] for i, t in enumerate(model.signature_inputs.values())}
    for _ in range(steps):
        labels = {t: record[f"labels_{i}"] for i, t in enumerate(model.compiled.labels)}
        mode = {"keras_learning_phase:0": True} if "keras_learning_phase" in runner.flow else {}
        state |= runner.run([], feeds | labels | mode, state, model.collections["train_op"])
    return list(runner.run(list(model.signature_outputs.values()), feeds, state).values())


def assert_as_recorded(found, record, stage="output", tolerance=1e-5):
    for index, array in enumerate(found):
        np.testing.assert_allclose(array, record[f"{stage}_{index}"], atol=tolerance)


@pytest.mark.parametrize("name", FILES)
def test_it_runs_and_trains_on_as_its_own_keras_did(name):
    model, record = read_model(SAVED / name), np.load((SAVED / name).with_suffix(".npz"))
    assert not model.notes
    assert np.abs(record["trained_0"] - record["output_0"]).max() > 5e-5
    assert_as_recorded(outputs(model, record), record)
    assert_as_recorded(outputs(model, record, steps=3), record, "trained")


def test_old_resizing_and_batch_norm_are_as_keras_2_2_had_them():
    model, record = read_model(SAVED / "keras224/images.h5"), np.load(SAVED / "keras224/images.npz")
    assert_as_recorded(outputs(model, record), record)
    assert "counters that it did not save" in model.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["keras224/penalized.h5", "tf215/towers"])
def test_a_port_is_written_in_stock_layers_and_trains_on(name, tmp_path):
    report = tfparity.port(SAVED / name, tmp_path / "port")
    assert report.equivalent
    assert set(report.blocks.values()) == {"layer"}
    assert "step count 2" in report.carried
    assert "tf_keras" not in (tmp_path / "port" / "model.py").read_text()


def test_adapted_statistics_become_the_settings_of_a_stock_layer(tmp_path):
    normalization = tf_keras.layers.Normalization()
    normalization.adapt(np.array([[0.0, 1.0], [4.0, 7.0]]))
    layers = [tf_keras.Input([2]), normalization, tf_keras.layers.Dense(1)]
    tf_keras.Sequential(layers).save(tmp_path / "old.keras")
    assert tfparity.port(tmp_path / "old.keras", tmp_path / "port").equivalent
    source = (tmp_path / "port" / "model.py").read_text()
    assert "layers.Normalization(mean=(2.0, 4.0), variance=(4.0, 9.0))" in source


@pytest.mark.slow
@pytest.mark.parametrize(
    ("optimizer", "trains_table"),
    [
        (lambda: tf_keras.optimizers.AdamW(weight_decay=0.1), True),
        (lambda: tf_keras.optimizers.legacy.RMSprop(momentum=0.9), False),
    ],
)
def test_an_optimizer_gets_its_counterpart(optimizer, trains_table, tmp_path):
    table = tf_keras.layers.Embedding(4, 2, trainable=trains_table)
    old = tf_keras.Sequential([tf_keras.Input([3]), table, tf_keras.layers.Dense(1)])
    old.compile(optimizer(), "mse")
    old.train_on_batch(np.ones((2, 3)), np.ones((2, 3, 1)))
    old.save(tmp_path / "old.h5")
    report = tfparity.port(tmp_path / "old.h5", tmp_path / "port")
    assert "step count 1" in (report.carried or ""), str(report)


def test_an_optimizer_that_averages_the_weights_costs_only_the_training(tmp_path):
    old = tf_keras.Sequential([tf_keras.Input([3]), tf_keras.layers.Dense(1)])
    old.compile(tf_keras.optimizers.Adam(use_ema=True), "mse")
    old.save(tmp_path / "old.keras")
    assert "`use_ema`" in read_model(tmp_path / "old.keras").notes[0]


PORTED = [
    *("basic_pitch", "delivery_h5", "ecg_bilstm", "fraud_autoencoder", "garnet_mlp"),
    *("gesture_mlp", "mini_xception", "reversi", "tiny_kws", "tiny_resnet", "traffic_gru"),
    "wheelslip_lstm",
]
REFUSED = {
    "char_lstm": "Keras 1",
    "keras2cpp_cnn": "Keras 1",
    "megnet": "--objects FILE.py: .*softplus2.*MEGNetLayer.*Set2Set",
    "delivery_ckpt": "--old-model",
    "m3gnet": "--old-model",
    "textgenrnn": "--old-model",
}


def in_zoo(shared, name):
    entry = json.loads((shared / "zoo/keras2/index.json").read_text())[name]
    return shared / "zoo/keras2" / name / entry["model"], entry


@pytest.mark.slow
@pytest.mark.parametrize("name", PORTED)
def test_the_zoo_ports_with_no_flags(shared, name, tmp_path):
    path, entry = in_zoo(shared, name)
    export = tmp_path / "export" if "savedmodel" in entry["format"] else None
    report = tfparity.port(path, tmp_path / name, export=export)
    assert report.equivalent
    assert bool(report.exported) == bool(export)
    if not entry["custom_code"]:
        assert set(report.blocks.values()) == {"layer"}
        assert bool(report.carried) == entry["optimizer_state"]

    with mock.patch.dict(keras.saving.get_custom_objects()):
        runpy.run_path(str(tmp_path / name / "model.py"))
        port = keras.saving.load_model(tmp_path / name / "model.keras")
    record = np.load(path.parent / "expected.npz")
    assert_as_recorded(keras.tree.flatten(port(record["input_0"])), record, tolerance=1e-3)


@pytest.mark.parametrize("name", REFUSED)
def test_the_rest_of_the_zoo_is_told_what_to_supply(shared, name, tmp_path):
    with pytest.raises(InputError, match=REFUSED[name]):
        tfparity.port(in_zoo(shared, name)[0], tmp_path / name)
