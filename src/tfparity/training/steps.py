"""One of a model's steps, traced for each layout of batch that it meets."""

import math
from collections.abc import Callable
from operator import is_not
from typing import Any, Literal

import keras
import tensorflow as tf

from tfparity._internals import fitting, functions
from tfparity._internals.layers import sublayers
from tfparity.errors import InputError
from tfparity.training.distribute import Replicas, has_strategy, refuse_other_noise
from tfparity.training.feed import Feed, Rows
from tfparity.training.graphs.traced import Columns, Traced
from tfparity.training.layouts import Layout, columns_of
from tfparity.training.program import OVERHEAD_OF_FIT, Program

type Prepare = Callable[[Any], Any]
type Kind = Literal["train", "test", "predict"]

# A whole batch and a last one. After that, the sizes that vary are left open.
MOST_EXACT_LAYOUTS = 2
SEEN_BEFORE_TRIAL = 3  # batches of one layout
GAIN_OF_SIZES = 0.2  # the share of a step's time that a trace for one batch size may save


class Steps:
    def __init__(
        self, model: keras.Model, prepare: Prepare | None, kind: Kind, repeatable: bool
    ) -> None:
        self.model, self._prepare, self.kind = model, prepare, kind
        self._repeatable = repeatable
        self._replicated = model.distribute_strategy.num_replicas_in_sync > 1
        self._compilation = self._compilation_now()
        self.programs: dict[Any, Program] = {}
        self._parts: list[tuple[Any, bool]] = []
        self._open: dict[str, Layout] = {}
        self._needs_sizes = False

    def by_clock(self) -> bool:
        """Whether timings may choose between forms, and so decide how results are rounded."""
        return not (self._repeatable or self._replicated or functions.is_op_determinism_enabled())

    @property
    def steps_done(self) -> int:
        return sum(program.steps_done for program in self.programs.values())

    def is_stale(self) -> bool:
        """Whether Keras would trace the step anew."""
        return any(map(is_not, self._compilation, self._compilation_now(), strict=True))

    def trains_the_same_parts(self) -> bool:
        """Freezing a layer changes what a step does, even without a new `compile`."""
        return all(part.trainable == was for part, was in self._parts)

    def _compilation_now(self) -> tuple[Any, ...]:
        model = self.model
        function = getattr(model, f"{self.kind}_function")
        return fitting.compilation(model), function, getattr(model, "optimizer", None)

    def on_rows(
        self, feed: Feed, order: Rows, batch_size: int, job_steps: float, most: float = math.inf
    ) -> Any:
        """A step for each `batch_size` rows, and one for the rest. Returns the last one's logs.

        `job_steps` is how many whole batches the job has, and `most` how many any call of it has.
        """
        whole = len(order) - len(order) % batch_size
        batches, rest = order[:whole].reshape(-1, batch_size), order[whole:]
        if self._is_eager():
            for rows in filter(len, [*batches, rest]):
                logs = self._step(feed.layout(len(rows)).pack(feed.gather(rows)))
            return self._reported(logs)
        layout = feed.layout(batch_size)
        uneven = len(rest) or feed.rows % batch_size
        any_size = self._for_any_size(feed) if uneven and feed.rows > batch_size else None
        # A short job is traced once, as by `fit`, and not a second time for its whole batches.
        while any_size and len(batches) and not self._repays_tracing(layout, any_size, job_steps):
            logs, batches = any_size.on_batch(feed.gather(batches[0]), 0), batches[1:]
        if len(batches):
            most = most if job_steps > 1 else 1
            logs = self._program(layout).on_rows(feed, batches, job_steps, most)
        if len(rest):
            last = any_size or self._program(feed.layout(len(rest)))
            logs = last.on_batch(feed.gather(rest), job_steps if feed.rows < batch_size else 0)
        return self._reported(logs)

    def on_batch(self, batch: Any, job_steps: float) -> Any:
        if self._is_eager():
            return self._reported(self._step(batch))
        program = self._program(self._traced_layout(Layout.of(batch)))
        done = program.steps_done
        own = job_steps * done / self.steps_done if done >= SEEN_BEFORE_TRIAL else 0
        return self._reported(program.on_batch(columns_of(batch), max(own, done + 1)))

    def _for_any_size(self, feed: Feed) -> Program | None:
        if self._needs_sizes or not self.by_clock() or has_strategy(self.model):
            return None
        try:
            return self._program(feed.layout(None))
        except InputError, ValueError:  # the exact trace raises it again, unless it needed the size
            self._needs_sizes = True
            return None

    def _repays_tracing(self, layout: Layout, any_size: Program, job_steps: float) -> bool:
        seconds = any_size.race.seconds
        saved = OVERHEAD_OF_FIT / 2 + (GAIN_OF_SIZES * seconds if seconds < math.inf else 0)
        # The graph is also optimized, which takes about as long as tracing it.
        return layout.key in self.programs or job_steps * saved > 2 * any_size.step.seconds

    def _is_eager(self) -> bool:
        return bool(self.model.run_eagerly or tf.config.functions_run_eagerly())

    def _reported(self, logs: Any) -> Any:
        return self.model.get_metrics_result() if self._replicated else logs

    def _traced_layout(self, layout: Layout) -> Layout:
        if layout.key in self.programs or self._replicated:
            return layout
        wider = self._open.get(layout.nesting, layout).widened(layout) or layout
        self._open[layout.nesting] = wider
        return layout if len(self.programs) < MOST_EXACT_LAYOUTS else wider

    def _program(self, layout: Layout) -> Program:
        if layout.key not in self.programs:
            step = self.trace(layout)
            self.programs[layout.key] = Program(self.model, step, by_clock=self.by_clock())
        return self.programs[layout.key]

    def trace(self, layout: Layout) -> Traced:
        def step(columns: Columns) -> Any:
            return self._step(layout.pack(columns))

        if has_strategy(self.model):  # only the batch's shapes and types are read
            example = Traced(lambda columns: self._prepared(layout.pack(columns)), layout.columns)
            fitting.build_in_strategy(self.model, example.graph.structured_outputs)
        try:
            traced = Traced(step, layout.columns)
        except (AttributeError, NotImplementedError, TypeError) as error:
            name = f"{type(self.model).__name__}.{self.kind}_step"
            raise InputError(f"{name} cannot be traced by tf.function: {error}") from error
        parts = [*sublayers(self.model, recursive=True), *self.model.weights]
        self._parts = [(part, part.trainable) for part in parts]
        if self._replicated:
            refuse_other_noise(self.model, traced)
        return traced

    def _prepared(self, batch: Any) -> Any:
        if self._prepare is None:
            return batch
        if isinstance(batch, tuple | list):
            return self._prepare(batch[0]), *batch[1:]
        return self._prepare(batch)

    def _step(self, batch: Any) -> Any:
        batch, strategy = self._prepared(batch), self.model.distribute_strategy
        step = getattr(self.model, f"{self.kind}_step")
        if self._replicated:
            rows = columns_of(batch)[0].shape[0]
            Replicas(self.model, rows).run(step, batch, training=self.kind == "train")
            return {}
        if has_strategy(self.model):
            return strategy.experimental_local_results(strategy.run(step, args=(batch,)))[0]
        return step(batch)
