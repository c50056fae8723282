"""Transparent and 16-bit images keep what they show."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.data.samples import load
from tfparity.data.later import load_unlabelled
from tfparity.data.options import CsvFormat
from tfparity.data.schema import schema_from_json, schema_to_json
from tfparity.data.tones import Tones


def drawing(ink):
    pixels = np.full((6, 6, 4), (ink, ink, ink, 0), np.uint8)
    pixels[2, :, 3] = 255
    return pixels


def write_sixteen_bits(pixels, path):
    """Pillow writes no 16-bit colour."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    parts = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))


def folders(root, images, write=lambda pixels, path: Image.fromarray(pixels).save(path)):
    for number in range(12):
        (folder := root / "ab"[number // 6]).mkdir(exist_ok=True)
        write(images[number % len(images)], folder / f"{number}.png")
    return root


@pytest.mark.parametrize(("inks", "ground"), [([0, 90], 255), ([255], 0), ([255, 0], 128)])
@pytest.mark.parametrize("form", ["folders", "bytes", "floats"])
def test_the_ground_differs_from_the_drawings(tmp_path, inks, ground, form):
    images = np.array([drawing(ink) for ink in inks] * 6)
    stored = images / np.float32(255) if form == "floats" else images
    np.savez(tmp_path / "a.npz", images=stored, labels=np.arange(len(images)) // 3 % 2)
    data, _ = load(folders(tmp_path, images) if form == "folders" else tmp_path / "a.npz")
    seen = np.unique(np.rint(data.train.inputs * (255 if form == "floats" else 1)))
    assert seen.tolist() == sorted([*inks, ground])
    assert schema_from_json(schema_to_json(data.schema)) == data.schema


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_sixteen_bit_files_are_scaled_by_the_bits_in_use(tmp_path, channels, bits):
    ramp = np.linspace(0, 1, 36).reshape(6, 6, 1)
    pixels = np.repeat(np.rint(ramp * (2**bits - 1)), channels, axis=2)
    if channels in (2, 4):
        pixels[..., -1] = 65535
    data, _ = load(folders(tmp_path, [pixels], write_sixteen_bits))
    assert data.schema.tones == Tones(brightest=2**bits - 1)
    np.testing.assert_allclose(data.test.inputs[0, ..., :1], ramp * 255, atol=1)


def test_later_images_that_would_not_show_are_named(tmp_path):
    data, notes = load(folders(tmp_path, [drawing(0)]))
    Image.fromarray(drawing(255)).save(tmp_path / "white.png")
    write_sixteen_bits(np.full((6, 6, 1), 1000), tmp_path / "dim.png")
    files = [tmp_path / "white.png", tmp_path / "dim.png"]
    load_unlabelled(files, data.schema, CsvFormat(), CsvFormat(), notes.append)
    assert "1 of the drawings" in notes[0]
    assert "use 10 bits" in notes[1]
