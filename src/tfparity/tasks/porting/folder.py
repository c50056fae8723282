"""The folder that `port` writes: made beside its place, and moved there once it is proven."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import replace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfparity.checking.report import Report
from tfparity.emitting.module import Source
from tfparity.emitting.proving import own_registry, weight_at
from tfparity.emitting.surroundings import CONSTANTS_FILE
from tfparity.errors import InputError
from tfparity.graph.simplify.stored import Part, Reshaped, Stored, Transposed
from tfparity.ports.port import Disposable

SOURCE_FILE, MODEL_FILE, MAP_FILE = "model.py", "model.keras", "map.json"


@dataclass(frozen=True)
class Folder:
    path: Path
    overwrite: bool

    def require_free(self) -> None:
        if not self.path.resolve().parent.is_dir():
            raise InputError(f"the folder {self.path.parent} does not exist")
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, and --out names a folder")
        if self.path.is_dir() and any(self.path.iterdir()) and not self.overwrite:
            raise InputError(f"{self.path} is not empty: choose another name, or pass --overwrite")

    @contextmanager
    def drafted(self, source: Source) -> Iterator[tuple[Path, Callable[[], Any]]]:
        """A folder with the source, and its `build`. The module is in no other module's way."""
        parent = self.path.resolve().parent
        with tempfile.TemporaryDirectory(dir=parent, prefix=".tfparity-") as place, own_registry():
            draft = Path(place, "draft")
            draft.mkdir()
            (draft / SOURCE_FILE).write_text(source.text, encoding="utf-8")
            if source.constants:
                np.savez_compressed(draft / CONSTANTS_FILE, allow_pickle=False, **source.constants)
            file = str(draft / SOURCE_FILE)
            module: dict[str, Any] = {"__name__": Path(file).stem, "__file__": file}
            exec(compile(source.text, file, "exec"), module)
            yield draft, Disposable(module["build"])

    def take(self, draft: Path) -> None:
        """Files of other names that the folder holds are left alone."""
        self.require_free()  # a port can take minutes
        if not self.path.exists():
            draft.rename(self.path.resolve())
            return
        for file in draft.iterdir():
            file.replace(self.path / file.name)


def links_of(source: Source, model: Any) -> dict[str, Stored]:
    """What each weight of the built model is made of, by the weight's path."""
    layers = {
        x.name: x for each in (model, getattr(model, "objective", model)) for x in each.layers
    }
    return {weight_at(layers[name], path).path: stored for name, path, stored in source.weights}


def is_paired_as(report: Report, links: dict[str, Stored]) -> bool:
    """Whether the check found each weight's partner by itself."""
    found = {w.keras: set(w.tf1) for layer in report.layers for w in layer.weights}
    return all(
        {stored.name, *stored.names} & found.get(path, set()) for path, stored in links.items()
    )


def write_map(links: dict[str, Stored], path: Path) -> None:
    """The pairs that `--map` can say. A recurrent layer is named with its kernels and biases."""
    entries: dict[str, Any] = {}
    for weight, stored in links.items():
        whole = np.asarray(replace(stored, steps=()).value)
        match [step for step in stored.steps if not isinstance(step, Reshaped)]:
            case []:
                entries[weight] = stored.name
            case [Transposed((1, 0))]:
                entries[weight] = {"from": stored.name, "transpose": True}
            case [Part(_, start, stop)] if _is_same(stored.value, whole[..., start:stop]):
                entries[weight] = {"from": stored.name, "columns": [start, stop]}
    cells = {weight.rpartition("/")[0] for weight in links.keys() - entries.keys()}
    entries = {key: x for key, x in entries.items() if key.rpartition("/")[0] not in cells}
    path.write_text(json.dumps(entries, indent=2) + "\n", encoding="utf-8")


def _is_same(a: Any, b: Any) -> bool:
    return np.array_equal(np.ravel(a), np.ravel(b))
