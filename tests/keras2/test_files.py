"""Every form of a Keras 2 file gives the same model, and none of them is trusted."""

import json
import shutil
import sys
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tfparity
from tests.keras2.test_records import SAVED, assert_as_recorded, outputs
from tfparity.errors import InputError
from tfparity.sources.files import read_model

PENALIZED, ARCHIVE = SAVED / "keras224/penalized.h5", SAVED / "tf215/masked.keras"
OBJECTS = """
from keras import backend as K
def bent(x): return x * K.tanh(x)
def third(x): return x / 3
"""
BUILDER = """
from keras.layers import GRU, LSTM, Bidirectional, Dense, Embedding
from tensorflow import keras
def build():
    layers = [Embedding(9, 4, mask_zero=True, input_length=5)]
    layers += [Bidirectional(LSTM(3, return_sequences=True)), GRU(3)]
    return keras.Sequential([*layers, Dense(1, activation="sigmoid")])
"""


def assert_reads_as(path, original, steps=0, **supplied):
    record = np.load(original.with_suffix(".npz"))
    found = outputs(read_model(path, **supplied), record, steps)
    assert_as_recorded(found, record, "trained" if steps else "output")


@pytest.fixture
def copy(tmp_path):
    return shutil.copyfile(PENALIZED, tmp_path / "model.h5")


def edit_config(path, change):
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        change(config["config"]["layers"])
        file.attrs["model_config"] = json.dumps(config)


def split(original, folder, names=("net-architecture.json", "net-weights.h5"), encoding="utf-8"):
    with h5py.File(original) as file, h5py.File(folder / names[1], "w") as weights:
        config = json.loads(file.attrs["model_config"])
        (folder / names[0]).write_text(json.dumps(config, indent=1), encoding, newline="\r\n")
        weights.attrs.update(file["model_weights"].attrs)
        for name in file["model_weights"]:
            file.copy(f"model_weights/{name}", weights)


def repack(path, change):
    with zipfile.ZipFile(ARCHIVE) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in change({name: old.read(name) for name in old.namelist()}).items():
            new.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("", "utf-8"), ("net-architecture.json", "utf-16"), ("net-weights.h5", "utf-8-sig")],
)
def test_json_and_weights_are_named_by_either_or_their_folder(tmp_path, name, encoding):
    split(PENALIZED, tmp_path, encoding=encoding)
    (tmp_path / "vocabulary.json").write_text('{"a": 1}')
    assert_reads_as(tmp_path / name, PENALIZED)


def test_json_between_two_sets_of_weights_is_ambiguous(tmp_path):
    split(PENALIZED, tmp_path, ("net.json", "epoch1.h5"))
    shutil.copy(tmp_path / "epoch1.h5", tmp_path / "epoch2.h5")
    with pytest.raises(InputError, match=r"epoch1\.h5, epoch2\.h5"):
        read_model(tmp_path / "net.json")


def test_hdf5_is_known_under_any_name(tmp_path):
    assert_reads_as(shutil.copyfile(PENALIZED, tmp_path / "model.keras"), PENALIZED)


def test_an_archive_may_have_the_backslashes_of_windows(tmp_path):
    def as_on_windows(members):
        (tmp_path / "w.h5").write_bytes(members["model.weights.h5"])
        with h5py.File(tmp_path / "w.h5", "r+") as file:
            for name in list(file["layers"]):
                file.move(f"layers/{name}", f"layers\\{name}")
        return members | {"model.weights.h5": (tmp_path / "w.h5").read_bytes(), "../out": b"x"}

    (tmp_path / "in").mkdir()
    assert_reads_as(repack(tmp_path / "in" / "model.keras", as_on_windows), ARCHIVE)
    assert not (tmp_path / "out").exists()


def test_a_lambda_and_a_function_are_named_and_then_supplied(tmp_path, monkeypatch):
    path = SAVED / "keras224/own_code.h5"
    monkeypatch.setattr("tf_keras.src.utils.generic_utils.func_load", pytest.fail)
    with pytest.raises(InputError, match=r"function bent; the function third\(x\) of the Lambda"):
        read_model(path)
    (tmp_path / "objects.py").write_text(OBJECTS)
    assert_reads_as(path, path, steps=3, objects=tmp_path / "objects.py")
    assert sys.modules["keras"] is keras
    assert tf.keras.layers.Dense is keras.layers.Dense


def test_a_name_that_its_keras_lacked_is_the_authors_own(copy):
    edit_config(copy, lambda layers: layers[0]["config"].update(activation="gelu"))
    with pytest.raises(InputError, match="activation function gelu"):
        read_model(copy)


def test_a_module_that_the_file_names_is_not_imported(copy, tmp_path, monkeypatch):
    (tmp_path / "named_by_file.py").write_text("class Dense: ...")
    monkeypatch.syspath_prepend(tmp_path)
    edit_config(copy, lambda layers: layers[0].update(module="named_by_file"))
    assert_reads_as(copy, PENALIZED)
    assert "named_by_file" not in sys.modules


@pytest.mark.parametrize(
    ("kind", "config", "cause"),
    [
        ("TFOpLambda", {"function": "io.gfile.exists"}, "is no op"),
        ("TensorFlowOpLayer", {"node_def": {"op": "ReadFile"}}, "can touch files"),
        ("StringLookup", {"vocabulary": "words.txt"}, "reads the file words.txt"),
        ("Homemade", {}, "the class Homemade"),
    ],
)
def test_a_layer_that_reaches_outside_is_refused(tmp_path, kind, config, cause):
    path = shutil.copyfile(SAVED / "tf215/penalized.h5", tmp_path / "model.h5")
    layer = {"class_name": kind, "config": {"name": "odd", **config}}
    edit_config(path, lambda layers: layers.append(layer))
    with pytest.raises(InputError, match=cause):
        read_model(path)


def test_layers_that_wait_for_each_other_are_refused(tmp_path):
    path = shutil.copyfile(SAVED / "keras224/towers.h5", tmp_path / "model.h5")
    edit_config(path, lambda layers: layers[-1].update(inbound_nodes=[[["same", 0, 0, {}]]]))
    with pytest.raises(InputError, match="same depends on itself"):
        read_model(path)


@pytest.mark.parametrize(
    ("add", "cause"),
    [
        (lambda f, other: f.update(x=h5py.ExternalLink(other, "/")), "links are never followed"),
        (lambda f, other: f.create_dataset("x", 4, "f", external=other), "in another file"),
        (lambda f, _: f.create_dataset("x", (2**20, 2**20), "f", chunks=True), "too large"),
        (lambda f, _: f.pop("model_weights/dense_1/dense_1/bias:0"), "does not hold it"),
        (lambda f, _: f.attrs.update(model_config="{"), "not Keras's JSON"),
        (lambda f, _: f.attrs.update(keras_version="1.2.2"), "Keras 1 file"),
    ],
)
def test_an_odd_hdf5_file_gets_its_cause(copy, tmp_path, add, cause):
    with h5py.File(copy, "r+") as file:
        add(file, str(tmp_path / "other"))
    with pytest.raises(InputError, match=cause):
        read_model(copy)


@pytest.mark.parametrize("original", [PENALIZED, ARCHIVE])
def test_a_truncated_file_is_named_as_such(tmp_path, original):
    (tmp_path / original.name).write_bytes(original.read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated"):
        read_model(tmp_path / original.name)


def test_an_archive_that_unpacks_to_too_much_is_refused(tmp_path):
    with pytest.raises(InputError, match="too large"):
        read_model(repack(tmp_path / "a.keras", lambda members: members | {"x": bytes(2**27)}))


def test_weights_of_another_model_do_not_fit(copy):
    edit_config(copy, lambda layers: layers[0]["config"].update(units=6))
    with pytest.raises(InputError, match=r"do not fit .* \[\(4, 6\), \(6,\)\], and the file"):
        read_model(copy)


def test_a_builder_has_the_defaults_of_the_keras_that_saved_the_weights(tmp_path):
    split(SAVED / "keras224/masked.h5", tmp_path)
    (tmp_path / "net-architecture.json").unlink()
    (tmp_path / "old.py").write_text(BUILDER)
    builder = f"{tmp_path}/old.py:build"
    assert_reads_as(tmp_path / "net-weights.h5", SAVED / "keras224/masked.h5", old_model=builder)


class Net(tf_keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = tf_keras.layers.Dense(4), tf_keras.layers.Dense(2)

    def call(self, x):
        return self.out(tf.sin(self.hidden(x)))


def old_net():
    model = Net()
    model(tf_keras.Input([3]))
    model.compile(tf_keras.optimizers.legacy.Adam(0.1), "mse")
    return model


def new_net():
    layers = keras.Input([3]), keras.layers.Dense(4, tf.sin), keras.layers.Dense(2)
    model = keras.Sequential(list(layers))
    model.compile(keras.optimizers.Adam(0.1), "mse")
    return model


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("trained"), old_net()
    model.train_on_batch(np.ones((2, 3)), np.ones((2, 2)))
    model.save_weights(folder / "weights")
    model.save(folder / "whole")
    return folder, model


@pytest.mark.slow
def test_weights_with_a_builder_and_a_subclassed_saved_model_carry_their_training(trained):
    folder, _ = trained
    for name, options in (("weights", {"old_model": old_net}), ("whole", {})):
        report = tfparity.convert(folder / name, new_net, folder / f"{name}.keras", **options)
        assert report.equivalent, str(report)
        assert "step count 1" in (report.carried or ""), str(report)


def test_weights_alone_convert_by_a_map(trained, tmp_path):
    folder, model = trained
    port = keras.Sequential(
        [keras.Input([3]), *(keras.layers.Dense(n, name=x) for n, x in ((4, "a"), (2, "b")))]
    )
    names = {"a": "hidden", "b": "out"}
    links = {f"{new}/{w}": f"{old}/{w}" for new, old in names.items() for w in ("kernel", "bias")}
    tfparity.convert(folder / "weights", port, tmp_path / "a.keras", weight_map=links)
    written = keras.saving.load_model(tmp_path / "a.keras")
    np.testing.assert_equal(written.get_weights(), model.get_weights())


def test_a_signature_that_is_not_the_keras_model_is_the_one_that_counts(trained, tmp_path):
    _, model = trained

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")])
    def serve(x):
        return {"y": model(tf.minimum(x, 50.0))}

    model.save(tmp_path, signatures=serve)
    read = read_model(tmp_path)
    assert "compute something else" in read.notes[0]
    assert "Minimum" in {node.op for node in read.graph_def.node}
