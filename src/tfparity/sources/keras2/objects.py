"""The user's own Keras 2 code: custom objects, and the builder of a model for bare weights."""

import os
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import tensorflow as tf
import tf_keras

from tfparity.errors import InputError

KERAS = re.compile(r"(tensorflow\.)?keras(\..*)?")
# Where the custom layers of early Keras found `Layer` and `InputSpec`.
OLD_HOMES = ("engine", "engine.topology", "engine.base_layer")


class Objects:
    """What the user supplied, by name. Only what a file asks for is handed to Keras."""

    def __init__(self, source: Any, undo: ExitStack) -> None:
        is_file = isinstance(source, str | os.PathLike)
        self._offered: Mapping[str, Any] = _run(Path(source), undo) if is_file else source or {}
        self.used: dict[str, Any] = {}

    def take(self, name: str) -> bool:
        """A registered name has its package before a `>`, and a layer's may be no identifier."""
        spellings = (name, name.rpartition(">")[2], identifier(name))
        found = next((self._offered[each] for each in spellings if each in self._offered), None)
        if callable(found):
            self.used[name] = found
        return callable(found)

    def overrides(self, name: str) -> bool:
        """Whether the user has an object of their own under a name that Keras has too."""
        module = getattr(self._offered.get(name), "__module__", None) or "tf_keras"
        return not module.startswith(("tf_keras", "tfparity")) and self.take(name)


def identifier(name: str) -> str:
    """`lambda`, the name of a model's first Lambda, is a keyword: its function is `lambda_`."""
    return "lambda_" if name == "lambda" else re.sub(r"\W", "_", name.rpartition(">")[2])


def find_builder(builder: Any, undo: ExitStack) -> Callable[[], Any]:
    if not isinstance(builder, str):
        if isinstance(builder, tf_keras.layers.Layer) or not callable(builder):
            raise InputError("old_model must be a function that builds the model, and not a model")
        return builder  # type: ignore[no-any-return]
    file, _, name = builder.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(f"write --old-model as FILE.py:FUNCTION, not {builder}")
    function = _run(Path(file), undo).get(name)
    if not callable(function):
        raise InputError(f"{file} has no function named {name}")
    return function  # type: ignore[no-any-return]


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn what Keras 2 or the user's code raises into an error that says where."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        ours = (str(Path(__file__).parents[2]), sys.prefix, sys.base_prefix, "<")
        frames = traceback.extract_tb(error.__traceback__)
        places = [f" at {f.filename}:{f.lineno}" for f in frames if not f.filename.startswith(ours)]
        text = str(error).strip()[:1000]
        raise InputError(
            f"{doing} raised {type(error).__name__}{''.join(places[-1:])}: {text}"
        ) from error


def _run(path: Path, undo: ExitStack) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    folder = path.resolve().parent
    undo.enter_context(patch.object(sys, "path", [str(folder), *sys.path]))
    if not re.search(rb"(?m)^\s*(import|from) tf_keras\b", path.read_bytes()):
        undo.enter_context(_as_keras2(folder))
    with explained(f"importing {path}"):
        return runpy.run_path(str(path), run_name=path.stem)


@contextmanager
def _as_keras2(folder: Path) -> Iterator[None]:
    """Old code says `keras` or `tensorflow.keras`, and means Keras 2."""
    import tfparity.compat  # noqa: F401  # ours must not be imported under that meaning

    before = dict(sys.modules)
    public = {
        name.removeprefix("tf_keras"): module
        for name, module in before.items()
        if re.fullmatch(r"tf_keras(\.(?!src|api).*)?", name)
    }
    public |= {f".{home}": tf_keras.layers for home in OLD_HOMES}
    for name in filter(KERAS.fullmatch, before):
        del sys.modules[name]
    for root in ("keras", "tensorflow.keras"):
        sys.modules.update({root + name: module for name, module in public.items()})
    try:
        with patch.dict(vars(tf), keras=tf_keras):
            yield
    finally:
        # The file's neighbours go too: the port may import them, and mean Keras 3.
        for name, module in list(sys.modules.items()):
            file = name not in before and vars(module).get("__file__")
            is_neighbour = file and file.startswith(str(folder)) and "site-packages" not in file
            if KERAS.fullmatch(name) or is_neighbour:
                del sys.modules[name]
        sys.modules.update({name: before[name] for name in filter(KERAS.fullmatch, before)})
