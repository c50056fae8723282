"""Read an HDF5 file as plain data. No link is followed, and nothing outside the file is read."""

import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from tfparity.errors import InputError
from tfparity.graph.flow import Array

# Weights hardly compress. A file that unpacks to more than this is not a model's.
GROWTH, ALLOWANCE = 20, 2**26


def require_modest(unpacked: int, packed: int, path: Path) -> None:
    if unpacked > GROWTH * packed + ALLOWANCE:
        raise InputError(
            f"{path} is too large: it declares {unpacked:,} bytes, and the limit is {GROWTH} times "
            "the size of the file, plus 64 MiB"
        )


@dataclass
class Hdf5:
    arrays: dict[str, Array]  # by path, as "/dense/kernel:0"
    attributes: dict[str, dict[str, Any]]  # of each group, by path

    def text(self, name: str, group: str = "/") -> str | None:
        value = self.attributes.get(group, {}).get(name)
        return None if value is None else _text(value)

    def names(self, name: str, group: str) -> list[str]:
        """A list of names. Keras cuts a long one into numbered pieces."""
        found = self.attributes.get(group, {})
        pieces = [found[name]] if name in found else []
        while name not in found and f"{name}{len(pieces)}" in found:
            pieces.append(found[f"{name}{len(pieces)}"])
        return [_text(each) for piece in pieces for each in np.ravel(piece)]

    def weights(self, group: str) -> list[tuple[str, Array]]:
        names = self.names("weight_names", group)
        paths = [joined(group, name) for name in names]
        if missing := [path for path in paths if path not in self.arrays]:
            raise InputError(f"the file is corrupt: it lists {missing[0]}, but does not hold it")
        return [(name, self.arrays[path]) for name, path in zip(names, paths, strict=True)]


def joined(*names: str) -> str:
    """Windows wrote backslashes into the paths of a .keras file."""
    return posixpath.normpath("/" + "/".join(names).replace("\\", "/").lstrip("/"))


def read_hdf5(source: Path | IO[bytes], path: Path) -> Hdf5:
    try:
        with h5py.File(source, "r") as file:
            links: dict[str, Any] = {}
            file.visititems_links(links.__setitem__)
            for name, link in links.items():
                if not isinstance(link, h5py.HardLink):
                    raise InputError(f"{path} has a link, {name}, and links are never followed")
            items = {joined(name): file[name] for name in ("/", *links)}
            datasets = {name: x for name, x in items.items() if isinstance(x, h5py.Dataset)}
            for name, dataset in datasets.items():
                if dataset.is_virtual or dataset.external:
                    raise InputError(f"{path} keeps {name} in another file, which is never read")
            require_modest(sum(x.nbytes for x in datasets.values()), path.stat().st_size, path)
            return Hdf5(
                {name: _native(np.asarray(dataset[()])) for name, dataset in datasets.items()},
                {name: dict(x.attrs) for name, x in items.items() if name not in datasets},
            )
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, SystemError) as error:
        raise InputError(f"{path} is truncated, corrupt or not an HDF5 file ({error})") from None


def _native(array: Array) -> Array:
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
