"""A model's step on batches of one layout: plain at first, and faster once that is shown safe."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from tfparity.training.distribute import has_strategy
from tfparity.training.feed import Feed, Rows
from tfparity.training.forms import Candidate, candidates, plain_form
from tfparity.training.graphs.guards import refuse_bad_labels
from tfparity.training.graphs.traced import Columns, Traced
from tfparity.training.layouts import Layout
from tfparity.training.loops import Loop
from tfparity.training.race import Race

OVERHEAD_OF_FIT = 0.0007  # seconds in each step, beside the step itself
FEWEST_STEPS_WITHOUT_CLOCK = 256
FIRST_CALLS = (1, 2, 8)  # of so many steps, to learn how long one takes
# Enough to hide the cost of a call, and little enough for a prompt Ctrl-C.
ROWS_PER_CALL = 16384
DENSE_PRODUCTS_PER_CALL = 2**33
SECONDS_PER_CALL = 1.0


class Program:
    def __init__(self, model: keras.Model, step: Traced, *, by_clock: bool) -> None:
        self._model, self.step = model, step
        self.plain = Loop(plain_form(step, model))
        self.race = Race(step, self.plain, self._candidates, Loop, by_clock=by_clock)
        self._results = Layout.of(step.graph.structured_outputs)
        self._has_fixed_results = all(each.shape.is_fully_defined() for each in step.graph.outputs)
        self._weights = sum(math.prod(weight.shape) for weight in model.weights)
        self._first_calls = list(FIRST_CALLS) if by_clock else []
        self.steps_done = 0

    def on_batch(self, columns: Columns, job_steps: float) -> Any:
        """One step, of `job_steps` in all. Returns what the model's step returns."""

        def several(loop: Loop, steps: int) -> int:
            return sum(loop.on_batch(columns) is not None for _ in range(steps))

        self._speed_up(job_steps, lambda: columns, lambda loop: loop.on_batch(columns), several)
        started = time.perf_counter()
        results = self.race.best.on_batch(columns)
        self.race.saw(time.perf_counter() - started)
        self.steps_done += 1
        return self._results.pack(self._plainly(columns) if results is None else results)

    def on_rows(self, feed: Feed, batches: Rows, job_steps: float, most_steps: float) -> Any:
        """A step for each row of `batches`, of which no call in this job has over `most_steps`."""
        if not self._has_fixed_results or most_steps == 1:
            for rows in batches:
                logs = self.on_batch(feed.gather(rows), job_steps)
            return logs

        def run(loop: Loop, steps: int | None) -> tuple[int, Columns]:
            per_call = min(self._rows_per_call(loop) // batches.shape[1], most_steps)
            return loop.on_rows(feed, batches[:steps], max(int(per_call), 1))

        def once(loop: Loop) -> Columns | None:
            done, results = run(loop, 1)
            return results if done else None

        while len(batches):
            first = partial(feed.gather, batches[0])
            self._speed_up(job_steps, first, once, lambda loop, steps: run(loop, steps)[0])
            wanted, started = min(self._next_call(), len(batches)), time.perf_counter()
            done, results = run(self.race.best, wanted)
            self.race.saw((time.perf_counter() - started) / done if done else math.inf)
            if done < wanted:
                results = self._plainly(feed.gather(batches[done]))
                done += 1
            self.steps_done += done
            batches = batches[done:]
        return self._results.pack(results)

    def _next_call(self) -> int:
        if self._first_calls:
            return self._first_calls.pop(0)
        known = self.race.by_clock and self.race.seconds < math.inf
        return math.ceil(SECONDS_PER_CALL / self.race.seconds) if known else 2**31

    def _plainly(self, columns: Columns) -> Columns:
        results = self.plain.on_batch(columns)
        if results is None:
            refuse_bad_labels(self.plain.form.guarded, columns)
        assert results is not None
        return results

    def _candidates(self) -> list[Candidate]:
        return [] if has_strategy(self._model) else candidates(self.plain.form, self._model)

    def _speed_up(
        self,
        job_steps: float,
        batch: Callable[[], Columns],
        once: Callable[[Loop], Columns | None],
        several: Callable[[Loop, int], int],
    ) -> None:
        while self.race.is_due(job_steps, OVERHEAD_OF_FIT, FEWEST_STEPS_WITHOUT_CLOCK):
            self.race.try_next(partial(self._plainly, batch()), once, several)

    def _rows_per_call(self, loop: Loop) -> int:
        if not loop.form.xla_loop:
            return ROWS_PER_CALL
        # A dense step does about one product for each weight and row.
        return min(DENSE_PRODUCTS_PER_CALL // max(self._weights, 1), 8 * ROWS_PER_CALL)
