"""One epoch of training or of evaluation, with the callbacks told as `fit` tells them."""

import math
from collections.abc import Callable, Iterator
from itertools import batched
from typing import Any

import keras
import numpy as np

from tfparity._internals import fitting
from tfparity.training.epochs import Epochs
from tfparity.training.listeners import any_wants_every_batch
from tfparity.training.steps import Steps

type Group = tuple[int, int, list[Any]]

PROGRESS_UPDATES = 20  # in an epoch


def run_epoch(
    current_steps: Callable[[], Steps],
    data: Epochs,
    callbacks: keras.callbacks.CallbackList,
    job_steps: float,
) -> dict[str, Any]:
    """Returns the epoch's logs. A callback may compile the model anew between any two batches."""
    model, kind = current_steps().model, current_steps().kind
    begin, end = (getattr(callbacks, f"on_{kind}_batch_{word}") for word in ("begin", "end"))
    groups, most = data.groups(), float(model.steps_per_execution)
    stop = "stop_training" if kind == "train" else "stop_evaluating"
    if data.feed and not any_wants_every_batch(callbacks, kind) and not getattr(model, stop):
        groups, most = _merged(data, callbacks), math.inf
    logs = {}
    for first, last, batches in groups:
        begin(first)
        steps = current_steps()
        if data.feed:
            order = np.concatenate(batches)
            logs = steps.on_rows(data.feed, order, data.batch_size, job_steps, most)
        else:
            logs = [steps.on_batch(batch, job_steps) for batch in batches][-1]
        end(last, logs)
        if getattr(model, stop):
            break
    return fitting.epoch_logs(model, logs)


def _merged(data: Epochs, callbacks: keras.callbacks.CallbackList) -> Iterator[Group]:
    steps = data.steps or 1
    shows_progress = any(
        isinstance(callback, keras.callbacks.ProgbarLogger) and callback.verbose == 1
        for callback in callbacks.callbacks
    )
    size = math.ceil(steps / PROGRESS_UPDATES) if shows_progress else steps
    if not shows_progress and (order := data.whole_pass()) is not None:
        yield 0, steps - 1, [order]
        return
    for part in batched(data.groups(), size, strict=False):
        yield part[0][0], part[-1][1], [batch for *_, batches in part for batch in batches]


def evaluation(
    current_steps: Callable[[], Steps],
    data: Epochs,
    callbacks: keras.callbacks.CallbackList,
    job_steps: float,
) -> dict[str, Any]:
    model = current_steps().model
    data.restart()
    model.stop_evaluating = False
    callbacks.on_test_begin()
    model.reset_metrics()
    logs: dict[str, Any] = fitting.plain_logs(run_epoch(current_steps, data, callbacks, job_steps))
    callbacks.on_test_end(logs)
    return logs
