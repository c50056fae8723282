"""The TF1 side of a pair."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfparity.compat.adam import beta_power
from tfparity.compat_v1 import loop
from tfparity.compat_v1.classifier import Classifier
from tfparity.data.examples import Array, Examples, Inputs, in_chunks, inference_rows, scaled
from tfparity.pairs.side import Scores, State

# Adam's running powers of beta. They follow from the step, so a TF2 state leaves them out.
POWERS = ("beta1_power", "beta2_power")


class SessionSide:
    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier
        self.session = loop.start(classifier)
        variables = classifier.graph.get_collection(tf.compat.v1.GraphKeys.GLOBAL_VARIABLES)
        self._variables = {variable.op.name: variable for variable in variables}
        self._betas = self.session.run({n: v for n, v in self._variables.items() if n in POWERS})

    def train(self, examples: Examples, order: Array, batch_size: int) -> Scores:
        batches = _batches(examples, order, batch_size)
        return Scores(**loop.run_epoch(self.session, self.classifier, batches, training=True))

    def evaluate(self, examples: Examples) -> Scores:
        batches = _batches(examples, np.arange(len(examples)), inference_rows(examples.inputs))
        return Scores(**loop.run_epoch(self.session, self.classifier, batches, training=False))

    def predict(self, inputs: Inputs) -> Array:
        parts = [loop.predict(self.session, self.classifier, part) for part in in_chunks(inputs)]
        return np.concatenate(parts)

    def state(self) -> State:
        return {name: np.array(value) for name, value in self.session.run(self._variables).items()}

    def restore(self, state: State) -> None:
        steps = int(state["global_step"])
        powers = {
            name: beta_power(float(beta), steps).numpy() for name, beta in self._betas.items()
        }
        values = powers | state
        # Feeding the initializers assigns without adding ops to the graph.
        feed = {v.initializer.inputs[1]: values[name] for name, v in self._variables.items()}
        self.session.run([variable.initializer for variable in self._variables.values()], feed)

    def save(self, folder: Path) -> None:
        with self.classifier.graph.as_default():
            self.classifier.saver.save(self.session, str(folder / "model.ckpt"))


def _batches(examples: Examples, order: Array, batch_size: int) -> Iterator[tuple[Inputs, Array]]:
    for start in range(0, len(order), batch_size):
        batch = examples.take(order[start : start + batch_size])
        yield scaled(batch.inputs), batch.labels
