"""A run's weights, opened and scored."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from tfparity.data.examples import Array
from tfparity.data.wording import Note
from tfparity.errors import InputError
from tfparity.pairs.opening import open_side
from tfparity.pairs.side import Api, Side, State
from tfparity.runs.checkpoints import read_reported
from tfparity.runs.folder import METRICS, Settings
from tfparity.runs.watcher import Watcher


@dataclass(frozen=True)
class Evaluation:
    name: str
    api: Api
    data: str
    test_accuracy: float
    test_loss: float
    test_rows: int
    classes: list[dict[str, Any]]  # each with its `name`, its `rows` and how many are `correct`
    notes: list[str]


def check_api(api: str | None) -> None:
    if api is not None and api not in get_args(Api.__value__):
        raise InputError(f"the API must be 'tf1' or 'tf2', not {api!r}")


def restore(side: Side, state: State, folder: Path) -> None:
    for name, values in side.state().items():
        # Only TF1 keeps Adam's powers of beta, which are scalars.
        if values.ndim and (name not in state or state[name].shape != values.shape):
            raise InputError(
                f"the checkpoint in {folder} does not fit its run: it lacks {name} {values.shape}"
            )
    side.restore(state)


def open_trained(folder: Path, settings: Settings, api: Api, watcher: Watcher, note: Note) -> Side:
    checkpoint = read_reported(folder, best_counts=settings.pair.patience is not None)
    if not (folder / METRICS).exists():
        note(f"{folder} is unfinished; these are its weights of step {checkpoint.progress.step:,}")
    watcher.needs_tensorflow(api)
    side = open_side(settings.pair, api, settings.schema.arguments, settings.seed)
    restore(side, checkpoint.state, folder)
    return side


def score(probabilities: Array, labels: Array, classes: list[str]) -> dict[str, Any]:
    """The measured fields of an `Evaluation`."""
    if not (finite := np.isfinite(probabilities).all(axis=1)).all():
        raise InputError(f"the model's output for test example {finite.argmin()} is not finite")
    right = probabilities.argmax(axis=1) == labels
    likelihoods = np.maximum(probabilities[np.arange(len(labels)), labels], np.finfo("f4").tiny)
    rows, correct = (
        np.bincount(v, minlength=len(classes)).tolist() for v in (labels, labels[right])
    )
    return {
        "test_accuracy": float(right.mean()),
        "test_loss": float(-np.log(likelihoods, dtype=np.float64).mean()),
        "test_rows": len(labels),
        "classes": [
            {"name": name, "rows": count, "correct": hits}
            for name, count, hits in zip(classes, rows, correct, strict=True)
        ],
    }
