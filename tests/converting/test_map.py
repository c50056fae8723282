"""`--map` fills a port from a checkpoint that has no graph."""

import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfparity
from tests.corpus import by_hand
from tests.corpus.cases import SAVED
from tests.sources import samples
from tests.sources.samples import WEIGHTS
from tfparity.errors import InputError


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return samples.save(tmp_path_factory.mktemp("tf1") / "model", write_meta_graph=False)


def saved_values(prefix):
    reader = tf.train.load_checkpoint(str(prefix))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def weights_after(prefix, port, weight_map, folder):
    report = tfparity.convert(prefix, port, folder / "model.keras", weight_map=weight_map)
    assert report.written, str(report)
    assert not report.equivalent
    return keras.saving.load_model(report.written).get_weights()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_map_file_pairs_by_name(prefix, tmp_path, encoding):
    path = tmp_path / "map.json"
    path.write_text(json.dumps({key: f"{name}:0" for key, name in WEIGHTS.items()}), encoding)
    expected = [saved_values(prefix)[name] for name in WEIGHTS.values()]
    np.testing.assert_equal(weights_after(prefix, samples.port, path, tmp_path), expected)


def test_an_entry_can_cut_and_transpose_and_the_rest_can_be_ignored(prefix, tmp_path):
    port = keras.Sequential([keras.Input([2]), keras.layers.Dense(4, use_bias=False)])
    weight_map = {
        "kernel": {"from": "W1", "columns": [1, 3], "transpose": True},
        "ignore": ["W2", "b*"],
    }
    expected = [saved_values(prefix)["W1"][:, 1:3].T]
    np.testing.assert_equal(weights_after(prefix, port, weight_map, tmp_path), expected)
    left_out = tfparity.convert(prefix, port, tmp_path / "b.keras", weight_map=weight_map).left_out
    assert left_out["W2"] == "the map does not name it"
    assert left_out.keys() == saved_values(prefix).keys() - {"W1"}


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_a_recurrent_layer_gets_its_gates_in_order(tmp_path, cell):
    if cell == "lstm":
        model, scope, parts = "lstm_tagger", "rnn/lstm_cell", [""]
        layers = [keras.Input([None, 4]), keras.layers.LSTM(5, name="rnn")]
    else:
        model, scope, parts = (
            "gru_classifier",
            "bidirectional_rnn/fw/gru_cell",
            ["/gates", "/candidate"],
        )
        layers = [keras.Input([None, 3]), keras.layers.GRU(4, reset_after=False, name="rnn")]
    copy = shutil.copytree(
        SAVED / model, tmp_path / "copy", ignore=shutil.ignore_patterns("*.meta")
    )
    names = [f"{scope}{part}/{role}" for part in parts for role in ("kernel", "bias")]
    weights = weights_after(copy, keras.Sequential(layers), {"rnn": names, "ignore": "*"}, tmp_path)
    np.testing.assert_equal(
        weights, getattr(by_hand, cell)(scope, saved_values(copy / "model.ckpt"))
    )


def test_a_weight_left_out_is_a_finding_on_each_side(prefix, tmp_path):
    partial_map = {key: name for key, name in WEIGHTS.items() if name != "b1"}
    report = tfparity.convert(prefix, samples.port, tmp_path / "a.keras", weight_map=partial_map)
    assert [(f.layer, f.tf1_op) for f in report.findings] == [("hidden", None), (None, "b1")]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hidden/kernel = W1", "as JSON"),
        ('["W1"]', "must be a JSON object"),
        ('{"out/bias": "b1", "out/bias": "b2"}', "names out/bias twice"),
        ('{"W1": "hidden/kernel"}', "wrong way round"),
        ('{"kernel": "W1"}', "fits 2 of the port's weights"),
        ('{"hidden/kernel": "w1"}', "none of TF1's variables; the nearest: .*W1"),
        ('{"hidden/kernel": "W2"}', r"has shape \(4, 5\), but W2 gives \(5, 3\)"),
        ('{"hidden/kernel": {"from": "W1", "transpose": true}}', r"gives \(5, 4\)"),
        ('{"hidden/kernel": {"from": "W1", "transpose": "no"}}', "wrong type"),
        ('{"hidden/kernel": {"from": "W1", "gates": "ifco"}}', "takes transpose and columns"),
        ('{"hidden/kernel": null}', "needs a TF1 variable's name"),
    ],
)
def test_a_faulty_map_is_explained(prefix, tmp_path, text, cause):
    (tmp_path / "map.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        tfparity.convert(
            prefix, samples.port, tmp_path / "a.keras", weight_map=tmp_path / "map.json"
        )


def test_without_a_graph_nothing_is_guessed_or_checked(prefix, tmp_path):
    with pytest.raises(InputError, match=r'--map FILE.*\{"hidden/kernel": "W1"\}'):
        tfparity.convert(prefix, samples.port, tmp_path / "a.keras")
    with pytest.raises(InputError, match="no graph"):
        tfparity.check(prefix, samples.port, weight_map=WEIGHTS)
