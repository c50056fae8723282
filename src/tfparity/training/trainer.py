"""The compiled trainer."""

from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from tfparity.errors import InputError
from tfparity.training.feed import Feed
from tfparity.training.order import epoch_order
from tfparity.training.program import Prepare, Program

# Compiling costs what it saves on some 2,000 steps, which is eight evaluations of this length.
FEWEST_COMPILED_TEST_STEPS = 256


class Trainer:
    """Trains a compiled Keras model by its own `train_step`, with far less overhead than `fit`.

    Make a new one after changing the model's layers. A model made inside a strategy's scope is
    trained on all of that strategy's replicas, and `batch_size` is the global one.

    Args:
        model: A compiled Keras 3 model on the TensorFlow backend.
        prepare: Applied to each batch of inputs, inside the compiled step. Use it to keep images
            as bytes, say, and scale them late.
    """

    def __init__(self, model: keras.Model, prepare: Prepare | None = None) -> None:
        if not model.compiled:
            raise InputError(f"compile {type(model).__name__} before training it")
        if model.run_eagerly:
            raise InputError("the trainer traces the step, so it cannot honour run_eagerly=True")
        self.model = model
        self._prepare = prepare or (lambda inputs: inputs)
        self._programs: dict[Any, Program] = {}

    def fit(
        self,
        x: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        batch_size: int = 32,
        epochs: int = 1,
        seed: int = 0,
        validation_data: tuple[Any, ...] | None = None,
    ) -> dict[str, list[float]]:
        """Train on arrays, shuffled anew in each epoch, and return each metric by epoch.

        `x` and `y` are arrays, or lists or dicts of them. The order of the rows depends only on
        `seed` and the epoch. Metrics on `validation_data` are named with `val_` in front.
        """
        parts = keras.utils.pack_x_y_sample_weight(x, y, sample_weight)
        feed = Feed(parts if y is not None else (x,))
        validation = None if validation_data is None else Feed(tuple(validation_data))
        history: dict[str, list[float]] = {}
        for epoch in range(epochs):
            order = epoch_order(feed.rows, seed, epoch)
            logs = self.train(feed, order, min(batch_size, feed.rows))
            if validation:
                scores = self.evaluate(validation, batch_size)
                logs |= {f"val_{name}": value for name, value in scores.items()}
            for name, value in logs.items():
                history.setdefault(name, []).append(value)
        return history

    def train(self, data: Any, order: NDArray[Any], batch_size: int) -> dict[str, float]:
        """Take a step for each `batch_size` row numbers of `order`, and one for the remainder.

        `data` is `(x, y)` or `(x, y, sample_weight)`. Returns the metrics over these rows.
        """
        return self._run(_as_feed(data), np.asarray(order), batch_size, training=True)

    def evaluate(self, data: Any, batch_size: int = 32) -> dict[str, float]:
        """The metrics of `test_step` over `(x, y)` or `(x, y, sample_weight)`."""
        feed = _as_feed(data)
        return self._run(feed, np.arange(feed.rows), batch_size, training=False)

    def _run(
        self, feed: Feed, order: NDArray[Any], batch_size: int, *, training: bool
    ) -> dict[str, float]:
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}")
        if not len(order) or order.min() < 0 or order.max() >= feed.rows:
            raise InputError(f"order must hold row numbers from 0 to {feed.rows - 1}")
        whole = len(order) - len(order) % batch_size
        # Tuning costs compile time, which one short batch per epoch would not repay.
        parts = [(order[:whole].reshape(-1, batch_size), True), (order[None, whole:], False)]
        work = [
            (self._program(feed, batches.shape, training, tuned), batches.astype(np.int32))
            for batches, tuned in parts
            if batches.size
        ]
        self.model.reset_metrics()
        for program, batches in work:
            logs = program.run(feed, batches)
        logs = logs or self.model.get_metrics_result()  # replicas report through the metrics
        return {name: np.asarray(value).tolist() for name, value in logs.items()}

    def _program(self, feed: Feed, shape: tuple[int, ...], training: bool, tuned: bool) -> Program:
        self._build(feed)
        # Freezing a layer changes what a step does. So does `compile`, which makes new metrics.
        model = self.model
        model_state = (model.optimizer, *model.metrics[:1], *map(id, model.trainable_variables))
        steps, batch_size = shape
        may_compile = training or steps >= FEWEST_COMPILED_TEST_STEPS
        mode = {"training": training, "tuned": tuned, "may_compile": may_compile}
        key = (feed.signature(), batch_size, *mode.values(), model_state)
        if key not in self._programs:
            self._programs[key] = Program(model, feed, self._prepare, batch_size, **mode)
        return self._programs[key]

    def _build(self, feed: Feed) -> None:
        model = self.model
        distributed = model.distribute_strategy.num_replicas_in_sync > 1
        if self._programs or type(model).call is keras.Model.call:
            return
        inputs, *rest = feed.pack(feed.gather(slice(1)))
        with model.distribute_strategy.scope():
            if distributed:  # metrics and slots too: replicas cannot create variables
                model._symbolic_build(data_batch=(self._prepare(inputs), *rest))
            elif not model.built:
                model(self._prepare(inputs))
            if model.optimizer is not None and not model.optimizer.built:
                model.optimizer.build(model.trainable_variables)


def _as_feed(data: Any) -> Feed:
    return data if isinstance(data, Feed) else Feed(tuple(data))
