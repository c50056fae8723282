"""Keep the resident memory of a process near what it is using. Each acts on Linux only."""

import ctypes
import mmap
import platform
import tempfile
from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

HAS_GLIBC = platform.libc_ver()[0] == "glibc"
M_ARENA_MAX = -8  # of malloc.h
ALIGNMENT = 64  # bytes; a Session copies an array that starts elsewhere

_maps: WeakSet[mmap.mmap] = WeakSet()


def share_one_heap() -> None:
    """By default, what one thread has freed is of no use to another. Call it before they start."""
    if HAS_GLIBC:
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def return_free_heap() -> None:
    if HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def paged(arrays: Iterable[tuple[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    """Read-only copies in a temporary file without a name, which take memory only while in use."""
    found, places = {}, {}
    with tempfile.TemporaryFile() as file:
        for name, array in arrays:
            found[name] = array
            if HAS_GLIBC and array.dtype.kind == "f" and array.nbytes >= mmap.PAGESIZE:
                file.write(bytes(-file.tell() % ALIGNMENT))
                places[name], found[name] = file.tell(), np.broadcast_to(array.flat[0], array.shape)
                file.write(np.ascontiguousarray(array).data)
        if not places:
            return found
        file.flush()
        _maps.add(mapped := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    for name, place in places.items():
        found[name] = np.ndarray(found[name].shape, found[name].dtype, mapped, place)
    return found


def page_out() -> None:
    """Let go of what has been read of the `paged` arrays. They are read again when needed."""
    for mapped in list(_maps):
        mapped.madvise(mmap.MADV_DONTNEED)
