"""PNG and JPEG files, and folders of them with one subfolder for each class."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from tfparity.data.examples import Array
from tfparity.data.limits import MOST_PICTURE_PIXELS
from tfparity.data.pixels import Images, LabelledImages, Shape, fitted
from tfparity.data.splits import in_class_order
from tfparity.data.tones import Tones
from tfparity.data.wording import Note, counted, listed
from tfparity.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif")
SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
SIDEWAYS = {5, 6, 7, 8}  # the EXIF orientations that swap width and height
# Below this size a file costs more in Python than in its decoder, and threads only queue.
THREADED_BYTES = 20_000
# Pillow keeps only the high byte of 16-bit colour. Unpacked in these ways, a PNG gives the low one.
LOW_BYTES = {"RGB;16B": "RGB;16L", "RGBA;16B": "RGBA;16L"}
GREY_AND_OPACITY = "LA;16B"


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(Path(e.path) for e in entries if e.is_dir() and not is_hidden(e.name))


def find_pictures(folder: Path, skipped: list[str]) -> list[str]:
    """Every picture at any depth, in an order that does not depend on the file system."""
    found = []
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not is_hidden(entry.name)]
    for entry in sorted(visible, key=lambda entry: unicodedata.normalize("NFC", entry.name)):
        if entry.is_dir(follow_symlinks=False):
            found += find_pictures(Path(entry.path), skipped)
        elif entry.name.lower().endswith(SUFFIXES):
            found.append(entry.path)
        else:
            skipped.append(entry.path)
    return found


def note_skipped(skipped: list[str], root: Path, note: Note) -> None:
    if skipped:
        names = [os.path.relpath(path, root) for path in skipped]
        note(f"{root}: skipped {counted(len(names), 'stray item')}: {listed(names, 3)}")


def read_class_folders(root: Path, note: Note) -> LabelledImages:
    folders = subfolders(root)
    taken = {folder.name for folder in folders}
    skipped = [str(p) for p in sorted(root.iterdir()) if not (is_hidden(p.name) or p.name in taken)]
    by_class: dict[str, list[str]] = {}
    for folder in folders:
        name = os.fsencode(folder.name).decode(errors="backslashreplace")
        if files := find_pictures(folder, skipped):
            by_class.setdefault(unicodedata.normalize("NFC", name), []).extend(files)
        else:
            note(f"{folder} holds no PNG or JPEG file, so it is not a class")
    if not by_class:
        raise InputError(
            f"{root} has no images to learn from: it needs one subfolder of PNG or JPEG files for "
            "each class, or IDX files"
        )
    note_skipped(skipped, root, note)
    classes = in_class_order(by_class)
    labels = np.repeat(np.arange(len(classes)), [len(by_class[name]) for name in classes])
    files = [file for name in classes for file in by_class[name]]
    return LabelledImages(picture_files(files, root), classes, labels, root)


def picture_files(files: Sequence[str], path: Path) -> Images:
    def blocks(rows: Array, shape: Shape, tones: Tones) -> Iterator[Array]:
        def read(row: int) -> Array:
            return fitted(decode(files[row]), shape, tones)[None]

        probes = rows[:: max(1, len(rows) // 8)]
        if sum(Path(files[row]).stat().st_size for row in probes) <= THREADED_BYTES * len(probes):
            yield from map(read, rows)
            return
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            for start in range(0, len(rows), 64):
                yield from pool.map(read, rows[start : start + 64])

    def toned(rows: Array) -> Iterator[Array]:
        return (decode(files[row]) for row in rows if _is_toned(files[row]))

    def shapes() -> list[Shape]:
        return [stored_shape(file) for file in files]

    return Images(path, len(files), np.uint8, shapes, blocks, toned)


@contextmanager
def opened(file: str) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(file, formats=("PNG", "JPEG")) as image:
            if image.width * image.height > MOST_PICTURE_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{file} has more than {MOST_PICTURE_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        cause = "is not a PNG or JPEG image" if Path(file).stat().st_size else "is empty"
        raise InputError(f"{file} {cause}") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"{file} cannot be read as an image: {error}") from None


def is_grey(image: Image.Image) -> bool:
    if image.mode == "P":
        palette = image.getpalette() or []
        return palette[0::3] == palette[1::3] == palette[2::3]
    return Image.getmodebase(image.mode) == "L"


def stored_shape(file: str) -> Shape:
    with opened(file) as image:
        width, height = image.size
        # Asked for EXIF data that its header lacks, a PNG would be decoded to look for more.
        if "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS:
            width, height = height, width
        return height, width, 1 if is_grey(image) else 3


def _is_toned(file: str) -> bool:
    with opened(file) as image:
        return image.has_transparency_data or ";16" in _packing(image)


def _packing(image: ImageFile.ImageFile) -> str:
    return str(image.tile[0].args) if image.format == "PNG" and image.tile else ""


def decode(file: str) -> Array:
    """Upright [height, width, channels] of 8 or 16 bits: grey or RGB, and then any opacity."""
    with opened(file) as image:
        packing = "" if "transparency" in image.info else _packing(image)
        if packing == GREY_AND_OPACITY:
            return _unpacked(image, "RGBA").view(">u2").astype(np.uint16)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # 16-bit grey, which Pillow's `convert` would clip
            return np.atleast_3d(np.asarray(image).astype(np.uint16))
        mode = ("L" if is_grey(image) else "RGB") + "A" * image.has_transparency_data
        pixels = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    if packing not in LOW_BYTES:
        return pixels
    with opened(file) as image:
        return np.asarray(pixels.astype(np.uint16) << 8 | _unpacked(image, LOW_BYTES[packing]))


def _unpacked(image: ImageFile.ImageFile, packing: str) -> Array:
    image.tile = [tile._replace(args=packing) for tile in image.tile]
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image)
