"""Every way to name a model finds it, and every broken file gets its cause named."""

import gzip
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.corpus.cases import SAVED
from tests.sources import samples
from tests.sources.samples import v1
from tfparity.errors import InputError
from tfparity.sources.files import read_model

DATA = "model.data-00000-of-00001"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return samples.save(tmp_path_factory.mktemp("original") / "model").parent


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "moved")


@pytest.mark.parametrize("name", ["", "model", "model.meta", "model.index", DATA, "checkpoint"])
def test_any_part_of_a_checkpoint_names_it(folder, name):
    model = read_model(folder / name)
    assert (model.kind, model.path) == ("checkpoint", str(folder / "model"))
    assert sorted(model.values) == ["W1", "W2", "b1", "b2"]


@pytest.mark.parametrize("name", ["run[1]", "lr=0.1, größe 2"])
def test_a_folder_may_have_any_name(folder, name):
    assert read_model(folder.rename(folder.with_name(name))).values["W1"].shape == (4, 5)


@pytest.mark.parametrize(
    "record",
    [
        'model_checkpoint_path: "/gone/é-9"\nall_model_checkpoint_paths: "/gone/é-10"\n',
        'model_checkpoint_path: "C:\\\\runs\\\\\\303\\251-9"\r\n',
        '\ufeffmodel_checkpoint_path: "é-9"',
    ],
)
def test_a_moved_folder_gives_the_checkpoint_that_its_record_names(folder, record):
    for path in list(folder.glob("model.*")):
        shutil.copy(path, folder / f"é-9{path.suffix}")
        path.rename(folder / f"é-10{path.suffix}")
    (folder / "checkpoint").write_bytes(record.encode())
    assert read_model(folder).path == str(folder / "é-9")


def test_a_record_never_leads_out_of_the_folder(folder, original):
    assert str(original) in (folder / "checkpoint").read_text()
    assert read_model(folder).path == str(folder / "model")


def test_several_models_and_no_record_need_a_choice(folder):
    samples.save(folder / "other", write_state=False)
    (folder / "checkpoint").unlink()
    with pytest.raises(InputError, match=r"several models; name one: .*model, .*other"):
        read_model(folder)


def test_an_export_folder_gives_its_only_version(tmp_path):
    shutil.copytree(SAVED / "recommender", tmp_path / "1571234567")
    assert read_model(tmp_path).kind == "SavedModel"


def test_the_single_file_format_is_read_with_its_graph(tmp_path, original):
    old = partial(v1.train.Saver, write_version=v1.train.SaverDef.V1)
    samples.save(tmp_path / "model.ckpt", saver=old)
    np.testing.assert_equal(read_model(tmp_path).values, read_model(original).values)


def partitioned():
    for shard in range(2):
        with tf.device(f"/cpu:{shard}"):
            start = tf.constant(np.arange(shard, shard + 15, dtype="float32").reshape(5, 3))
            parts = v1.fixed_size_partitioner(2)
            v1.get_variable(f"w{shard}", initializer=start, partitioner=parts)


@pytest.mark.parametrize("sharded", [False, True])
def test_the_format_v1_may_be_sharded_and_partitioned(tmp_path, sharded):
    config = v1.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        partitioned()
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver(write_version=v1.train.SaverDef.V1, sharded=sharded)
        (tmp_path / "run").mkdir()
        for step in (1, 2):
            saver.save(session, str(tmp_path / "run" / "model.ckpt"), step)
    folder = (tmp_path / "run").rename(tmp_path / "run[1]")
    for path in (folder, *folder.glob("model.ckpt-2*")):
        model = read_model(path)
        assert model.path == str(folder / "model.ckpt-2")
        np.testing.assert_equal(model.values["w1/part_1"], [[10, 11, 12], [13, 14, 15]])
    if sharded:
        (folder / "model.ckpt-2-00001-of-00002").unlink()
        with pytest.raises(InputError, match="has 1 of its 2 shards"):
            read_model(folder)


@pytest.mark.parametrize("name", [".", ".meta", "./.index"])
def test_a_prefix_may_be_empty(folder, name, monkeypatch):
    for path in list(folder.glob("model.*")):
        path.rename(folder / path.name.removeprefix("model"))
    assert read_model(folder / name).values["W1"].shape == (4, 5)
    monkeypatch.chdir(folder)
    assert read_model(name).kind == "checkpoint"


def test_a_saver_that_renames_variables_is_followed(tmp_path):
    def swapping():
        return v1.train.Saver(dict(zip("ba", v1.global_variables(), strict=True)))

    def build():
        return v1.Variable([1.0], name="a"), v1.Variable([2.0], name="b")

    values = read_model(samples.save(tmp_path / "model", build, saver=swapping)).values
    np.testing.assert_equal(values, {"a": [1.0], "b": [2.0]})


DAMAGE = {
    "empty": (lambda content: b"", "is empty"),
    "pointer": (lambda content: POINTER, "Git LFS pointer"),
    "truncated": (lambda content: content[: len(content) // 2], "truncated"),
    "zeroed": (lambda content: bytes(len(content)), "corrupt"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("raw_mlp", "model.ckpt.meta"),
        ("raw_mlp", "model.ckpt.index"),
        ("raw_mlp", "model.ckpt.data-00000-of-00001"),
        ("recommender", "saved_model.pb"),
        ("recommender", "variables/variables.index"),
        ("mobilenet", "frozen.pb"),
        ("keras_forecaster", "frozen.pbtxt"),
    ],
)
def test_a_damaged_file_is_named_as_such(tmp_path, model, name, damage):
    change, cause = DAMAGE[damage]
    copy = shutil.copytree(SAVED / model, tmp_path / "copy")
    (copy / name).write_bytes(change((copy / name).read_bytes()))
    with pytest.raises(InputError, match=cause):
        read_model(copy)


@pytest.mark.parametrize(
    ("name", "cause"), [(DATA, "data file .* is missing"), ("model.index", "index does not exist")]
)
def test_a_missing_part_is_named(folder, name, cause):
    (folder / name).unlink()
    with pytest.raises(InputError, match=cause):
        read_model(folder)


@pytest.mark.parametrize("name", ["model.meta", "model.index", DATA])
def test_parts_of_two_checkpoints_are_mismatched(folder, tmp_path, name):
    samples.save(tmp_path / "wider" / "model", lambda: samples.network(samples.inputs(), units=6))
    shutil.copy(tmp_path / "wider" / name, folder)
    with pytest.raises(InputError, match="mismatched"):
        read_model(folder)


def test_the_graph_of_another_model_is_mismatched(folder):
    shutil.copy(SAVED / "siamese" / "model.ckpt.meta", folder / "model.meta")
    with pytest.raises(InputError, match=r"mismatched: .* not in the checkpoint"):
        read_model(folder)


def test_a_graph_with_variables_is_not_frozen(tmp_path):
    path = samples.frozen(tmp_path / "graph.pb", lambda y: y + samples.variable("b", 3))
    with pytest.raises(InputError, match="not frozen"):
        read_model(path)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("saved", lambda p: tf.saved_model.save(tf.Module(), p), "has no signature"),
        ("a.keras", lambda p: samples.port().save(p), "is a Keras 3 file"),
        ("a.weights.h5", lambda p: samples.port().save_weights(p), "is a Keras 3 file"),
        ("a.h5", lambda p: samples.port().save(p), "is a Keras 3 file"),
        ("a.zip", lambda p: shutil.make_archive(p[:-4], "zip", SAVED / "raw_mlp"), "unpack it"),
        ("a.tar.gz", lambda p: Path(p).write_bytes(gzip.compress(b"model")), "unpack it"),
        ("a.pb", lambda p: Path(p).write_text("\n<!DOCTYPE html>"), "web page"),
        ("notes.txt", lambda p: Path(p).write_text("no model " * 20), "not a checkpoint"),
        ("empty", lambda p: Path(p).mkdir(), "holds no checkpoint"),
        ("absent/model", lambda p: None, "does not exist"),
    ],
)
def test_other_things_are_named(tmp_path, name, write, cause):
    write(str(tmp_path / name))
    with pytest.raises(InputError, match=cause):
        read_model(tmp_path / name)


def test_a_session_must_be_open_and_initialised():
    with tf.Graph().as_default(), v1.Session() as session:
        samples.network(samples.inputs())
        with pytest.raises(InputError, match="uninitialised"):
            read_model(session)
    with pytest.raises(InputError, match="closed"):
        read_model(session)


def test_with_no_default_signature_all_of_them_count(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = samples.inputs()
        outputs = {"features": tf.square(x, "features"), "scores": samples.network(x)}
        signatures = {
            name: v1.saved_model.predict_signature_def({"x": x}, {"out": tensor})
            for name, tensor in outputs.items()
        }
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(tmp_path / "export"))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
    model = read_model(tmp_path / "export")
    assert model.signature_inputs == {"x": "x:0"}
    assert model.signature_outputs == {"out": "features:0", "scores/out": "logits:0"}
