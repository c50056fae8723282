"""Images in `.npz` and IDX files."""

import struct
import tracemalloc

import numpy as np
import pytest

from tests.data.samples import load, stripes, write_npz
from tfparity import InputError
from tfparity.data import pixels, stored
from tfparity.data.examples import scaled
from tfparity.data.make_bundled import write_idx

IMAGES, LABELS = stripes(60)


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(stored, "BLOCK_BYTES", 500)


def read(tmp_path, **arrays):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    return load(tmp_path / "a.npz")[0]


def changed(values, row, value):
    values = values.astype(type(value))
    values[row] = value
    return values


SAME = {
    "channels last": {"x": IMAGES[..., None], "y": LABELS[:, None]},
    "channels first": {"X": IMAGES[:, None], "Y": LABELS},
    "flat": {"data": IMAGES.reshape(60, 36), "target": LABELS.astype(str)},
    "fortran order": {"images": np.asfortranarray(IMAGES), "labels": LABELS.astype("S1")},
    "wide integers": {"x_train": IMAGES.astype(">i4"), "y_train": LABELS.astype(float)},
    "floats to 255": {"train_images": IMAGES.astype("f4"), "train_labels": np.eye(3)[LABELS]},
    "floats to 1": {"arr_0": IMAGES / 255, "arr_1": LABELS},
}


@pytest.mark.parametrize("form", SAME)
def test_every_layout_gives_the_same_examples(tmp_path, form):
    clean, data = read(tmp_path, images=IMAGES, labels=LABELS), read(tmp_path, **SAME[form])
    assert data.schema == clean.schema
    np.testing.assert_array_equal(data.train.labels, clean.train.labels)
    np.testing.assert_allclose(scaled(data.train.inputs), scaled(clean.train.inputs), atol=1e-7)
    np.testing.assert_array_equal(data.train.inputs.sum((2, 3)).argmax(1), data.train.labels)


def test_an_archive_with_a_test_part_and_class_names(tmp_path):
    parts = {"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES[1:3], "y_test": LABELS[1:3]}
    data = read(tmp_path, **parts, class_names=["c", "b", "a"])
    assert (data.schema.classes, len(data.train)) == (["c", "b", "a"], 60)
    assert data.test.labels.tolist() == [1, 2]


def test_numbered_test_labels_are_places_among_named_classes(tmp_path):
    np.savez(tmp_path / "a.npz", x=IMAGES, y=LABELS, class_names=["1", "2", "3"])
    data, _ = load(tmp_path / "a.npz", test_data=write_npz(tmp_path / "b.npz", 3))
    assert data.test.labels.tolist() == [0, 1, 2]


REFUSED = {
    "nan": ({"x": changed(IMAGES / 255, 41, np.nan), "y": LABELS}, "NaN in row 41"),
    "negative pixel": ({"x": changed(IMAGES, 7, -1), "y": LABELS}, "-1 in row 7"),
    "unclear scale": ({"x": IMAGES / 100, "y": LABELS}, "whole numbers from 0 to 255, or"),
    "negative label": ({"x": IMAGES, "y": changed(LABELS, 5, -1)}, "label -1 in row 5"),
    "nan label": ({"x": IMAGES, "y": changed(LABELS, 5, np.nan)}, "label nan in row 5"),
    "stray label": ({"x": IMAGES, "y": changed(LABELS, 5, 255)}, "255 in row 5, out of range"),
    "unnamed label": ({"x": IMAGES, "y": LABELS, "class_names": ["a", "b"]}, "label 2 in row 2"),
    "test label": (
        {"x": IMAGES, "y": LABELS, "x_test": IMAGES, "y_test": changed(LABELS, 8, 3)},
        "label '3' in row 8, out of range",
    ),
    "one class": ({"x": IMAGES, "y": LABELS * 0}, "only one class"),
    "fewer labels": ({"x": IMAGES, "y": LABELS[1:]}, "60 images, but .* 59 labels"),
    "no rows": ({"x": IMAGES[:0], "y": LABELS[:0]}, "is empty"),
    "one row a class": ({"x": IMAGES[:3], "y": LABELS[:3]}, "too few examples"),
    "not images": ({"x": IMAGES.reshape(60, 36)[:, :5], "y": LABELS}, r"shape \(60, 5\)"),
    "other names": ({"a": IMAGES, "b": LABELS}, "holds 'a', 'b'; it needs"),
    "pickled": ({"x": IMAGES, "y": LABELS.astype(object)}, "never unpickled"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_names_the_file_and_the_row(tmp_path, fault):
    arrays, cause = REFUSED[fault]
    with pytest.raises(InputError, match=rf"a\.npz.*{cause}"):
        read(tmp_path, **arrays)


@pytest.mark.parametrize("kept", [0, 1000])
def test_a_truncated_archive(tmp_path, kept):
    path = write_npz(tmp_path / "a.npz")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"a\.npz is truncated or damaged"):
        load(path)


def write_part(folder, part, suffix="", rows=60):
    write_idx(folder / f"{part}-labels-idx1-ubyte{suffix}", LABELS[:rows])
    write_idx(path := folder / f"{part}-images-idx3-ubyte{suffix}", IMAGES[:rows])
    return path


def test_idx_files_packed_or_not(tmp_path):
    images = write_part(tmp_path, "train", ".gz")
    write_part(tmp_path, "train")
    write_part(tmp_path, "t10k", rows=9)
    data, _ = load(tmp_path)
    np.testing.assert_array_equal(data.train.inputs[..., 0], IMAGES)
    assert (len(data.test), len(load(images)[0].test)) == (9, 12)


@pytest.mark.parametrize(
    ("suffix", "damage", "cause"),
    [
        ("", lambda raw: raw[: 16 + 36 * 40 + 5], "truncated: it ends in row 40 of the 60"),
        (".gz", lambda raw: raw[:900], "truncated or damaged"),
        ("", lambda raw: raw[:9], "truncated or damaged"),
        ("", lambda raw: b"", "empty"),
        ("", lambda raw: b"<html>", "not an IDX file"),
        ("", lambda raw: raw + b"\0", "goes on past"),
        ("", lambda raw: raw[:4] + struct.pack(">I", 4 * 10**9) + raw[8:], "the limits are"),
    ],
)
def test_a_damaged_idx_file(tmp_path, suffix, damage, cause):
    path = write_part(tmp_path, "train", suffix)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"train-images-idx3-ubyte.*{cause}"):
        load(tmp_path)


def test_large_data_lies_in_a_mapped_file(tmp_path, monkeypatch):
    in_memory, _ = load(write_npz(tmp_path / "a.npz"))
    monkeypatch.setattr(pixels, "LARGEST_IN_MEMORY", 100)
    mapped, _ = load(tmp_path / "a.npz")
    assert isinstance(mapped.train.inputs, np.memmap)
    np.testing.assert_array_equal(mapped.train.inputs, in_memory.train.inputs)


def test_splitting_holds_no_second_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "BLOCK_BYTES", 2**16)
    path = write_npz(tmp_path / "a.npz", 4000, side=32)
    tracemalloc.start()
    load(path, "mlp_sigmoid")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * 4000 * 32 * 32
