"""The TF2 contestants. All run the model's own `train_step`, with its loss and accuracy metrics."""

import math
import time

import keras
import tensorflow as tf

from bench import tf_setup
from tfparity import Trainer, tune_process
from tfparity.data.examples import take
from tfparity.pairs.catalogue import PAIRS
from tfparity.pairs.keras_side import KerasSide
from tfparity.training.epochs import feed_of
from tfparity.training.process import wait_for_device

JOB_SECONDS, FIRST_STEPS = 120, 4


class KerasContestant:
    def __init__(self, job, threads):
        tf_setup.start(job, threads)
        self.job, self.data = job, job.data()
        with tf.device(job.device):
            self.model = self.build()
            self.prepare()

    def build(self):
        side = KerasSide(PAIRS[self.job.model].tf2(**self.job.arguments))
        side.restore(side.state() | self.job.weights)
        return side.model

    def train(self, batches):
        with tf.device(self.job.device):
            seconds = self.run(batches)
            wait_for_device()
        return seconds

    def loss(self, training):
        inputs, labels = tf.nest.map_structure(tf.constant, self.job.probe())
        return float(self.model.compute_loss(inputs, labels, self.model(inputs, training=training)))

    def placement(self):
        return self.model.trainable_weights[-1].value.device, tf_setup.gpu_peak(self.job)


class Eager(KerasContestant):
    def prepare(self):
        inputs, labels = self.data
        cut = self.job.batches(len(labels) // self.job.batch_size)
        on_device = lambda array: tf.identity(tf.constant(array))  # noqa: E731
        self.ready = [tf.nest.map_structure(on_device, (take(inputs, r), labels[r])) for r in cut]
        self.step = self.wrap(self.model.train_step)

    def wrap(self, step):
        return step

    def run(self, batches):
        for step in range(len(batches)):
            self.step(self.ready[step % len(self.ready)])


class Traced(Eager):
    def wrap(self, step):
        return tf.function(step, autograph=False)


class Xla(Eager):
    def wrap(self, step):
        return tf.function(step, autograph=False, jit_compile=True)


class Fit(KerasContestant):
    """The clock starts after an epoch's first call, so that `fit`'s set-up does not count."""

    def prepare(self):
        self.model.make_train_function()
        self.function, self.model.train_function = self.model.train_function, self.counted
        self.calls = None

    def counted(self, iterator):
        logs = self.function(iterator)
        if not self.calls:
            wait_for_device()
            self.started = time.perf_counter()
        self.calls += 1
        return logs

    def run(self, batches):
        def stop(*_):
            wait_for_device()
            self.seconds = time.perf_counter() - self.started

        traces, self.calls, per_call = self.calls is None, 0, self.model.steps_per_execution
        steps = (math.ceil(len(batches) / per_call) + 1) * per_call
        self.fit(steps, callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=stop)], verbose=0)
        return None if traces else self.seconds * len(batches) / ((self.calls - 1) * per_call)

    def fit(self, steps, **options):
        size = self.job.batch_size
        steps = min(steps, len(tf.nest.flatten(self.data)[0]) // size)
        self.model.fit(*self.data, batch_size=size, steps_per_epoch=steps, **options)


class TunedFit(Fit):
    """Batches ready in memory, many steps per call, and XLA where it is the faster."""

    def prepare(self):
        inputs, labels = self.data
        batched = tf.data.Dataset.from_tensor_slices((inputs, labels))
        self.batched = batched.batch(self.job.batch_size, drop_remainder=True).cache()
        for _ in self.batched:
            pass
        dense = not self.job.convolutional
        self.model.jit_compile = (dense or "GPU" in self.job.device) and self.can_compile()
        self.model.steps_per_execution = 32 if dense else 4
        super().prepare()

    def can_compile(self):
        """Neither string lookups nor cuDNN's LSTM."""
        has_cudnn = self.job.model == "lstm" and "GPU" in self.job.device
        return not (isinstance(self.data[0], dict) or has_cudnn)

    def fit(self, steps, **options):
        stream = self.batched.repeat().prefetch(tf.data.AUTOTUNE)
        self.model.fit(stream, steps_per_epoch=steps, shuffle=False, **options)


class Compiled(KerasContestant):
    """With default settings, in the form that it chooses for a job of two minutes."""

    def prepare(self):
        self.trainer, self.feed, self.begun = Trainer(self.model), feed_of(self.data), False

    def run(self, batches):
        if not self.begun:
            self.begin_job()
        self.trainer.train(self.feed, batches.ravel(), self.job.batch_size)

    def begin_job(self):
        """One whose plain steps would take that long. It is stopped after its first epoch."""
        self.begun, first = True, self.job.batches(FIRST_STEPS)
        self.run(first)
        started = time.perf_counter()
        self.run(first)
        epochs = math.ceil(JOB_SECONDS / (time.perf_counter() - started))
        stop = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda *_: setattr(self.model, "stop_training", True)
        )
        size = self.job.batch_size
        self.trainer.fit(*self.data, size, epochs, callbacks=[stop], steps_per_epoch=FIRST_STEPS)


class CompiledTuned(Compiled):
    """As `tfparity train` runs it."""

    def __init__(self, job, threads):
        tune_process(convolutional=job.convolutional)
        super().__init__(job, threads)

    def prepare(self):
        super().prepare()
        self.trainer, self.begun = Trainer(self.model, repeatable=True), True


class Mixed(Compiled):
    def __init__(self, job, threads):
        keras.config.set_dtype_policy("mixed_bfloat16")  # needs no loss scaling
        super().__init__(job, threads)
