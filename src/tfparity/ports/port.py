"""Load the user's Keras model, and find its layers, their weights and their source lines."""

import importlib
import importlib.util
import inspect
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import keras

from tfparity._internals.layers import on_each_layer, sublayers
from tfparity.errors import InputError

PACKAGE = Path(__file__).parents[1]
LIBRARIES = (sysconfig.get_path("stdlib"), str(PACKAGE / "compat"), "<")
FRAMEWORK = re.compile(r"[/\\](keras[/\\]src|tensorflow[/\\]python|optree)[/\\]")


class PortError(InputError):
    """The user's code raised an exception."""


def _is_library(file: str) -> bool:
    installed = "site-packages" in file and not file.startswith(LIBRARIES[1])
    return bool(FRAMEWORK.search(file)) or (file.startswith(LIBRARIES) and not installed)


def _is_ours(file: str) -> bool:
    """The reference classifiers are in the package too, and are checked as a user's port is."""
    return file.startswith(str(PACKAGE)) and not file.startswith(str(PACKAGE / "reference"))


def calling_line() -> str | None:
    """The innermost line of the user's code that is running now, under a call of ours."""
    frame: FrameType | None = inspect.currentframe()
    while (
        frame and _is_ours(frame.f_code.co_filename) and not _is_library(frame.f_code.co_filename)
    ):
        frame = frame.f_back
    while frame and _is_library(frame.f_code.co_filename):
        frame = frame.f_back
    if frame is None or _is_ours(frame.f_code.co_filename):
        return None
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Turn what the port raises into an error that says where."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        where, trace = "", error.__traceback__
        while trace:
            file = trace.tb_frame.f_code.co_filename
            if not _is_library(file) and not _is_ours(file):
                where = f" at {file}:{trace.tb_lineno}"
            trace = trace.tb_next
        text = re.sub(r"\x1b\[\d+m|\{\{function_node .*?\}\} ", "", str(error)).strip()[:1500]
        raise PortError(f"{doing} raised {type(error).__name__}{where}: {text}") from error


@dataclass(frozen=True)
class Disposable:
    """A builder whose models nobody else holds, so that they need not be left as they were."""

    build: Callable[[], Any]

    def __call__(self) -> Any:
        return self.build()


def find_builder(port: Any) -> Callable[[], Any]:
    if isinstance(port, keras.Model):
        return lambda: port
    if callable(port):
        return port  # type: ignore[no-any-return]
    place, _, name = str(port).rpartition(":")
    if not place or not name.isidentifier():
        raise InputError(f"write the port as FILE.py:FUNCTION or MODULE:FUNCTION, not {port}")
    if place.endswith(".py") and not Path(place).is_file():
        raise InputError(f"{place} does not exist")
    with users_code(f"importing {place}"):
        module = _import(place)
    if not callable(getattr(module, name, None)):
        raise InputError(f"{place} has no function named {name}")
    builder = find_builder(getattr(module, name))
    return Disposable(builder) if place.endswith(".py") else builder  # a file is run anew


def _import(place: str) -> Any:
    """As `python FILE` or `python -m MODULE` would, so that the port finds its neighbours."""
    is_file = place.endswith(".py")
    folder = str(Path(place).resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    if not is_file:
        return importlib.import_module(place)
    path = Path(place).resolve()
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    # Not through the loader, whose cache misses an edit made within the same second.
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def is_stock(thing: Any) -> bool:
    return type(thing).__module__.startswith("keras.")


def is_library_object(thing: Any) -> bool:
    """Whether its class is one of Keras's or of `tfparity.compat`, and not the user's."""
    return type(thing).__module__.startswith(("keras.", "tfparity.compat."))


class Port:
    def __init__(self, builder: Callable[[], Any]) -> None:
        self._lines: dict[int, str | None] = {}
        self.is_disposable = isinstance(builder, Disposable)
        with users_code("building the port"), self.noting_lines():
            self.model = builder()
        if not isinstance(self.model, keras.Model):
            raise InputError(f"the port must be a Keras 3 model, not {type(self.model).__name__}")

    def noting_lines(self) -> Any:
        return on_each_layer(lambda layer: self._lines.__setitem__(id(layer), calling_line()))

    @property
    def weights(self) -> list[Any]:
        """The model's, then the states of its stateful RNNs, which Keras does not list."""
        return [*self.model.weights, *rnn_states(self.model)]

    @property
    def compiled(self) -> bool:
        return bool(self.model.compiled and self.model.optimizer is not None)

    def source(self, layer: Any) -> str | None:
        """Where a layer was made or, failing that, where its class is written."""
        if line := self._lines.get(id(layer)):
            return line
        code = getattr(inspect.unwrap(type(layer).call), "__code__", None)
        if code is None or _is_library(code.co_filename):
            return None
        return f"{code.co_filename}:{code.co_firstlineno}"

    def layers(self) -> list[tuple[Any, int]]:
        """The layers that the user wrote, with their depth. A stock layer's insides are hidden."""
        found: dict[int, tuple[Any, int]] = {}

        def visit(parent: Any, depth: int) -> None:
            for layer in sublayers(parent):
                if id(layer) not in found and not isinstance(layer, keras.layers.InputLayer):
                    found[id(layer)] = layer, depth
                    if isinstance(layer, keras.Model) or not is_stock(layer):
                        visit(layer, depth + 1)

        visit(self.model, 0)
        return list(found.values())

    def owners(self) -> dict[int, Any]:
        """The innermost of `layers` that holds each weight, by the weight's `id`."""
        return {
            id(weight): layer
            for layer, _ in self.layers()
            for part in [layer, *sublayers(layer, recursive=True)]
            for weight in [*part.weights, *_states(part)]
        }


def rnn_states(model: Any) -> list[Any]:
    return [state for layer in sublayers(model, recursive=True) for state in _states(layer)]


def _states(layer: Any) -> list[Any]:
    stateful = isinstance(layer, keras.layers.RNN) and layer.stateful and layer.built
    return list(keras.tree.flatten(layer.states)) if stateful else []
