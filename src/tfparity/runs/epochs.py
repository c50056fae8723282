"""The loop over epochs, which can stop at any checkpoint and go on from it."""

import math
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfparity.data.loaded import Data
from tfparity.errors import InputError
from tfparity.pairs.side import Side
from tfparity.runs.checkpoints import Checkpoint, Progress, write_checkpoint
from tfparity.runs.folder import BEST, HISTORY, LAST, Settings
from tfparity.runs.spreadsheet import write_csv
from tfparity.runs.watcher import Watcher
from tfparity.training.order import epoch_order

# An epoch is cut into slices of a second or two. The cuts follow from sizes and never from a
# clock, so that a resumed run and every worker of a cluster make the same ones.
SLICE_FEATURES = 2**26
CONVOLUTION_COST = 16  # per input value, against a dense network
MOST_SLICE_STEPS = 4096
# Within an epoch. Writing a checkpoint costs about as much as a few steps, whatever the model.
CHECKPOINT_STEPS = 256


def planned_steps(settings: Settings, rows: int) -> int:
    steps = settings.epochs * math.ceil(rows / settings.batch_size)
    return min(steps, settings.max_steps or steps)


def slice_steps(settings: Settings) -> int:
    cost = settings.batch_size * settings.schema.features
    cost *= CONVOLUTION_COST if settings.pair.convolutional or settings.pair.sequential else 1
    return min(max(1, SLICE_FEATURES // cost), MOST_SLICE_STEPS)


@dataclass
class Loop:
    side: Side
    data: Data
    settings: Settings
    folder: Path
    watcher: Watcher
    progress: Progress
    best: Checkpoint | None
    _saved_step: int = 0

    def run(self) -> None:
        """Train to the end of the recipe."""
        progress, steps = self.progress, planned_steps(self.settings, len(self.data.train))
        self._save()
        if self.best:
            write_checkpoint(self.folder / BEST, self.best)
        self.watcher.advanced(progress.step, steps)
        while progress.step < steps and not progress.stopped_early:
            del progress.history[progress.epoch :]  # an epoch that `max_steps` had cut short
            self._train_epoch(steps)
            self._end_epoch()

    def _train_epoch(self, steps: int) -> None:
        progress, batch_size = self.progress, self.settings.batch_size
        order = epoch_order(len(self.data.train), self.settings.seed, progress.epoch)
        order = order[: progress.rows + (steps - progress.step) * batch_size]
        while len(rows := order[progress.rows :][: slice_steps(self.settings) * batch_size]):
            if progress.step - self._saved_step >= CHECKPOINT_STEPS:
                self._save()
            scores = self.side.train(self.data.train, rows, batch_size)
            progress.step += math.ceil(len(rows) / batch_size)
            self._require_finite(scores.loss, "the loss")
            progress.rows += len(rows)
            progress.loss_sum += scores.loss * len(rows)
            progress.accuracy_sum += scores.accuracy * len(rows)
            self.watcher.advanced(progress.step, steps)

    def _end_epoch(self) -> None:
        progress, epoch = self.progress, self.progress.epoch + 1
        record = {
            "epoch": epoch,
            "step": progress.step,
            "api": self.settings.api,
            "loss": progress.loss_sum / progress.rows,
            "accuracy": progress.accuracy_sum / progress.rows,
        }
        if len(self.data.validation):
            loss, accuracy = map(float, self.side.evaluate(self.data.validation))
            self._require_finite(loss, "the validation loss")
            record |= {"validation_loss": loss, "validation_accuracy": accuracy}
            if progress.best_loss is None or loss < progress.best_loss:
                progress.best_loss, progress.best_epoch = loss, epoch
                progress.best_step = progress.step
            elif patience := self.settings.pair.patience:
                progress.stopped_early = epoch - (progress.best_epoch or 0) >= patience
        progress.history.append(record)
        if progress.rows == len(self.data.train):
            progress.epoch, progress.rows = epoch, 0
            progress.loss_sum = progress.accuracy_sum = 0.0
        last = self._save()
        if progress.best_step == progress.step:
            self.best = last
            write_checkpoint(self.folder / BEST, last)
        self.write_history()
        self.watcher.epoch_ended(record)

    def write_history(self) -> None:
        history = self.progress.history
        write_csv(self.folder / HISTORY, list(history[0]), (row.values() for row in history))

    def _save(self) -> Checkpoint:
        checkpoint = Checkpoint(self.side.state(), deepcopy(self.progress))
        for name, values in checkpoint.state.items():
            self._require_finite(np.abs(values).max(), f"a value of {name}")
        write_checkpoint(self.folder / LAST, checkpoint)
        self._saved_step = self.progress.step
        return checkpoint

    def _require_finite(self, value: float, what: str) -> None:
        if not math.isfinite(value):
            raise InputError(
                f"training diverged: {what} is {'NaN' if math.isnan(value) else 'infinite'} by "
                f"step {self.progress.step:,}. {self.folder / LAST} holds the last good state, "
                f"from step {self._saved_step:,}"
            )
