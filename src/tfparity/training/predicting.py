"""`predict_step` with almost no Python around it."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity._internals import fitting, functions
from tfparity.training import process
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
CALLS_BETWEEN_LOOKS = 16  # asking whether a trial is due takes as long as a small model
MOST_SHAPES_KEPT = 4096


class Route:
    """How batches of one shape are predicted on."""

    def __init__(self, step: Traced, plain: Call, race: Race[Call]) -> None:
        self.plain, self.race, self.calls = plain, race, 0
        self.pack = _packer(step.graph.structured_outputs)
        self.has_arrays = all(
            map(tf.is_symbolic_tensor, tf.nest.flatten(step.graph.structured_outputs))
        )
        self.rank: int | None = None  # among the shapes that have had a trial


def _packer(results: Any) -> Callable[[list[Any]], Any]:
    """The usual nestings are spared `tf.nest`, which takes longer than a small model."""
    if isinstance(results, tf.Tensor):
        return itemgetter(0)
    if type(results) in (list, tuple) and all(isinstance(each, tf.Tensor) for each in results):
        return type(results)
    return Layout.of(results).pack


class Predictor:
    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self._traces: dict[Any, tuple[Traced, Call]] = {}
        self._widest: dict[str, Layout] = {}
        self.routes: dict[Any, Route] = {}
        self._tried, self._lock = 0, threading.Lock()

    def on_arrays(self, x: Any, batch_size: int) -> Any:
        """The results, or None unless `x` is of NumPy arrays that Keras takes as they are."""
        nesting, arrays = _taken_apart(x)
        if not (arrays and all(map(_is_plain, arrays))):
            return None
        rows = len(arrays[0])
        if nesting and any(len(array) != rows for array in arrays):
            return None
        if rows <= batch_size:
            route, columns = self._prepared(x, nesting, arrays)
            results = self._call(route, columns, 0, alone=True)
            if route.has_arrays:
                return route.pack([result.numpy() for result in results])
            return _as_results([route.pack(results)])
        outputs = []
        for start in range(0, rows, batch_size):
            parts = [array[start : start + batch_size] for array in arrays]
            route, columns = self._prepared(x, nesting, parts)
            to_come = (rows - start) // batch_size
            outputs.append(route.pack(self._call(route, columns, to_come, alone=False)))
        return _as_results(outputs)

    def _prepared(self, x: Any, nesting: Any, arrays: list[Any]) -> tuple[Route, Columns]:
        key, columns, floatx = [nesting], [], keras.config.floatx()
        for array in arrays:
            part = array.astype(floatx, copy=False) if array.dtype.kind == "f" else array
            key += part.shape, part.dtype.char
            columns.append(functions.eager_tensor(part, None))
        if (route := self.routes.get(tuple(key))) is None:
            inputs = keras.tree.lists_to_tuples(tf.nest.pack_sequence_as(x, columns))
            route = self._route(tuple(key), Layout.of(keras.utils.pack_x_y_sample_weight(inputs)))
        return route, columns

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
        return _as_results(outputs)

    def _on_batch(self, data: Epochs, batch: Any) -> Any:
        if data.feed:
            layout, columns = data.feed.layout(len(batch)), data.feed.gather(batch)
        else:
            layout, columns = Layout.of(batch), columns_of(batch)
        route = self.routes.get(layout.key) or self._route(layout.key, layout)
        return route.pack(self._call(route, columns, 0, alone=False))

    def _call(self, route: Route, columns: Columns, to_come: int, alone: bool) -> Columns:
        race, route.calls = route.race, route.calls + 1
        if race.is_over or (
            route.calls > CALLS_BETWEEN_LOOKS and route.calls % CALLS_BETWEEN_LOOKS
        ):
            return race.best(columns)
        if self._lock.acquire(blocking=False):  # a server's other threads go on meanwhile
            try:
                self._speed_up(route, columns, route.calls + to_come, alone)
            finally:
                self._lock.release()
        started = time.perf_counter()
        results = race.best(columns)
        race.saw(time.perf_counter() - started)
        return results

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
        # Handing the ops of a few rows from thread to thread takes longer than running them.
        is_small = _has_few_rows(layout) and process.has_few_cores() and _only_reads(step)
        is_small &= len(tf.config.list_logical_devices()) == 1  # one thread cannot serve two
        if is_small and not self.steps.model.jit_compile:
            plain = step.compiled(xla=False, one_thread=True)
        entrants = partial(self._candidates, step, layout)
        runner = partial(as_call, plain, one_thread=is_small)
        race = Race(step, plain, entrants, runner, by_clock=self.steps.by_clock())
        self.routes[key] = route = Route(step, plain, race)
        return route

    def _candidates(self, step: Traced, layout: Layout) -> list[Candidate]:
        model = self.steps.model
        if model.jit_compile or not _only_reads(step):
            return []
        exact = step if step.specs == layout.columns else self.steps.trace(layout)
        return candidates(Form(exact, inlined(exact), []), model, few_rows=_has_few_rows(layout))


def _has_few_rows(layout: Layout) -> bool:
    return math.prod(size or FEW_ROWS + 1 for size in layout.columns[0].shape[:1]) <= FEW_ROWS


def _taken_apart(x: Any) -> tuple[Any, list[Any]]:
    """A key for its nesting, and its leaves. The usual nestings are spared `tf.nest`."""
    if type(x) is np.ndarray:
        return None, [x]
    if type(x) in (list, tuple) and all(type(leaf) is np.ndarray for leaf in x):
        return tuple, list(x)
    leaves = tf.nest.flatten(x)
    return repr(tf.nest.pack_sequence_as(x, range(len(leaves)))), leaves


def _is_plain(array: Any) -> bool:
    if type(array) is not np.ndarray or not array.ndim or not array.size:
        return False
    kind = array.dtype.kind
    return kind in "biufSU" or (kind == "O" and all(isinstance(item, str) for item in array.flat))


def _only_reads(step: Traced) -> bool:
    wrappers = safe_ops.CALLS | safe_ops.LOOPS | {"Assert"}
    return safe_ops.only_reads(op for op in [*step.ops, *step.inner_ops] if op.type not in wrappers)


def as_call(plain: Call, form: Form, *, one_thread: bool = False) -> Call:
    """Since the step changes nothing, its guards can run beside it, in the same call."""
    step, guards, encode = form.step, form.guards, form.encode
    if not guards:
        unguarded = step.compiled(xla=form.xla_step, one_thread=one_thread)
        return unguarded if encode is list else lambda columns: unguarded(encode(columns))
    guarded = Traced(
        lambda columns: [all_hold(form.guarded, guards, columns), *step(columns)], step.specs
    )
    compiled = guarded.compiled(xla=form.xla_step, one_thread=one_thread)

    def call(columns: Columns) -> Columns:
        held, *results = compiled(encode(columns))
        return results if held.numpy() else plain(columns)

    return call


def _as_results(batches: list[Any]) -> Any:
    return keras.tree.map_structure(fitting.as_result, _joined(batches))


def _joined(batches: list[Any]) -> Any:
    return keras.tree.map_structure(lambda *parts: fitting.joined_results(list(parts)), *batches)
