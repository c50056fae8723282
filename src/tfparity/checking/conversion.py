"""Write a TF1 model's weights and optimizer state into a `.keras` file."""

import tempfile
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity.checking.api import compared, eagerly
from tfparity.checking.graphless import fill_without_graph
from tfparity.checking.measure import compare
from tfparity.checking.options import Options, PathLike
from tfparity.checking.port import Port, find_builder, sublayers, users_code
from tfparity.checking.report import Report
from tfparity.errors import InputError
from tfparity.tf1.files import read_model
from tfparity.tf1.training import shadows


def convert(
    tf1_model: Any, port: Any, out: PathLike, *, overwrite: bool = False, **options: Any
) -> Report:
    """Check as `check` does and, if the models agree, write the port with TF1's state to `out`.

    The file has the weights, the moving statistics and, for a compiled port, the optimizer's slots
    and step count. `report.written` is its path, or None if nothing was written.
    """
    path, settings, model = Path(out), Options(**options), read_model(tf1_model)
    if path.suffix != ".keras":
        raise InputError(f"the output's name must end in .keras, not {path.name}")
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist")
    if path.exists() and path.stat().st_size and not overwrite:
        raise InputError(f"{path} exists: choose another name, or pass --overwrite")
    if settings.ema is None and shadows(model.values):
        raise InputError(
            "the TF1 model has moving averages of its weights. Pass --ema to take them, as for "
            "inference, or --no-ema to take the weights themselves, as for further training"
        )
    if model.graph_def is None:
        with eagerly(), ExitStack() as undo:
            filled = Port(find_builder(port))
            report = fill_without_graph(model, filled, settings, undo)
            if not report.findings:
                _write(filled.model, path, report, None)
            return report

    with compared(model, port, settings) as (sides, optimizers):
        report = sides.report
        if report.equivalent:
            sides.forget(trained=True)
            sides.load(sides.state)
            if optimizers and optimizers.training:
                optimizers.resume(sides.state)
                report.carried = f"slots and step count {optimizers.count} ({optimizers.count_basis})"
            tensors = [tf.constant(x) for x in sides.signature.select(sides.batch(0).inputs)]
            _write(
                sides.port.model,
                path,
                report,
                None if sides.trace.draws else lambda m: sides.signature.call(m, tensors, training=False),
            )
        return report


def _write(model: Any, path: Path, report: Report, predict: Callable[[Any], Any] | None) -> None:
    """Save beside `path`, read the file back, and only then move it into place."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tfparity-") as folder:
        draft = Path(folder, path.name)
        with users_code("saving the port"):
            model.save(draft)
        saved = [np.array(variable) for variable in _state(model)]
        loaded = _reload(model, draft)
        if loaded is None:
            report.guesses.append(
                "Keras cannot rebuild this port from its config: build it with your function, "
                f'then call `load_weights("{path.name}")`'
            )
            for variable in _state(model):
                variable.assign(np.zeros(variable.shape, variable.dtype))
            with users_code("reading the file back"):
                model.load_weights(draft)
        again = [np.array(variable) for variable in _state(loaded or model)]
        same = len(saved) == len(again) and all(map(np.array_equal, saved, again))
        if same and predict and loaded:
            with users_code("calling the saved model"):
                outputs = (keras.tree.flatten(predict(each)) for each in (model, loaded))
                pairs = zip(*outputs, strict=True)
                same = all(compare(np.asarray(a), np.asarray(b)).passes for a, b in pairs)
        if not same:
            raise InputError(
                "the port does not survive saving: read back, it has other weights or outputs. "
                "Does `get_config` return every argument of its custom layers?"
            )
        draft.replace(path)
    report.written = str(path)


def _state(model: Any) -> list[Any]:
    optimizer = getattr(model, "optimizer", None)
    return [*model.weights, *(optimizer.variables if optimizer and optimizer.built else ())]


def _reload(model: Any, path: Path) -> Any:
    """The model as `load_model` gives it to someone who has the port's classes, if it does."""
    layers = [model, *sublayers(model, recursive=True)]
    parts = [*layers, getattr(model, "optimizer", None), getattr(model, "loss", None)]
    parts += [value for layer in layers for value in vars(layer).values() if callable(value)]
    named = [part if hasattr(part, "__name__") else type(part) for part in parts]
    custom = {x.__name__: x for x in named if not getattr(x, "__module__", "").startswith("keras.")}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # The file is the one just written from the user's own code, lambdas included.
            loaded = keras.saving.load_model(path, custom, safe_mode=False)
    except Exception:  # whatever the port's constructors raise on Keras's guess at their arguments
        return None
    return loaded if len(_state(loaded)) == len(_state(model)) else None
