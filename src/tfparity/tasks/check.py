"""Check a Keras port against a TF1 model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import tensorflow as tf

from tfparity.checking.options import Options
from tfparity.checking.report import Report
from tfparity.checking.sides import Sides
from tfparity.checking.stages.forward import check_forward
from tfparity.checking.stages.lockstep import check_training
from tfparity.checking.stages.optimizers import Optimizers
from tfparity.errors import InputError
from tfparity.graph.original import Original
from tfparity.ports.tracing import as_written
from tfparity.sources.files import read_model


def check(tf1_model: Any, port: Any, **options: Any) -> Report:
    """Compare a TF1 model with its port, and leave both as they were.

    `tf1_model` is the path of a checkpoint, frozen graph or SavedModel, or a live `Session`.
    `port` is a Keras model, a function that returns one, or "file.py:function". For `options`
    see `tfparity.checking.options.Options`. Raises `InputError` if no comparison can be made.
    """
    with compared(read_model(tf1_model), port, Options(**options)) as (sides, _):
        return sides.report


def assert_equivalent(tf1_model: Any, port: Any, **options: Any) -> Report:
    """As `check`, but raise an `AssertionError` that lists the findings unless all agrees."""
    __tracebackhide__ = True
    report = check(tf1_model, port, **options)
    if not report.equivalent:
        raise AssertionError(str(report))
    return report


@contextmanager
def compared(
    model: Original, port: Any, options: Options
) -> Iterator[tuple[Sides, Optimizers | None]]:
    """Both sides after a check. On leaving, the port gets its own state back."""
    if model.graph_def is None:
        raise InputError(
            "this checkpoint has no graph (.meta file), so it cannot be checked. "
            "`inspect` lists its variables, and `convert --map` converts them"
        )
    for name in ("batch_size", "steps"):
        if (value := getattr(options, name)) is not None and value < 1:
            raise InputError(f"{name} must be at least 1, not {value}")
    with ExitStack() as undo:
        undo.enter_context(eagerly())
        undo.enter_context(as_written())
        sides = Sides(model, port, options, undo)
        sides.report.tf1_model = model.path
        agrees = check_forward(sides)
        yield sides, check_training(sides, forward_agrees=agrees)


def eagerly() -> Any:
    """Inside `with Session():` a graph is the default, and Keras would build into it."""
    return tf.__internal__.eager_context.eager_mode()
