"""A worker's peak resident memory, as a process started from scratch would have it. Linux only."""

import ctypes
import mmap
import os
import re
from pathlib import Path

import numpy as np

STATUS = Path("/proc/self/status")
LIBRARY = re.compile(r"^(\w+)-(\w+) r.* /.*\.so[.\d]*$", re.MULTILINE)


def peak_bytes():
    # getrusage would count the parent's peak too.
    found = STATUS.exists() and re.search(r"VmHWM:\s*(\d+) kB", STATUS.read_text())
    return int(found[1]) * 1024 if found else None


def count_inherited_code():
    """Touch the libraries' pages that the parent has read, which a fork leaves out of the count.

    Returns False where the system does not tell which those are.
    """
    parent = Path(f"/proc/{os.getppid()}")
    if not os.access(parent / "pagemap", os.R_OK):
        return False
    with (parent / "pagemap").open("rb") as pagemap:
        for bounds in LIBRARY.findall((parent / "maps").read_text()):
            first, last = (int(bound, 16) // mmap.PAGESIZE for bound in bounds)
            entries = np.frombuffer(os.pread(pagemap.fileno(), 8 * (last - first), 8 * first), "u8")
            for page in np.flatnonzero(entries >> 63).tolist():  # the top bit says "present"
                ctypes.string_at((first + page) * mmap.PAGESIZE, 1)
    return True
