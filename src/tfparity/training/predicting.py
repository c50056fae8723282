"""`predict_step` with almost no Python around it."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity._internals import fitting, functions
from tfparity.training.epochs import Epochs
from tfparity.training.forms import Candidate, Form, candidates
from tfparity.training.graphs import safe_ops
from tfparity.training.graphs.calls import inlined
from tfparity.training.graphs.guards import all_hold
from tfparity.training.graphs.traced import Columns, Traced
from tfparity.training.layouts import Layout, columns_of
from tfparity.training.race import Race
from tfparity.training.steps import Steps

type Call = Callable[[Columns], Columns]

# A faster form is made for one shape. The first shape may spend on it what `model.predict` would
# have wasted, and each later one an eighth as much. Until then they share a trace with open sizes.
OVERHEAD_OF_PREDICT = 0.03  # seconds in each call
FEWEST_CALLS_WITHOUT_CLOCK = 16
RELUCTANCE = 8
FEW_ROWS = 4
MOST_SHAPES_KEPT = 4096


class Route:
    """How batches of one shape are predicted on."""

    def __init__(self, step: Traced, plain: Call, race: Race[Call]) -> None:
        results = step.graph.structured_outputs
        self.plain, self.race, self.calls = plain, race, 0
        self.pack = _first if isinstance(results, tf.Tensor) else Layout.of(results).pack
        self.rank: int | None = None  # among the shapes that have had a trial


def _first(columns: Columns) -> tf.Tensor:
    return columns[0]


class Predictor:
    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self._traces: dict[Any, tuple[Traced, Call]] = {}
        self._widest: dict[str, Layout] = {}
        self.routes: dict[Any, Route] = {}
        self._tried, self._lock = 0, threading.Lock()

    def on_arrays(self, x: Any, batch_size: int) -> Any:
        """The results, or None unless `x` is of NumPy arrays that Keras takes as they are."""
        nested = type(x) is not np.ndarray
        arrays = tf.nest.flatten(x) if nested else [x]
        if not (arrays and all(map(_is_plain, arrays))):
            return None
        rows, floatx = len(arrays[0]), keras.config.floatx()
        if nested and any(len(array) != rows for array in arrays):
            return None
        nesting = repr(tf.nest.pack_sequence_as(x, range(len(arrays)))) if nested else None
        outputs = []
        for start in range(0, rows, batch_size):
            parts = [array[start : start + batch_size] for array in arrays]
            parts = [a.astype(floatx, copy=False) if a.dtype.kind == "f" else a for a in parts]
            columns = [functions.eager_tensor(part, None) for part in parts]
            key = nesting, *[(part.shape, part.dtype.char) for part in parts]
            if (route := self.routes.get(key)) is None:
                inputs = keras.tree.lists_to_tuples(tf.nest.pack_sequence_as(x, columns))
                route = self._route(key, Layout.of(keras.utils.pack_x_y_sample_weight(inputs)))
            outputs.append(
                self._call(route, columns, (rows - start) // batch_size, rows <= batch_size)
            )
        if len(outputs) == 1 and isinstance(outputs[0], tf.Tensor):
            return outputs[0].numpy()
        return keras.tree.map_structure(fitting.as_result, _joined(outputs))

    def on_data(self, data: Epochs, callbacks: keras.callbacks.CallbackList) -> Any:
        model, outputs = self.steps.model, []
        model.stop_predicting = False
        callbacks.on_predict_begin()
        for first, last, batches in data.groups():
            callbacks.on_predict_batch_begin(first)
            outputs.append(_joined([self._on_batch(data, batch) for batch in batches]))
            callbacks.on_predict_batch_end(last, {"outputs": outputs[-1]})
            if model.stop_predicting:
                break
        callbacks.on_predict_end()
        return keras.tree.map_structure(fitting.as_result, _joined(outputs))

    def _on_batch(self, data: Epochs, batch: Any) -> Any:
        if data.feed:
            layout, columns = data.feed.layout(len(batch)), data.feed.gather(batch)
        else:
            layout, columns = Layout.of(batch), columns_of(batch)
        route = self.routes.get(layout.key) or self._route(layout.key, layout)
        return self._call(route, columns, 0, alone=False)

    def _call(self, route: Route, columns: Columns, to_come: int, alone: bool) -> Any:
        race = route.race
        if race.is_over:
            return route.pack(race.best(columns))
        route.calls += 1
        if self._lock.acquire(blocking=False):  # a server's other threads go on meanwhile
            try:
                self._speed_up(route, columns, route.calls + to_come, alone)
            finally:
                self._lock.release()
        started = time.perf_counter()
        results = race.best(columns)
        race.saw(time.perf_counter() - started)
        return route.pack(results)

    def _speed_up(self, route: Route, columns: Columns, calls: int, alone: bool) -> None:
        reluctance = RELUCTANCE ** min(self._tried if route.rank is None else route.rank, 16)
        head_start = OVERHEAD_OF_PREDICT / reluctance if alone else 0
        while route.race.is_due(calls, head_start, FEWEST_CALLS_WITHOUT_CLOCK * reluctance):
            if route.rank is None:
                route.rank, self._tried = self._tried, self._tried + 1
            route.race.try_next(
                partial(route.plain, columns),
                lambda call: call(columns),
                lambda call, count: sum(call(columns) is not None for _ in range(count)),
            )

    def _route(self, key: Any, layout: Layout) -> Route:
        with self._lock:
            return self.routes.get(key) or self._new_route(key, layout)

    def _new_route(self, key: Any, layout: Layout) -> Route:
        if len(self.routes) >= MOST_SHAPES_KEPT:
            self.routes = {k: route for k, route in self.routes.items() if route.rank is not None}
        traced = layout
        if layout.key not in self._traces:
            traced = self._widest.get(layout.nesting, layout).widened(layout) or layout
            self._widest[layout.nesting] = traced
        if traced.key not in self._traces:
            step = self.steps.trace(traced)
            self._traces[traced.key] = step, step.compiled(xla=self.steps.model.jit_compile)
        step, plain = self._traces[traced.key]
        entrants = partial(self._candidates, step, layout)
        race = Race(step, plain, entrants, partial(as_call, plain), by_clock=self.steps.by_clock())
        self.routes[key] = route = Route(step, plain, race)
        return route

    def _candidates(self, step: Traced, layout: Layout) -> list[Candidate]:
        model = self.steps.model
        if model.jit_compile or not _only_reads(step):
            return []
        exact = step if step.specs == layout.columns else self.steps.trace(layout)
        rows = math.prod(layout.columns[0].shape[:1])
        return candidates(Form(exact, inlined(exact), []), model, few_rows=rows <= FEW_ROWS)


def _is_plain(array: Any) -> bool:
    if type(array) is not np.ndarray or not array.ndim or not array.size:
        return False
    kind = array.dtype.kind
    return kind in "biufSU" or (kind == "O" and all(isinstance(item, str) for item in array.flat))


def _only_reads(step: Traced) -> bool:
    wrappers = safe_ops.CALLS | safe_ops.LOOPS | {"Assert"}
    return safe_ops.only_reads(op for op in [*step.ops, *step.inner_ops] if op.type not in wrappers)


def as_call(plain: Call, form: Form) -> Call:
    """Since the step changes nothing, its guards can run beside it, in the same call."""
    step, guards, encode = form.step, form.guards, form.encode
    if not guards:
        unguarded = step.compiled(xla=form.xla_step)
        return unguarded if encode is list else lambda columns: unguarded(encode(columns))
    guarded = Traced(
        lambda columns: [all_hold(form.guarded, guards, columns), *step(columns)], step.specs
    )
    compiled = guarded.compiled(xla=form.xla_step)

    def call(columns: Columns) -> Columns:
        held, *results = compiled(encode(columns))
        return results if held else plain(columns)

    return call


def _joined(batches: list[Any]) -> Any:
    return keras.tree.map_structure(lambda *parts: fitting.joined_results(list(parts)), *batches)
