"""Run the source of one piece against the ops of its block."""

import json
import re
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import replace
from functools import reduce
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from tfparity import compat
from tfparity.emitting.code import Line, Namespace, statement
from tfparity.emitting.pieces import Piece
from tfparity.emitting.printing import printed
from tfparity.emitting.surroundings import Surroundings
from tfparity.emitting.wiring import Wiring
from tfparity.errors import InputError
from tfparity.graph.simplify.families import NOISE
from tfparity.graph.simplify.running import run
from tfparity.graph.simplify.stored import Array, Gates, Stored
from tfparity.graph.simplify.values import Input, Mode, Op, Value, walk, with_bodies
from tfparity.measure import peak

type Sample = Mapping[Value, Any]  # what reaches each block, on one batch
MOST_SAMPLES = 2
TOLERANCE = 2e-4  # coarse: it only chooses a form, and the check of the whole model decides


class Disproved(Exception):
    """The source does not do what the ops do."""


@contextmanager
def own_registry() -> Iterator[None]:
    """Classes that written source registers are forgotten afterwards."""
    with mock.patch.dict(keras.saving.get_custom_objects()):
        yield


def weight_at(layer: Any, path: str) -> Any:
    steps = path.split(".")
    return reduce(
        lambda x, step: x[int(step)] if step.isdigit() else getattr(x, step), steps, layer
    )


class Prover:
    """The first sample has several rows. `results` are kept from one attempt to the next."""

    def __init__(
        self,
        surroundings: Surroundings,
        samples: Sequence[Sample],
        modes: Sequence[Mode],
        results: dict[Hashable, str | None],
    ) -> None:
        self._surroundings, self._samples, self._modes = surroundings, samples, modes
        self._results = results

    def fault(self, piece: Piece) -> str | None:
        """Why this piece cannot stand for its block. Copies of a block are tried once."""
        key: Hashable = piece
        try:
            source = self._source(piece)
            key = source, *((op.type, op.shape, op.dtype) for op in piece.block.ops)
            if key not in self._results:
                with own_registry(), warnings.catch_warnings(action="ignore"):
                    self._compare(piece, _model(source, piece, self._surroundings))
                self._results[key] = None
        except Exception as error:  # whatever Keras or TensorFlow makes of the source
            self._results[key] = _first_line(error)
        return self._results[key]

    def _source(self, piece: Piece) -> str:
        piece = replace(piece, block=replace(piece.block, name="proven"))
        wiring = Wiring(self._surroundings, Namespace(), "proof")
        lines = [wiring.input(self._ranked(x), f"given_{i}") for i, x in enumerate(piece.inputs)]
        wiring.names = dict(zip(piece.inputs, wiring.names.values(), strict=True))
        lines += wiring.lines([piece])
        inputs, outputs = ([wiring.names[x] for x in xs] for xs in (piece.inputs, _given(piece)))
        lines.append(statement(t"return keras.Model({inputs}, {outputs})"))
        parts: list[list[Line]] = [*wiring.classes, [statement(t"def build():", *lines)]]
        return "\n".join(map(printed, parts))

    def _ranked(self, value: Value) -> Value:
        rank = self._surroundings.ranks.get(value)
        return value if rank is None else Input("", value.dtype, (None,) * rank)

    def _compare(self, piece: Piece, model: Any) -> None:
        for value, tensor in zip(_given(piece), model.outputs, strict=True):
            known = zip(value.shape or (), tensor.shape, strict=False)
            if any(ours is not None and ours != theirs for ours, theirs in list(known)[1:]):
                raise Disproved(f"its result has the shape {tensor.shape}, not {value.shape}")
        for number, sample in enumerate(self._samples):
            expected: dict[Mode, Any] = {}
            for mode in self._modes[: 1 if number else None]:
                switches = any(op.type == "ByMode" for op in with_bodies(piece.block.ops))
                trial = _Trial(
                    piece, sample, mode, gradients="training" in self._modes and not number
                )
                if switches or piece.writes or not expected:
                    expected[mode] = trial.old()
                if (old := expected.get(mode, expected[self._modes[0]])) is not None:
                    trial.judge(old, trial.new(model))


def _given(piece: Piece) -> list[Value]:
    return [value for value in piece.outputs if value is not None]


def _first_line(error: Exception) -> str:
    """Keras puts its own advice before the cause."""
    text = re.sub(r"(?s)\x1b\[\d+m|^.*(Error encountered:|\.call\(\)\.\n)", "", str(error)).strip()
    return text.partition("\n")[0][:200] or type(error).__name__


def _model(source: str, piece: Piece, surroundings: Surroundings) -> Any:
    scope = {"keras": keras, "tf": tf, "compat": compat, "CONSTANTS": surroundings.constants}
    scope |= {name: getattr(keras, name) for name in ("layers", "ops", "regularizers")}
    scope |= {argument.name: argument.default for argument in surroundings.arguments.values()}
    exec(compile(source, "<block>", "exec"), scope)
    model = scope["build"]()
    if piece.form == "inline":  # Keras cannot save every op with every argument
        config = json.loads(json.dumps(keras.saving.serialize_keras_object(model)))
        return keras.saving.deserialize_keras_object(config)
    return model


class _Trial:
    """Each side gives lists of arrays: results, gradients, and variables after the writes."""

    def __init__(self, piece: Piece, sample: Sample, mode: Mode, *, gradients: bool) -> None:
        self.piece, self.mode, self.results = piece, mode, _given(piece)
        reads = dict.fromkeys([*piece.block.inputs, *piece.inputs])
        self.given = {
            x: tf.convert_to_tensor(x.value if isinstance(x, Stored) else sample[x], x.dtype)
            for x in reads
        }
        self.writes = piece.writes if mode == "training" else ()
        ran = [x for x in walk(self.results, self.given, mode) if isinstance(x, Op)]
        # Noise is compared in the check of the whole model, which draws it alike on both sides.
        self.noisy = any(op.type in NOISE for op in with_bodies(ran))
        self.gradients = gradients and not self.noisy
        self.floats = [x for x in piece.inputs if "float" in x.dtype]

    def old(self) -> dict[str, list[Any]] | None:
        """None if the ops themselves refuse this sample."""
        names = {name for stored in self.piece.weights.values() for name in stored.names}
        read = [x for x in self.piece.block.stored if names.intersection(x.names)]
        given = {x: tf.constant(x.value) for x in read} | self.given
        try:
            with tf.GradientTape() as tape:
                tape.watch([given[x] for x in (*self.floats, *read)] * self.gradients)
                values = run([*self.results, *self.writes], given, self.mode)
                total = _projection(values[: len(self.results)])
            gradients = self._gradients(tape, total, [given[x] for x in (*self.floats, *read)])
        except InputError, tf.errors.OpError, ValueError, LookupError:
            return None
        by_name = {
            x.names: each for x, each in zip(read, gradients[len(self.floats) :], strict=False)
        }
        arranged = [_arranged(x, by_name) for x in self.piece.weights.values()] * self.gradients
        return {
            "values": values[: len(self.results)],
            "gradients": [*gradients[: len(self.floats)], *arranged],
            "writes": values[len(self.results) :],
        }

    def new(self, model: Any) -> dict[str, list[Any]]:
        weights = [weight_at(model.layers[-1], path) for path in self.piece.weights]
        for weight, stored in zip(weights, self.piece.weights.values(), strict=True):
            weight.assign(stored.value)
        with tf.GradientTape() as tape:
            sources = [*(self.given[x] for x in self.floats), *(w.value for w in weights)]
            tape.watch(sources * self.gradients)
            inputs = [self.given[x] for x in self.piece.inputs]
            results = keras.tree.flatten(model(inputs, training=self.mode == "training"))
            values = [*map(tf.convert_to_tensor, results)]  # one may be a weight as it is
            total = _projection(values)
        held = {x.names: w for x, w in zip(self.piece.weights.values(), weights, strict=True)}
        gradients = self._gradients(tape, total, sources)
        for place, weight in enumerate(weights[: len(gradients)], len(self.floats)):
            gradients[place] = gradients[place] if weight.trainable else None
        written = [held.get(getattr(write.inputs[0], "names", ())) for write in self.writes]
        return {"values": values, "gradients": gradients, "writes": written}

    def _gradients(self, tape: Any, total: Any, sources: list[Any]) -> list[Any]:
        if not self.gradients or total is None:
            return [None] * len(sources) * self.gradients
        found = tape.gradient(total, sources, unconnected_gradients="zero")
        return [np.asarray(tf.convert_to_tensor(each)) for each in found]

    def judge(self, old: dict[str, list[Any]], new: dict[str, list[Any]]) -> None:
        for what, theirs in old.items():
            pairs = zip(theirs, new[what], strict=False)
            arrays = [
                (np.asarray(a), np.asarray(b)) for a, b in pairs if not (a is None or b is None)
            ]
            # A gradient that cancels to nothing is held against the others.
            least = max((peak(a) for a, _ in arrays if what == "gradients"), default=0)
            for a, b in arrays:
                b = b.reshape(a.shape) if what == "writes" else b
                if (a.shape, a.dtype) != (b.shape, b.dtype):
                    raise Disproved(f"it gives {b.dtype} {b.shape}, not {a.dtype} {a.shape}")
                if not self.noisy and not _close(a, b, least):
                    raise Disproved(f"its {what} differ in {self.mode}")


def _close(old: Array, new: Array, least: float) -> bool:
    if old.dtype.kind != "f":
        return bool(np.array_equal(old, new))
    finite = np.isfinite(old)
    tolerance = max(TOLERANCE, 8 * float(np.finfo(old.dtype).eps))
    return peak(old[finite] - new[finite]) <= tolerance * max(peak(old[finite]), least)


def _projection(values: Sequence[Any]) -> Any:
    """One number that every element of the results counts in, each differently."""
    random, floats = np.random.default_rng(0), [x for x in values if x.dtype.is_floating]
    sums = [tf.reduce_sum(tf.cast(x, "float64") * random.standard_normal(x.shape)) for x in floats]
    return tf.add_n(sums) if sums else None


def _arranged(stored: Stored, gradients: Mapping[tuple[str, ...], Any]) -> Array | None:
    """The gradient of a Keras weight, from those of the arrays that it is made of."""
    whole = gradients.get(stored.names)
    parts: list[Any] = (
        [gradients.get((name,)) for name in stored.names] if whole is None else [whole]
    )
    if any(part is None for part in parts):
        return None
    steps = [Gates(step.order) if isinstance(step, Gates) else step for step in stored.steps]
    return replace(stored, arrays=tuple(parts), steps=tuple(steps)).value


def samples_of(
    wanted: Sequence[Value], batches: Sequence[Sample], mode: Mode
) -> list[dict[Value, Any]]:
    """What these values are on each batch that the graph can run."""
    found: list[dict[Value, Any]] = []
    ops: list[Value] = [value for value in dict.fromkeys(wanted) if isinstance(value, Op)]
    for batch in batches:
        if len(found) == MOST_SAMPLES:
            break
        try:
            tensors = run(ops, batch, mode) if ops else []
        except InputError, tf.errors.OpError, ValueError:
            continue
        found.append({**batch, **dict(zip(ops, tensors, strict=True))})
    return found
