"""Folders that are parts of a data set are not learnt as its classes."""

import pytest
from PIL import Image

from tests.data.samples import load
from tfparity import InputError
from tfparity.data.image_sources import find_readers


def write(root, *folders):
    for folder in folders:
        (root / folder).mkdir(parents=True)
        for number in range(3 if "train" in folder.lower() else 2):
            Image.new("L", (4, 4), number).save(root / folder / f"{number}.png")
    return root


def pets(*parts):
    return [f"{part}/{name}" for part in parts for name in ("cat", "dog")]


@pytest.mark.parametrize(
    "folders",
    [
        pets("training_set", "test_set"),
        pets("TrainData", "valset"),
        pets("Training Images", "Testing Images"),
        pets("train2017", "eval"),
        pets("train", "dev", "test"),
        pets("archive/pets/train", "archive/pets/test"),
        [*pets("seg_train/seg_train", "seg_test/seg_test"), "seg_pred"],
    ],
    ids=str,
)
def test_parts_by_any_usual_name(tmp_path, folders):
    (write(tmp_path, *folders) / "docs").mkdir()
    data, _ = load(tmp_path)
    assert (data.schema.classes, len(data.train), len(data.test)) == (["cat", "dog"], 6, 4)


@pytest.mark.parametrize("other", [["test"], pets("holdout")])
def test_a_part_that_cannot_be_used_is_named(tmp_path, other):
    data, notes = load(write(tmp_path, *pets("train"), *other))
    assert data.schema.classes == ["cat", "dog"]
    assert f"did not use '{other[0].split('/')[0]}'" in notes[0]


@pytest.mark.parametrize(
    "folders",
    [
        ["bus", "train"],
        ["bus/red", "bus/school", "train/steam", "train/fast"],
        ["bus/train", "bus/test", "car/train", "car/test"],
    ],
    ids=str,
)
def test_classes_may_be_called_train_and_have_subfolders(tmp_path, folders):
    data, _ = load(write(tmp_path, *folders))
    assert data.schema.classes == sorted({folder.split("/")[0] for folder in folders})


def test_an_ambiguous_layout_is_refused_unless_a_run_knows_the_classes(tmp_path):
    with pytest.raises(InputError, match="may be classes, or parts"):
        load(write(tmp_path, *pets("lernen", "pruefen")))
    known = ["lernen", "pruefen"]
    assert find_readers(tmp_path, None, print, known).train().classes == known
