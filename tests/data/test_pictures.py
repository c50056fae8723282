"""Folders of PNG and JPEG files."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.data.samples import load, write_class_folders
from tfparity import InputError
from tfparity.data import pictures
from tfparity.data.pixels import fitted

GREY = (np.arange(24).reshape(4, 6) * 10).astype(np.uint8)


def read(path, shape=(4, 6, 1)):
    return fitted(pictures.decode(str(path)), shape)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
@pytest.mark.parametrize("channels", [1, 3])
def test_every_mode_gives_the_same_pixels(tmp_path, mode, channels):
    Image.fromarray(GREY).convert(mode).save(tmp_path / "a.png")
    assert (read(tmp_path / "a.png", (4, 6, channels)) == GREY[..., None]).all()


def test_sixteen_bits_are_scaled_not_clipped(tmp_path):
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read(tmp_path / "a.png")[..., 0], GREY)


def test_one_bit_and_cmyk(tmp_path):
    Image.fromarray(GREY > 100).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read(tmp_path / "a.png")[..., 0], (GREY > 100) * 255)
    Image.new("CMYK", (6, 4), (0, 255, 255, 0)).save(tmp_path / "red.jpg")
    assert read(tmp_path / "red.jpg", (1, 1, 3)).ravel() == pytest.approx([255, 0, 0], abs=2)


def test_transparency_is_laid_on_white(tmp_path):
    Image.fromarray(np.uint8([[[0, 0, 0, 0], [0, 0, 0, 51], [0, 0, 0, 255]]])).save(
        tmp_path / "a.png"
    )
    assert read(tmp_path / "a.png", (1, 3, 1)).ravel().tolist() == [255, 204, 0]
    Image.fromarray(np.uint8([[0, 9]])).convert("P").save(tmp_path / "p.png", transparency=0)
    assert read(tmp_path / "p.png", (1, 2, 1)).ravel().tolist() == [255, 9]


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_exif_rotation_is_applied(tmp_path, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / name, exif=exif, quality=100)
    assert pictures.stored_shape(str(tmp_path / name)) == (4, 6, 1)
    np.testing.assert_allclose(read(tmp_path / name)[..., 0], GREY, atol=2)


def test_classes_and_labels_come_from_the_folders(tmp_path):
    data, notes = load(write_class_folders(tmp_path, names=("2", "10", "11")))
    assert (data.schema.classes, data.schema.shape, notes) == (["2", "10", "11"], (6, 6, 1), [])
    for part in (data.train, data.test):
        np.testing.assert_array_equal(part.inputs.sum((2, 3)).argmax(1), part.labels)


def test_stray_files_change_nothing(tmp_path):
    clean, _ = load(write_class_folders(tmp_path))
    for name in [".DS_Store", "ant/._000.png", "bee/Thumbs.db", "__MACOSX/x.png", "ant/notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("stray")
    data, notes = load(tmp_path)
    np.testing.assert_array_equal(data.train.inputs, clean.train.inputs)
    assert len(notes) == 1
    assert "notes.txt" in notes[0]


def test_mixed_sizes_and_colours(tmp_path):
    Image.new("RGB", (900, 40), "red").save(write_class_folders(tmp_path) / "ant/WIDE.JPG")
    data, notes = load(tmp_path)
    assert data.schema.shape == (6, 6, 3)
    assert "resized 1 of the images to 6x6" in notes[0]
    assert load(tmp_path, image_size=(9, 5))[0].test.inputs.shape[1:] == (9, 5, 3)


def test_photographs_are_reduced_by_default(tmp_path):
    data, _ = load(write_class_folders(tmp_path, 4, ("a", "b"), side=512))
    assert data.schema.shape == (256, 256, 1)
    assert data.train.inputs.mean() == pytest.approx(60, abs=1)


def test_train_and_test_folders_are_not_classes(tmp_path):
    write_class_folders(tmp_path / "train", 12)
    write_class_folders(tmp_path / "Test", 4, ("bee", "cat"))
    data, _ = load(tmp_path)
    assert (data.schema.classes, len(data.train)) == (["ant", "bee", "cat"], 12)
    assert data.test.labels.tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("kept", "cause"), [(0, "is empty"), (5, "is not a PNG"), (60, "cannot be read")]
)
def test_a_damaged_image_is_named(tmp_path, kept, cause):
    file = write_class_folders(tmp_path) / "bee/001.png"
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(InputError, match=rf"001\.png {cause}"):
        load(tmp_path)


def test_a_huge_image_is_refused_by_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "MOST_PICTURE_PIXELS", 35)
    with pytest.raises(InputError, match=r"000\.png has more than 35 pixels"):
        load(write_class_folders(tmp_path))


def test_one_class_or_none(tmp_path):
    with pytest.raises(InputError, match="one subfolder"):
        load(tmp_path)
    with pytest.raises(InputError, match="only one class, 'ant'"):
        load(write_class_folders(tmp_path, names=("ant",)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "cnn"}, "6x6 are too small.*--image-size 18"),
        ({"image_size": (600, 600)}, "outside the limits"),
        ({"image_size": (0, 4)}, "outside the limits"),
        ({"label": "y"}, "--label does not apply"),
        ({"test_share": 1}, "between 0 and 1"),
    ],
)
def test_options_that_cannot_work(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        load(write_class_folders(tmp_path), **options)
