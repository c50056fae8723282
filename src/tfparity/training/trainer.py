"""The compiled trainer."""

import math
from functools import partial
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfparity._internals import fitting
from tfparity.errors import InputError
from tfparity.training.distribute import has_strategy
from tfparity.training.epochs import Epochs, feed_of, in_sequence
from tfparity.training.feed import Feed
from tfparity.training.history import History
from tfparity.training.order import Shuffles
from tfparity.training.passes import evaluation, run_epoch
from tfparity.training.predicting import Predictor
from tfparity.training.steps import Kind, Prepare, Steps

type Verbosity = int | Literal["auto"]

BATCH_SIZE = 32  # Keras's default
FIT_METHODS = ("fit", "evaluate", "make_train_function", "make_test_function")
PREDICT_METHODS = ("predict", "make_predict_function")


class Trainer:
    """Trains a Keras model as `fit` does, and predicts as `predict` does, with far less overhead.

    Make a new one after changing the model's layers. A model made inside a strategy's scope is
    trained on all of that strategy's replicas, and `batch_size` is the global one.

    Args:
        model: A Keras 3 model on the TensorFlow backend, compiled unless it only predicts.
        prepare: Applied to each batch of inputs, inside the compiled step. Use it to keep images
            as bytes, say, and scale them late.
        repeatable: Choose how to run the step without timing anything, so that a seeded run repeats
            bit for bit on one machine, however it is cut into calls of `train`.
    """

    def __init__(
        self, model: keras.Model, prepare: Prepare | None = None, *, repeatable: bool = False
    ) -> None:
        self.model, self._prepare, self._repeatable = model, prepare, repeatable
        self._steps: dict[Kind, Steps] = {}
        self._predictor: Predictor | None = None
        self._keras_predicts = self._overrides(PREDICT_METHODS) or has_strategy(model)

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Verbosity = 0,
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool | Literal["batch"] = True,
        class_weight: dict[int, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
        *,
        seed: int = 0,
    ) -> History:
        """Takes what `model.fit` takes, and means the same by it, but is silent by default.

        The result holds each metric by epoch, as `result["loss"]` and as `result.history["loss"]`.
        The shuffles of arrays depend only on `seed` and on how many the model has had with it, so
        a second call goes on to new ones.
        """
        arguments = {
            name: value for name, value in locals().items() if name not in ("self", "seed")
        }
        model = self._ready()
        if self._overrides(FIT_METHODS):
            model.fit(**arguments)
            return History(model.history)
        if validation_split and validation_data is None:
            (x, y, sample_weight), validation_data = fitting.train_validation_split(
                (x, y, sample_weight), validation_split
            )
        shuffles = Shuffles(model, seed, within_batches=shuffle == "batch")
        data = self._epochs(
            (x, y, sample_weight),
            batch_size,
            steps_per_epoch,
            order=shuffles if shuffle else in_sequence,
            class_weight=class_weight,
        )
        validation = None
        if validation_data is not None:
            size = validation_batch_size or batch_size
            validation = self._epochs(validation_data, size, validation_steps)
        data.restart()
        epochs = min(epochs, keras.config.max_epochs() or epochs)
        callbacks = self._callbacks(callbacks, verbose, epochs, data, add_history=True)

        model.stop_training = False
        callbacks.on_train_begin()
        if first := fitting.restored_epoch(model) or initial_epoch:
            shuffles.go_to(first)
        logs = None
        for epoch in range(first, epochs):
            model.reset_metrics()
            callbacks.on_epoch_begin(epoch)
            job_steps = self._job_steps("train", data, epoch, epochs)
            logs = run_epoch(partial(self._current, "train"), data, callbacks, job_steps)
            if validation and fitting.validates(model, epoch, validation_freq):
                job_steps = self._job_steps("test", validation, epoch, epochs)
                scores = evaluation(
                    partial(self._current, "test"), validation, callbacks, job_steps
                )
                logs |= {f"val_{name}": value for name, value in scores.items()}
            callbacks.on_epoch_end(epoch, logs)
            if model.stop_training:
                break
        if isinstance(model.optimizer, keras.Optimizer) and epochs > 0:
            model.optimizer.finalize_variable_values(model.trainable_weights)
        callbacks.on_train_end(logs=logs)
        return History(model.history)

    def train(self, data: Any, order: NDArray[Any], batch_size: int) -> dict[str, float]:
        """Take a step for each `batch_size` row numbers of `order`, and one for the remainder.

        `data` is `(x, y)` or `(x, y, sample_weight)`. Returns the metrics over these rows.
        """
        return self._on_rows("train", data, np.asarray(order), batch_size)

    def evaluate(self, data: Any, batch_size: int = BATCH_SIZE) -> dict[str, float]:
        """The metrics of `test_step` over `(x, y)` or `(x, y, sample_weight)`."""
        return self._on_rows("test", data, None, batch_size)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Verbosity = 0,
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        """Takes what `model.predict` takes, and gives its results, but is silent by default.

        Keep the trainer between calls: it holds the traced step that makes a single row fast.
        """
        model = self.model
        if self._keras_predicts or model.run_eagerly or tf.config.functions_run_eagerly():
            return self._predict_by_keras(x, batch_size, verbose, steps, callbacks)
        if self._predictor is None or self._predictor.steps.is_stale():
            self._predictor = Predictor(Steps(model, self._prepare, "predict", self._repeatable))
        if not (verbose or steps or callbacks) and (batch_size is None or batch_size > 0):
            results = self._predictor.on_arrays(x, batch_size or BATCH_SIZE)
            if results is not None:
                return results
        data = self._epochs((x,), batch_size, steps)
        return self._predictor.on_data(data, self._callbacks(callbacks, verbose, 1, data))

    def _predict_by_keras(self, x: Any, *arguments: Any) -> Any:
        if self._prepare is not None:
            x = self._prepare(keras.tree.map_structure(keras.ops.convert_to_tensor, x))
        return self.model.predict(x, *arguments)

    def _on_rows(self, kind: Kind, data: Any, order: Any, batch_size: int) -> dict[str, float]:
        model = self._ready()
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}")
        feed = data if isinstance(data, Feed) else feed_of(data)
        order = np.arange(feed.rows) if order is None else order
        if not len(order) or order.min() < 0 or order.max() >= feed.rows:
            raise InputError(f"order must hold row numbers from 0 to {feed.rows - 1}")
        model.reset_metrics()
        steps = self._current(kind)
        job_steps: float = len(order) // batch_size
        if steps.by_clock():
            job_steps += steps.steps_done
        elif kind == "train":  # the same form, however a job is cut into calls
            job_steps = math.inf
        logs = steps.on_rows(feed, order.astype(np.int32), batch_size, job_steps)
        logs = logs or model.get_metrics_result()
        return {name: np.asarray(value).tolist() for name, value in logs.items()}

    def _ready(self) -> keras.Model:
        model = self.model
        if not model.compiled:
            raise InputError(f"compile {type(model).__name__} before training it")
        self._steps = {kind: s for kind, s in self._steps.items() if s.trains_the_same_parts()}
        return model

    def _current(self, kind: Kind) -> Steps:
        if kind not in self._steps or self._steps[kind].is_stale():
            self._steps[kind] = Steps(self.model, self._prepare, kind, self._repeatable)
        return self._steps[kind]

    def _job_steps(self, kind: Kind, data: Epochs, epoch: int, epochs: int) -> int:
        """With those of earlier calls, since a script may call `fit` for each epoch."""
        steps = self._current(kind)
        if not steps.by_clock():  # so that a resumed job chooses as the whole one does
            return max(steps.steps_done, (data.steps or 0) * epochs)
        return steps.steps_done + (data.steps or 0) * (epochs - epoch)

    def _overrides(self, methods: tuple[str, ...]) -> bool:
        """Whether the model has a loop of its own, which Keras must then run."""
        kind = type(self.model)
        changed = any(getattr(kind, name) is not getattr(keras.Model, name) for name in methods)
        return changed and self._prepare is None

    def _epochs(self, data: Any, batch_size: int | None, steps: int | None, **more: Any) -> Epochs:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        return Epochs(
            x,
            y,
            sample_weight=sample_weight,
            batch_size=batch_size,
            steps_per_epoch=steps,
            steps_per_execution=self.model.steps_per_execution,
            **more,
        )

    def _callbacks(
        self, callbacks: Any, verbose: Verbosity, epochs: int, data: Epochs, **more: Any
    ) -> keras.callbacks.CallbackList:
        if isinstance(callbacks, keras.callbacks.CallbackList):
            return callbacks
        return keras.callbacks.CallbackList(
            callbacks,
            add_progbar=verbose != 0,
            verbose=verbose,
            epochs=epochs,
            steps=data.steps,
            model=self.model,
            **more,
        )
