"""Checkpoints: a side's state and the loop's progress in one file that either API can restore."""

import json
import zipfile
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfparity.errors import InputError
from tfparity.pairs.side import State
from tfparity.runs.folder import BEST, LAST
from tfparity.runs.writing import replacing

PROGRESS = "progress.json"


@dataclass
class Progress:
    step: int = 0
    epoch: int = 0  # how many are complete
    rows: int = 0  # of the epoch under way, with the sums of their scores
    loss_sum: float = 0.0
    accuracy_sum: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)
    best_loss: float | None = None  # on the validation rows
    best_epoch: int | None = None  # counted from 1, as in the history
    best_step: int | None = None
    stopped_early: bool = False


class Checkpoint(NamedTuple):
    state: State
    progress: Progress


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    progress = np.frombuffer(json.dumps(asdict(checkpoint.progress)).encode(), np.uint8)
    arrays: dict[str, Any] = {**checkpoint.state, PROGRESS: progress}
    with replacing(path) as file:
        np.savez(file, **arrays)


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            state = dict(archive)
        return Checkpoint(state, Progress(**json.loads(state.pop(PROGRESS).tobytes())))
    except FileNotFoundError:
        raise InputError(f"{path} is missing") from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def read_best(folder: Path, last: Checkpoint) -> Checkpoint | None:
    """The best checkpoint is written second, so after a crash the last one may stand in for it."""
    if last.progress.best_step is None:
        return None
    return last if last.progress.best_step == last.progress.step else read_checkpoint(folder / BEST)


def read_reported(folder: Path, *, best_counts: bool) -> Checkpoint:
    """The weights that stand for a run, finished or not."""
    last = read_checkpoint(folder / LAST) if (folder / LAST).exists() else None
    if last is None or last.progress.step == 0:
        raise InputError(f"{folder} has no trained weights yet; continue it with `train --resume`")
    return (read_best(folder, last) if best_counts else None) or last
