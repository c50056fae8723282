"""Arrays in IDX, `.npy` and `.npz` files, read a block at a time. Nothing is unpickled."""

import gzip
import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy

from tfparity.data.examples import Array
from tfparity.data.limits import GIB, MOST_IMAGE_BYTES, MOST_ROWS
from tfparity.errors import InputError

BLOCK_BYTES = 2**22
IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, struct.error)

Opener = Callable[[], AbstractContextManager[Any]]


@dataclass(frozen=True)
class StoredArray:
    path: Path
    name: str  # for messages: the file, and the array's name in an archive
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    opener: Opener
    offset: int
    by_column: bool = False  # Fortran order

    def check(self) -> None:
        if self.dtype.kind not in "buifUS":
            raise InputError(
                f"{self.name} holds {self.dtype} values, not numbers or text. Python objects are "
                "never unpickled: save a plain array"
            )
        size = math.prod(self.shape) * self.dtype.itemsize
        if not self.shape or size <= 0:
            raise InputError(f"{self.name} is empty: its shape is {self.shape}")
        if self.shape[0] > MOST_ROWS or size > MOST_IMAGE_BYTES:
            raise InputError(
                f"{self.name} has the shape {self.shape}; the limits are {MOST_ROWS:,} rows and "
                f"{MOST_IMAGE_BYTES // GIB} GiB"
            )

    def blocks(self) -> Iterator[tuple[int, Array]]:
        """Runs of whole rows, each with the number of its first row."""
        self.check()
        rows, row_bytes = self.shape[0], math.prod(self.shape[1:]) * self.dtype.itemsize
        step = rows if self.by_column else max(1, BLOCK_BYTES // row_bytes)
        with _reading(self.opener, self.name) as file:
            file.read(self.offset)
            for start in range(0, rows, step):
                count = min(step, rows - start)
                raw = file.read(count * row_bytes)
                if len(raw) < count * row_bytes:
                    raise InputError(
                        f"{self.name} is truncated: it ends in row "
                        f"{start + len(raw) // row_bytes:,} of the {rows:,} that its header states"
                    )
                block = np.frombuffer(raw, self.dtype)
                shape = (count, *self.shape[1:])
                yield start, block.reshape(shape, order="F" if self.by_column else "C")
            if file.read(1):  # reading to the end also verifies a compressed file's checksum
                raise InputError(f"{self.name} goes on past the {rows:,} rows its header states")

    def whole(self) -> Array:
        return np.concatenate([block for _, block in self.blocks()])


@contextmanager
def _reading(opener: Opener, name: str) -> Iterator[Any]:
    try:
        with opener() as file:
            yield file
    except DAMAGE as error:
        raise InputError(f"{name} is truncated or damaged: {error}") from None


def open_idx(path: Path) -> StoredArray:
    with path.open("rb") as raw:
        zipped = raw.read(2) == b"\x1f\x8b"  # browsers unpack a download and keep its name

    def opener() -> AbstractContextManager[Any]:
        return gzip.open(path) if zipped else path.open("rb")

    with _reading(opener, str(path)) as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in IDX_TYPES:
            raise InputError(f"{path} is {'not an IDX file' if magic else 'empty'}")
        shape = struct.unpack(f">{magic[3]}I", file.read(4 * magic[3]))
        dtype = np.dtype(IDX_TYPES[magic[2]])
        return StoredArray(path, str(path), shape, dtype, opener, file.tell())


def open_npy(path: Path) -> StoredArray:
    return _open_npy(path, str(path), lambda: path.open("rb"))


def open_npz(path: Path) -> dict[str, StoredArray]:
    def member(name: str) -> StoredArray:
        @contextmanager
        def opener() -> Iterator[Any]:
            with zipfile.ZipFile(path) as archive, archive.open(name) as file:
                yield file

        return _open_npy(path, f"{path} ({name.removesuffix('.npy')})", opener)

    with _reading(lambda: zipfile.ZipFile(path), str(path)) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): member(name) for name in names}


def _open_npy(path: Path, name: str, opener: Opener) -> StoredArray:
    with _reading(opener, name) as file:
        try:
            first = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
            shape, by_column, dtype = read_header(file)
        except (ValueError, TokenError) as error:
            raise InputError(f"{name} is not a NumPy array: {error}") from None
        return StoredArray(path, name, shape, dtype, opener, file.tell(), by_column)
