"""Images that are known by their headers and read only when wanted, in any order and size."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from tfparity.data.examples import Array
from tfparity.data.limits import GIB, MOST_IMAGE_BYTES
from tfparity.data.tones import BYTE, LUMA, Tones
from tfparity.errors import InputError

type Shape = tuple[int, int, int]  # height, width, channels

LARGEST_IN_MEMORY = 2 * GIB
USUAL_TONES = Tones()


@dataclass(frozen=True)
class Images:
    path: Path
    count: int
    dtype: type[np.uint8] | type[np.float32]  # 0 to 255, or 0 to 1
    shapes: Callable[[], list[Shape]]  # as stored: one for each image, or one for all
    blocks: Callable[[Array, Shape, Tones], Iterator[Array]]  # rising rows -> runs of images
    toned: Callable[[Array], Iterator[Array]]  # as stored, those with transparency or 16 bits

    def read(self, rows: Array, shape: Shape, tones: Tones = USUAL_TONES) -> Array:
        """The images of `rows`, in that order. No second copy of them is ever held."""
        images = self._allocate((len(rows), *shape))
        places = np.argsort(rows)
        done = 0
        for block in self.blocks(rows[places], shape, tones):
            images[places[done : done + len(block)]] = block
            done += len(block)
        return images

    def _allocate(self, shape: tuple[int, ...]) -> Array:
        size = math.prod(shape) * np.dtype(self.dtype).itemsize
        if size <= LARGEST_IN_MEMORY:
            return np.empty(shape, self.dtype)
        need = f"the images of {self.path} take {size / GIB:,.1f} GiB once decoded"
        if size > MOST_IMAGE_BYTES:
            raise InputError(
                f"{need}; the limit is {MOST_IMAGE_BYTES // GIB} GiB. Pass a smaller --image-size"
            )
        # A mapped file that outgrows its disk ends the process without a message.
        if size > shutil.disk_usage(tempfile.gettempdir()).free:
            raise InputError(
                f"{need}, more than is free in {tempfile.gettempdir()}. Set TMPDIR to a larger "
                "disk, or pass a smaller --image-size"
            )
        with tempfile.TemporaryFile() as file:
            return np.memmap(file, self.dtype, "w+", shape=shape)


@dataclass(frozen=True)
class LabelledImages:
    images: Images
    classes: list[str]
    labels: Array  # places in `classes`
    labels_path: Path
    numbered: bool = False  # the file holds places in `classes`, not their names


def fitted(pixels: Array, shape: Shape, tones: Tones = USUAL_TONES) -> Array:
    """One image [height, width, 1 to 4 channels] in another shape.

    `runs/serving.py` does the same in TensorFlow ops, so rounding is left to the end.
    """
    pixels = tones.in_bytes(pixels)
    if pixels.shape == shape:
        return pixels
    height, width, channels = shape
    white, ground = (BYTE, tones.ground) if pixels.dtype == np.uint8 else (1, tones.ground / BYTE)
    planes: list[Array] = [
        pixels[..., index].astype(np.float32) for index in range(pixels.shape[2])
    ]
    if len(planes) in (2, 4):
        opacity = planes.pop() / white
        planes = [plane * opacity + ground * (1 - opacity) for plane in planes]
    if pixels.shape[:2] != (height, width):
        planes = [
            np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR))
            for plane in planes
        ]
    result: Array = np.stack(planes, axis=2)
    if len(planes) > channels:
        result = result @ LUMA[:, None]
    if pixels.dtype == np.uint8:
        result = nearest_byte(result).astype(np.uint8)
    return np.broadcast_to(result, shape)


# Halving an image gives many exact halves; the nudge keeps float noise from deciding them.
ROUNDING = 0.5 + 2**-10


def nearest_byte(values: Array) -> Array:
    rounded: Array = np.floor(values + np.float32(ROUNDING))
    return rounded
