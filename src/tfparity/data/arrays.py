"""What stored arrays mean as images and as labels. Rows count from 0, as NumPy's do."""

import math
from collections.abc import Iterator

import numpy as np

from tfparity.data.examples import Array
from tfparity.data.limits import MOST_CLASSES, MOST_PICTURE_PIXELS
from tfparity.data.pixels import Images, LabelledImages, Shape, fitted
from tfparity.data.splits import in_class_order
from tfparity.data.stored import StoredArray
from tfparity.data.tones import Tones
from tfparity.data.wording import Note, quoted
from tfparity.errors import InputError


def array_images(stored: StoredArray, note: Note) -> Images:
    stored.check()
    own, channels_first = _layout(stored, note)
    dtype = _pixel_type(stored)

    def stored_blocks(rows: Array) -> Iterator[Array]:
        for start, block in stored.blocks():
            low, high = np.searchsorted(rows, [start, start + len(block)])
            if high - low < len(block):
                block = block[rows[low:high] - start]
            if channels_first:
                block = block.transpose(0, 2, 3, 1)
            yield block.reshape(len(block), *own).astype(dtype, copy=False)

    def blocks(rows: Array, shape: Shape, tones: Tones) -> Iterator[Array]:
        for block in stored_blocks(rows):
            if own == shape:
                yield block
            else:
                yield from (fitted(pixels, shape, tones)[None] for pixels in block)

    def toned(rows: Array) -> Iterator[Array]:
        if own[2] in (2, 4):
            for block in stored_blocks(np.sort(rows)):
                yield from block

    shape = (own[0], own[1], 1 if own[2] <= 2 else 3)
    return Images(stored.path, stored.shape[0], dtype, lambda: [shape], blocks, toned)


def _layout(stored: StoredArray, note: Note) -> tuple[Shape, bool]:
    if math.prod(stored.shape[1:]) > 4 * MOST_PICTURE_PIXELS:
        raise InputError(f"{stored.name} has images of more than {MOST_PICTURE_PIXELS:,} pixels")
    match stored.shape[1:]:
        case (height, width):
            return (height, width, 1), False
        case (height, width, channels) if channels <= 4:
            return (height, width, channels), False
        case (channels, height, width) if channels <= 4:
            note(f"{stored.name}: read the shape {stored.shape} as channels first")
            return (height, width, channels), True
        case (size,) if size > 1 and (side := math.isqrt(size)) ** 2 == size:
            note(f"{stored.name}: read each row of {size} values as a {side}x{side} grey image")
            return (side, side, 1), False
    raise InputError(
        f"{stored.name} has the shape {stored.shape}; images need (rows, height, width) or "
        "(rows, height, width, 1 to 4 channels)"
    )


def _pixel_type(stored: StoredArray) -> type[np.uint8] | type[np.float32]:
    """Bytes for whole numbers from 0 to 255, floats for values from 0 to 1."""
    if stored.dtype == np.uint8:
        return np.uint8
    if stored.dtype.kind in "US":
        raise InputError(f"{stored.name} holds text, not pixels")
    above_one, fraction = None, None
    for start, block in stored.blocks():
        if bad := _first(block, ~((block >= 0) & (block <= 255)), start):
            raise _bad_pixels(stored, bad)
        above_one = above_one or _first(block, block > 1, start)
        if stored.dtype.kind == "f":
            fraction = fraction or _first(block, block != np.rint(block), start)
        if above_one and fraction:
            raise _bad_pixels(stored, f"{above_one} and {fraction}")
    return np.uint8 if above_one or stored.dtype.kind in "iu" else np.float32


def _bad_pixels(stored: StoredArray, found: str) -> InputError:
    return InputError(
        f"{stored.name} has {found}; pixels must be whole numbers from 0 to 255, or floats from "
        "0 to 1"
    )


def _first(values: Array, wrong: Array, start: int = 0) -> str | None:
    if not wrong.any():
        return None
    place = np.unravel_index(wrong.argmax(), wrong.shape)
    return f"{str(values[place]).replace('nan', 'NaN')} in row {start + place[0]}"


def labelled_arrays(
    images: StoredArray, labels: StoredArray, names: list[str] | None, note: Note
) -> LabelledImages:
    """`names`, if known, are those of the labels 0, 1, 2 and so on."""
    pixels = array_images(images, note)
    labels.check()
    if labels.shape[0] != pixels.count:
        raise InputError(
            f"{images.name} has {pixels.count:,} images, but {labels.name} has "
            f"{labels.shape[0]:,} labels"
        )
    values = _one_per_row(labels)
    if values.dtype.kind in "US":
        values = np.strings.decode(values, errors="replace") if values.dtype.kind == "S" else values
    else:
        values = _checked_numbers(values.astype(np.float64), labels.name, names)
        if names:
            return LabelledImages(pixels, names, values, labels.path, numbered=True)
    distinct, codes = np.unique(values, return_inverse=True)
    found = [str(value) for value in distinct]
    places = {name: place for place, name in enumerate(in_class_order(found))}
    codes = np.array([places[name] for name in found])[codes]
    return LabelledImages(pixels, list(places), codes, labels.path)


def _one_per_row(labels: StoredArray) -> Array:
    if len(labels.shape) > 2:
        raise InputError(f"{labels.name} has the shape {labels.shape}; labels need (rows,)")
    values = labels.whole().reshape(labels.shape[0], -1)
    if values.shape[1] == 1:
        return values[:, 0]
    one_hot = ((values == 1).sum(1) == 1) & ((values == 0).sum(1) == values.shape[1] - 1)
    if not one_hot.all():
        raise InputError(
            f"{labels.name} has several columns, and row {one_hot.argmin()} is not one-hot"
        )
    return np.asarray(values.argmax(1))


def _checked_numbers(values: Array, name: str, names: list[str] | None) -> Array:
    end = len(names) if names else MOST_CLASSES
    wrong = ~((values >= 0) & (values < end) & (values == np.rint(values)))
    if wrong.any():
        raise InputError(
            f"{name} has the label {values[wrong.argmax()]:g} in row {wrong.argmax()}, out of "
            f"range: labels are whole numbers from 0 to {end - 1:,}"
        )
    return values.astype(np.int32)


def check_for_stray_label(found: LabelledImages) -> None:
    """A rare label far above all others is a marker such as 255 or 99, not a class."""
    named = (
        found.numbered or found.labels_path.is_dir() or not all(map(str.isdecimal, found.classes))
    )
    if named or len(found.classes) < 3:
        return
    second, top = map(int, found.classes[-2:])
    rows = np.flatnonzero(found.labels == len(found.classes) - 1)
    if top > 2 * second + 2 and 0 < len(rows) <= max(1, len(found.labels) // 100):
        raise InputError(
            f"{found.labels_path} has the label {top} in row {rows[0]}, out of range: the others "
            f"end at {second}. If {quoted(top)} is a class, number the classes without gaps"
        )
