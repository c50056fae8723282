"""A model's own step, traced once and run many times per call."""

import itertools
import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import mock
from weakref import WeakKeyDictionary

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfparity.errors import InputError
from tfparity.training import xla
from tfparity.training.bundles import Bundles
from tfparity.training.distribute import Replicas
from tfparity.training.dropout import portable_dropout
from tfparity.training.feed import Columns, Feed
from tfparity.training.lookups import Decoded, Lookup, encode, find_lookups
from tfparity.training.products import DenseProducts
from tfparity.training.shards import Sharding

Prepare = Callable[[Any], Any]

# Enough to hide the cost of a call, and little enough for a prompt Ctrl-C.
ROWS_PER_CALL = 16384
DENSE_PRODUCTS_PER_CALL = 2**33


class Program:
    """Runs `train_step` or `test_step` on batches of one size."""

    def __init__(
        self,
        model: keras.Model,
        feed: Feed,
        prepare: Prepare,
        batch_size: int,
        *,
        training: bool,
        tuned: bool,
        may_compile: bool,
    ) -> None:
        self.model, self.pack, self.prepare = model, feed.pack, prepare
        self.batch_size, self.training = batch_size, training
        self.distributed = model.distribute_strategy.num_replicas_in_sync > 1
        self.tuned = tuned and not self.distributed
        self.lookups: list[Lookup] = find_lookups(model, feed) if self.tuned else []
        self.defeated = False  # set by a trace in which the step used what tuning takes away
        try:
            self.step = self._trace(feed)
        except Exception:
            if not self.defeated:
                raise
        if self.defeated:
            self.tuned, self.lookups = False, []
            self.step = self._trace(feed)
        if self.distributed:
            self._refuse_other_noise()
        self.xla = self.tuned and may_compile and xla.suits_xla(self.step)
        self.rows_per_call = _dense_rows_per_call(model) if self.xla else ROWS_PER_CALL
        self.loop = xla.traced(self._loop, jit_compile=self.xla)
        self._resident: WeakKeyDictionary[Feed, Columns | None] = WeakKeyDictionary()

    def run(self, feed: Feed, batches: NDArray[np.int32]) -> dict[str, Any]:
        """One step for each row of `batches`. Returns what the last step returned."""
        if feed not in self._resident:
            if self.xla:
                xla.check_labels(self.model, self.step, feed)
            self._resident[feed] = feed.resident and self._encode(feed.resident)
        for columns, rows, steps in feed.chunks(batches, self.rows_per_call):
            encoded = self._resident[feed] or self._encode(columns)
            logs = self.loop(encoded, tf.constant(rows), tf.constant(steps))
        return dict(logs)

    def _encode(self, columns: Columns) -> Columns:
        return self.bundles.tie(encode(self.lookups, columns))

    def _loop(self, columns: Columns, rows: tf.Tensor, steps: tf.Tensor) -> Any:
        def body(index: tf.Tensor, _: Any) -> Any:
            chosen = tf.gather(rows, index)
            return index + 1, self.step([tf.gather(column, chosen) for column in columns])

        logs = tf.nest.map_structure(
            lambda log: tf.zeros(log.shape, log.dtype), self.step.structured_outputs
        )
        return tf.while_loop(lambda index, _: index < steps, body, (0, logs))[1]

    def _trace(self, feed: Feed) -> Any:
        row = encode(self.lookups, feed.gather(slice(1)))
        self.bundles = Bundles(row)
        specs = [
            tf.TensorSpec([self.batch_size, *bundle.shape[1:]], bundle.dtype)
            for bundle in self.bundles.tie(row)
        ]
        try:  # Without AutoGraph, as in `fit`.
            return tf.function(self._step, autograph=False).get_concrete_function(specs)
        except (AttributeError, NotImplementedError, TypeError) as error:
            name = f"{type(self.model).__name__}.{'train' if self.training else 'test'}_step"
            raise InputError(f"{name} cannot be traced by tf.function: {error}") from error

    def _step(self, bundles: Columns) -> Any:
        model, decoded = self.model, Decoded(self.lookups, self.bundles.untie(bundles))
        inputs, *rest = self.pack(decoded.columns)
        batch = (self.prepare(inputs), *rest) if rest else self.prepare(inputs)
        step = model.train_step if self.training else model.test_step
        if self.distributed:
            replicas = Replicas(model, self.batch_size)
            replicas.run(step, batch, training=self.training)
            return {}
        with ExitStack() as stack:
            for patch in self._tuning(decoded) if self.tuned else []:
                stack.enter_context(patch)
            logs = step(batch)
        self.defeated |= decoded.strings_were_read()
        return {name: tf.convert_to_tensor(value) for name, value in (logs or {}).items()}

    def _tuning(self, decoded: Decoded) -> list[Any]:
        patches = [*decoded.patches(), *portable_dropout(self.model), *xla.fused_update(self.model)]
        if not tf.config.list_logical_devices("GPU"):  # these are for cores
            sharding, products = Sharding(self.model), DenseProducts(self.model)
            patches += [*sharding.patches(), *products.patches()]
            patches.append(self._watch_gradients(sharding, products))
        return patches

    def _watch_gradients(self, sharding: Sharding, products: DenseProducts) -> Any:
        """Sharded layers have no gradient for their outputs, and our own rules have no second."""
        gradient, calls = tf.GradientTape.gradient, itertools.count()

        def watched(tape: Any, target: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
            of_tensors = any(isinstance(source, tf.Tensor) for source in tf.nest.flatten(sources))
            self.defeated |= of_tensors and bool(sharding.maps)
            self.defeated |= next(calls) > 0 and (sharding.has_norm or products.used)
            return gradient(tape, target, sources, *args, **kwargs)

        return mock.patch.object(tf.GradientTape, "gradient", watched)

    def _refuse_other_noise(self) -> None:
        noise = sorted({op for op in xla.op_types(self.step) if xla.RANDOM.search(op)})
        if noise:
            raise InputError(
                f"{type(self.model).__name__} draws random numbers ({', '.join(noise)}) outside a "
                "plain Dropout layer, and every replica would draw the same ones"
            )


def _dense_rows_per_call(model: keras.Model) -> int:
    """A dense step does about one product for each weight and row."""
    weights = sum(math.prod(weight.shape) for weight in model.weights)
    return min(DENSE_PRODUCTS_PER_CALL // max(weights, 1), 8 * ROWS_PER_CALL)
