"""The TF2 side of a pair."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity.data.examples import BYTE_RANGE, Array, Examples, Inputs, in_chunks, inference_rows
from tfparity.pairs.keras_state import KerasState
from tfparity.pairs.side import Scores
from tfparity.training.feed import Feed
from tfparity.training.trainer import Trainer


class KerasSide(KerasState):
    def __init__(self, model: keras.Model, *, repeatable: bool = True) -> None:
        super().__init__(model)
        self._trainer = Trainer(model, prepare=scale_bytes, repeatable=repeatable)
        self._feeds: dict[bool, tuple[Examples, Feed]] = {}

    def train(self, examples: Examples, order: Array, batch_size: int) -> Scores:
        logs = self._trainer.train(self._feed(examples, training=True), order, batch_size)
        return Scores(logs["loss"], logs["accuracy"])

    def evaluate(self, examples: Examples) -> Scores:
        feed = self._feed(examples, training=False)
        logs = self._trainer.evaluate(feed, inference_rows(examples.inputs))
        return Scores(logs["loss"], logs["accuracy"])

    def predict(self, inputs: Inputs) -> Array:
        # Eagerly: at this many rows per call, tracing would cost more than it saves.
        parts = (tf.nest.map_structure(tf.constant, part) for part in in_chunks(inputs))
        return np.concatenate([self.model.predict_step(part) for part in parts])

    def save(self, folder: Path) -> None:
        self.model.save(folder / "model.keras")

    def _feed(self, examples: Examples, *, training: bool) -> Feed:
        """The same examples come back in every epoch, and stay on the device meanwhile."""
        if self._feeds.get(training, (None,))[0] is not examples:
            self._feeds[training] = (examples, Feed((examples.inputs, examples.labels)))
        return self._feeds[training][1]


def scale_bytes(inputs: Any) -> Any:
    """`data.examples.scaled`, for tensors."""
    if isinstance(inputs, dict) or inputs.dtype != tf.uint8:
        return inputs
    return tf.cast(inputs, tf.float32) / BYTE_RANGE
