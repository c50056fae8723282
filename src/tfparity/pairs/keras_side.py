"""The TF2 side of a pair."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity.data.examples import BYTE_RANGE, Array, Examples, Inputs, in_chunks, inference_rows
from tfparity.pairs.side import Scores, State
from tfparity.training.feed import Feed
from tfparity.training.patches import all_layers
from tfparity.training.trainer import Trainer


class KerasSide:
    def __init__(self, model: keras.Model) -> None:
        self.model = model
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        self._trainer = Trainer(model, prepare=scale_bytes)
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

    def state(self) -> State:
        return {name: np.array(variable.numpy()) for name, variable in self._variables().items()}

    def restore(self, state: State) -> None:
        for name, variable in self._variables().items():
            variable.assign(state[name])
        # A dropout layer counts its calls, one per step.
        for layer in all_layers(self.model):
            if isinstance(layer, keras.layers.Dropout):
                layer.seed_generator.state.assign([layer.seed, int(state["global_step"])])

    def save(self, folder: Path) -> None:
        self.model.save(folder / "model.keras")

    def _variables(self) -> dict[str, keras.Variable]:
        optimizer = self.model.optimizer
        variables = {"global_step": optimizer.iterations}
        for name, weight in _named_weights(self.model).items():
            variables[name] = weight
            if weight.trainable and hasattr(optimizer, "slots"):
                variables |= {f"{name}/{slot}": v for slot, v in optimizer.slots(weight).items()}
        return variables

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


def _named_weights(model: keras.Model) -> dict[str, keras.Variable]:
    """By layer path, as TF1 names them by scope. The model's own name is not part of it."""
    return {weight.path.removeprefix(f"{model.name}/"): weight for weight in model.weights}
