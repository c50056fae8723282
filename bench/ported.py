"""The Keras contestants on the port of a saved model."""

import runpy
import time

import keras
import numpy as np
import tensorflow as tf

from bench import keras_loops
from tfparity import Trainer

WARMING_CALLS, WARMING_SECONDS = 256, 3


def load_port(job):
    runpy.run_path(str(job.port / "model.py"))  # registers its classes
    return keras.saving.load_model(job.port / "model.keras")


class Ported:
    def build(self):
        return load_port(self.job)

    def checksum(self, slots=True):
        """The Session's has the slots, which move even where the rate has decayed to 0."""
        variables = [*self.model.weights, *(self.model.optimizer.variables if slots else ())]
        arrays = (variable for variable in variables if variable.ndim > 1)
        return sum(np.square(each.numpy(), dtype=float).sum() for each in arrays)

    def loss(self, training):
        """The mean square of the outputs in inference."""
        outputs = self.model(tf.nest.map_structure(tf.constant, self.job.probe()[0]))
        return float(sum(np.square(each).mean() for each in keras.tree.flatten(outputs)))


class Fit(Ported, keras_loops.Fit):
    def prepare(self):
        self.data = self.job.data(self.job.batches(64).ravel())
        super().prepare()


class Compiled(Ported, keras_loops.Compiled):
    pass


class ShortFit(Ported, keras_loops.KerasContestant):
    """One whole call, with all that it traces and compiles. Its last batch is a short one."""

    def prepare(self):
        self.fit = self.model.fit

    def run(self, batches):
        x, y = self.job.data(batches.ravel()[:-1])
        started = time.perf_counter()
        self.fit(x, y, batch_size=self.job.batch_size, verbose=0)
        return time.perf_counter() - started


class ShortTrainer(ShortFit):
    def prepare(self):
        self.fit = Trainer(self.model).fit


class TrainerPredict(Ported, keras_loops.KerasContestant):
    def prepare(self):
        self.trainer, self.warm = Trainer(self.model), False

    def run(self, batches):
        """The first call stands for a server's first requests, after which it has compiled."""
        if self.warm:
            return self.timed(batches)
        self.warm, seconds = True, 0
        for _ in range(WARMING_CALLS):
            seconds += self.timed(batches[:1]) if seconds < WARMING_SECONDS else 0
        return seconds

    def timed(self, batches):
        inputs = [self.job.data(rows)[0] for rows in batches[:8]]
        started = time.perf_counter()
        for step in range(len(batches)):
            self.trainer.predict(inputs[step % len(inputs)], self.job.batch_size)
        return time.perf_counter() - started
