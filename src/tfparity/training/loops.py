"""One form of a step, run on one batch, or on many batches of a feed in each call."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import tensorflow as tf

from tfparity._internals.functions import direct_call, eager_tensor
from tfparity.training import feed as feeds
from tfparity.training import process
from tfparity.training.bundles import Bundles
from tfparity.training.feed import Feed, Rows
from tfparity.training.forms import Form
from tfparity.training.graphs.guards import all_hold
from tfparity.training.graphs.traced import Columns, Traced, concrete


class Loop:
    """No step starts on a batch that breaks one of the form's guards."""

    def __init__(self, form: Form) -> None:
        self.form = form
        self._may_run = Traced(partial(all_hold, form.guarded, form.guards), form.step.specs)
        self._bundles = Bundles(form.step.specs, gpu=process.on_gpu())
        self._row_dtype = tf.int64 if process.on_gpu() else tf.int32  # int32 stays on the host
        self._resident: WeakKeyDictionary[Feed, Columns] = WeakKeyDictionary()
        self._loop: Any = None
        self._first_rows: int | None = None

    def on_batch(self, columns: Columns) -> Columns | None:
        """The step's results, or None if it may not run."""
        may_run, step = self._calls
        columns = self.form.encode(columns)
        return step(columns) if not self.form.guards or may_run(columns)[0] else None

    def on_rows(self, feed: Feed, batches: Rows, per_call: int) -> tuple[int, Columns]:
        """One step for each row of `batches`. Returns how many ran, and the last one's results."""
        done, results = 0, []
        for bundles, rows, wanted in self._chunks(feed, batches, per_call):
            tensors = [
                eager_tensor(rows, self._row_dtype),
                eager_tensor(wanted, tf.int32),
                *bundles,
            ]
            self._loop = self._loop or direct_call(self.trace(bundles, rows.shape[1]))
            count, *results = self._loop(tensors)
            done += (ran := int(count))
            if ran < wanted:
                break
        return done, results

    def _chunks(
        self, feed: Feed, batches: Rows, per_call: int
    ) -> Iterator[tuple[Columns, Rows, int]]:
        """For XLA, which compiles once for each shape, every chunk has the same."""
        batch_size = batches.shape[1]
        if not feed.is_resident:
            per_call = max(min(per_call, feeds.CHUNK_BYTES // (feed.row_bytes * batch_size)), 1)
        if not self.form.xla_loop:
            per_call = min(per_call, len(batches))
        shape = per_call, batch_size
        parts = [batches[start : start + per_call] for start in range(0, len(batches), per_call)]
        if feed.is_resident:
            if feed not in self._resident:
                self._resident[feed] = self._padded(self._stored(feed.resident))
            for part in parts:
                rows = np.zeros(shape, np.int32)
                rows[: len(part)] = part
                yield self._resident[feed], rows, len(part)
        else:
            in_sequence = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
            for columns, part in zip(feed.streamed(parts, shape), parts, strict=True):
                yield self._stored(columns), in_sequence, len(part)

    def _stored(self, columns: Columns) -> Columns:
        return self._bundles.tie(self.form.encode(columns))

    @cached_property
    def _calls(self) -> tuple[Callable[[Columns], Columns], Callable[[Columns], Columns]]:
        return self._may_run.compiled(xla=False), self.form.step.compiled(xla=self.form.xla_step)

    def _padded(self, bundles: Columns) -> Columns:
        """Data that changes its length from call to call is compiled for once in each doubling."""
        rows = bundles[0].shape[0]
        self._first_rows = self._first_rows or rows
        if not self.form.xla_loop or rows == self._first_rows:
            return bundles
        missing = 2 ** (rows - 1).bit_length() - rows
        return [tf.concat([b, tf.zeros([missing, *b.shape[1:]], b.dtype)], 0) for b in bundles]

    def trace(self, bundles: Columns, batch_size: int) -> Any:
        """The loop, for stored data like `bundles` of any length."""
        specs = [tf.TensorSpec([None, batch_size], self._row_dtype), tf.TensorSpec([], tf.int32)]
        specs += [tf.TensorSpec([None, *bundle.shape[1:]], bundle.dtype) for bundle in bundles]
        form, step = self.form, self.form.step
        nested = form.xla_step and not form.xla_loop
        take_step = concrete(step, step.specs, xla=True) if nested else step

        def loop(tensors: Columns) -> Columns:
            rows, count, *bundles = tensors

            def batch(index: tf.Tensor) -> Columns:
                chosen = tf.gather(rows, index)
                return self._bundles.untie([tf.gather(bundle, chosen) for bundle in bundles])

            def may_run(index: tf.Tensor) -> tf.Tensor:
                if not form.guards:
                    return index < count
                return (index < count) & self._may_run(batch(tf.minimum(index, count - 1)))[0]

            def advance(_: tf.Tensor, index: tf.Tensor, __: Columns) -> tuple[Any, ...]:
                results = take_step(batch(index))
                return may_run(index + 1), index + 1, results

            blank = [tf.zeros(result.shape, result.dtype) for result in step.graph.outputs]
            start = may_run(tf.constant(0)), 0, blank
            _, done, results = tf.while_loop(lambda goes_on, *_: goes_on, advance, start)
            return [done, *results]

        return concrete(loop, specs, xla=form.xla_loop)
