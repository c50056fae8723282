"""Random numbers that two graphs can share, so that both draw the same dropout masks."""

import math
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfparity.graph.editing import data_inputs, editors, input_types
from tfparity.graph.flow import Array

RANDOM = {
    "RandomUniform": "uniform",
    "StatelessRandomUniform": "uniform",
    "StatelessRandomUniformV2": "uniform",
    "RandomStandardNormal": "normal",
    "StatelessRandomNormal": "normal",
    "StatelessRandomNormalV2": "normal",
    "TruncatedNormal": "truncated",
    "StatelessTruncatedNormal": "truncated",
    "StatelessTruncatedNormalV2": "truncated",
    "StatelessRandomUniformFullIntV2": "bits",
}
FRACTIONS = 2**23  # TensorFlow makes a uniform float32 from the low 23 of 32 random bits


class Patch(NamedTuple):
    """Some of the numbers of one run: those of one call of a site, at one step of a sequence."""

    site: str
    call: int
    step: int | None  # along axis 1; None for all


class Stream(NamedTuple):
    """What the real op's numbers would depend on. Equal streams give equal numbers."""

    seed: bytes
    call: int | None  # None for an op without state, which starts afresh each time


class Noise:
    """Stands in for every random op of one graph.

    A draw depends only on the seed and its size, so the ops of two graphs need no pairing.
    """

    def __init__(self) -> None:
        self.seed = 0
        # One number per feature lets a mask drawn per time step meet one drawn for all steps.
        self.per_feature = False
        self.widths: dict[str, int] = {}  # the features of sites that draw a flat vector
        self.mirrored: set[str] = set()  # sites that keep where u < p, not where u >= 1 - p
        self.zeroed: Patch | None = None  # to see whether those numbers matter
        self.fixed: dict[str, float] = {}  # sites that give one number in place of noise
        self.drawn: dict[str, list[tuple[int, ...]]] = defaultdict(list)  # shapes, in this run
        self.seeds: dict[str, Stream] = {}  # of the ops with state that were given any
        self.streams: dict[Stream, list[tuple[str, int]]] = {}  # who drew how many, in this run

    def begin_run(self) -> None:
        self.drawn.clear()
        self.streams = {}

    def draw(self, site: str, op: str, dtype: Any, shape: Array, *seeds: Array) -> Array:
        if site in self.fixed:
            return np.full(shape, self.fixed[site], dtype.as_numpy_dtype)
        generator = np.random.default_rng([self.seed, 0])
        size = int(np.prod(shape))
        if self.per_feature and len(shape):
            size = self.widths.get(site, shape[-1])
        values: Array
        if RANDOM[op] in ("uniform", "bits"):
            values = generator.integers(FRACTIONS, size=size, dtype=np.uint32)
            values = FRACTIONS - 1 - values if site in self.mirrored else values
            values = values if RANDOM[op] == "bits" else values / FRACTIONS
        else:
            values = generator.standard_normal(size, np.float32)
            values = np.fmod(values, 2) if RANDOM[op] == "truncated" else values
        values = np.resize(values, tuple(shape)).astype(dtype.as_numpy_dtype)
        if self.zeroed and self.zeroed[:2] == (site, len(self.drawn[site])):
            values[... if self.zeroed.step is None else np.s_[:, self.zeroed.step]] = 0
        call = len(self.drawn[site])
        stream = Stream(b"".join(seed.tobytes() for seed in seeds), None)
        if not seeds:
            stream = self.seeds.get(site, Stream(site.encode(), 0))._replace(call=call)
        self.streams.setdefault(stream, []).append((site, values.size))
        self.drawn[site].append(values.shape)
        return values

    def note_seeds(self, site: str, seed: int, seed2: int) -> None:
        if seed or seed2:
            self.seeds[site] = Stream(f"{seed} {seed2}".encode(), 0)

    def counts(self) -> dict[str, int]:
        """How many numbers each site drew in the last run."""
        return {site: sum(map(math.prod, shapes)) for site, shapes in self.drawn.items()}

    def patches(self, *, by_step: bool) -> dict[Patch, int]:
        """The last run's draws, each with its count of numbers."""
        found: dict[Patch, int] = {}
        for site, shapes in self.drawn.items():
            for call, shape in enumerate(shapes):
                steps = range(shape[1]) if by_step and len(shape) == 3 else [None]
                found |= {Patch(site, call, step): math.prod(shape) // len(steps) for step in steps}
        return found


def share_noise(graph_def: Any, noise: Noise) -> tf.Graph:
    """Make each random op ask `noise`. Keep the result: it owns the Python callbacks."""
    callbacks = tf.Graph()
    for editor in editors(graph_def):
        for node in [n for n in editor.nodes if n.op in RANDOM and "Initializer" not in n.name]:
            dtype, operands = tf.as_dtype(node.attr["dtype"].type), data_inputs(node)
            types = input_types(node)
            noise.note_seeds(node.name, node.attr["seed"].i, node.attr["seed2"].i)
            with callbacks.as_default():
                draw = partial(noise.draw, node.name, node.op, dtype)
                holes = list(map(tf.compat.v1.placeholder, types))
                call = tf.numpy_function(draw, holes, dtype).op.node_def
            shared = editor.add(f"{node.name}/shared", call.op, node.input, **call.attr)
            # A Reshape keeps the static shape, and the name, that the random op had.
            editor.replace(node, "Reshape", [shared, operands[0]], T=dtype, Tshape=types[0])
    return callbacks
