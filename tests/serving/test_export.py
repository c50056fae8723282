"""An export answers as the old SavedModel did, and is written only if it does."""

import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tfparity
from tests.serving import ports
from tests.sources import samples
from tfparity.errors import InputError
from tfparity.serving import export as exporting
from tfparity.sources.files import read_model

ESTIMATOR = Path(__file__).parent / "estimator"
RECORD = json.loads(ESTIMATOR.with_suffix(".json").read_text())
REQUESTS = [bytes.fromhex(each) for each in RECORD["requests"]]


def answers(folder, requests):
    found = {}
    for name, function in tf.saved_model.load(str(folder)).signatures.items():
        (key,) = function.structured_input_signature[1]
        found[name] = {k: v.numpy() for k, v in function(**{key: tf.constant(requests)}).items()}
    return found


def assert_alike(found, wanted):
    assert {name: each.keys() for name, each in found.items()} == {
        name: each.keys() for name, each in wanted.items()
    }
    for name, key in ((each, key) for each, keys in wanted.items() for key in keys):
        new, old = found[name][key], np.asarray(wanted[name][key])
        if new.dtype == object:
            np.testing.assert_equal(new.astype(str), old.astype(str))
        else:
            np.testing.assert_allclose(new, old, rtol=1e-4, atol=1e-5)


def interface(folder):
    (meta,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    return {
        name: [each.method_name]
        + [
            {k: (v.dtype, str(v.tensor_shape)) for k, v in x.items()}
            for x in (each.inputs, each.outputs)
        ]
        for name, each in meta.signature_def.items()
        if not name.startswith("__")
    }


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """By a port that ends in the softmax, so that the logits must be found inside it."""
    folder, port = tmp_path_factory.mktemp("run[1]"), partial(ports.estimator, "softmax")
    options = {"export": folder / "export", "output": "dnn/head/predictions/probabilities"}
    report = tfparity.convert(ESTIMATOR, port, folder / "model.keras", **options)
    assert report.exported.endswith("equal to the old model's in their answers"), str(report)
    return shutil.copytree(folder / "export", tmp_path_factory.mktemp("plain") / "export")


def test_an_estimator_answers_as_it_did_in_tensorflow_1(exported):
    assert_alike(answers(exported, REQUESTS), RECORD["answers"])
    assert interface(exported) == interface(ESTIMATOR)
    assert (exported / "assets" / "towns.txt").read_text() == "Leeds\nYork\nHull\n"


def test_an_empty_string_in_an_example_is_a_value(exported):
    example = tf.train.Example.FromString(REQUESTS[0])
    for key in ("tags", "town"):
        example.features.feature[key].bytes_list.value[:] = [b""]
    requests = [example.SerializeToString(), REQUESTS[2]]
    assert_alike(answers(exported, requests), answers(ESTIMATOR, requests))


@pytest.mark.slow
def test_it_loads_without_tfparity(exported):
    code = "import sys; sys.modules['tfparity'] = None; import tensorflow as tf; "
    code += "assert 'predict' in tf.saved_model.load(sys.argv[1]).signatures"
    subprocess.run([sys.executable, "-c", code, exported], check=True)


@pytest.fixture
def convert(tmp_path):
    checkpoint = samples.save(tmp_path / "old" / "model")
    arguments = checkpoint, samples.port, tmp_path / "model.keras"
    return partial(tfparity.convert, *arguments, export=tmp_path / "export")


def test_a_source_with_no_signature_gets_the_default_one(convert, tmp_path):
    convert()
    x, _ = samples.examples(0)
    with samples.restored(tmp_path / "old" / "model") as session:
        wanted = {"serving_default": {"output_0": session.run("logits:0", {"x:0": x})}}
    assert_alike(answers(tmp_path / "export", x), wanted)


def test_nothing_is_written_if_a_signature_differs(convert, tmp_path, monkeypatch):
    def one_op_early(rig, service, core):
        return {service.outputs[0]: core.inputs[0]}

    monkeypatch.setattr(exporting, "find_seams", one_op_early)
    with pytest.raises(InputError, match="signature serving_default"):
        convert()
    assert [path.name for path in tmp_path.iterdir()] == ["old"]


def test_only_a_saved_model_is_overwritten(convert, tmp_path):
    shutil.copytree(ESTIMATOR, tmp_path / "export")
    with pytest.raises(InputError, match="--overwrite"):
        convert()
    (tmp_path / "export" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds more than a SavedModel"):
        convert(overwrite=True)
    (tmp_path / "export" / "notes.txt").unlink()
    convert(overwrite=True)
    assert list(interface(tmp_path / "export")) == ["serving_default"]


def test_an_asset_outside_the_saved_model_is_not_read(tmp_path):
    copy = shutil.copytree(ESTIMATOR, tmp_path / "copy")
    (copy / "assets" / "towns.txt").rename(tmp_path / "outside.txt")
    (copy / "assets" / "towns.txt").symlink_to(tmp_path / "outside.txt")
    with pytest.raises(InputError, match="lies outside its folder"):
        read_model(copy)


@pytest.mark.slow
def test_an_estimator_is_ported_and_exported_with_no_flags(tmp_path):
    assert tfparity.port(ESTIMATOR, tmp_path / "port", export=tmp_path / "export").exported
    assert_alike(answers(tmp_path / "export", REQUESTS), RECORD["answers"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("guesslang-wide-deep-export", "mnist-softmax-savedmodel"),
        *("template-mlp-savedmodel", "thai-bigru-savedmodel"),
    ],
)
def test_each_saved_model_of_the_zoo_is_exported(shared, name, tmp_path):
    old, new = shared / "zoo/tf1" / name, tmp_path / "export"
    report = tfparity.port(old, tmp_path / "port", export=new)
    assert (report.exported or "").endswith("in their answers"), str(report)
    assert interface(new) == interface(old) or not interface(old)
    if name.startswith("guesslang"):
        texts = np.load(old / "expected.npz")["input_0"]
        assert_alike(answers(new, texts), answers(old, texts))
