"""The forms that a traced step can run in: the plain one, and faster ones where they are safe."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import keras

from tfparity.training import process
from tfparity.training.cpu.convolutions import onednn_convolutions
from tfparity.training.cpu.global_max import sparse_gradients
from tfparity.training.cpu.lengthwise import lengthwise_convolutions
from tfparity.training.cpu.pooling import pooling_gradients
from tfparity.training.cpu.products import faster_products
from tfparity.training.cpu.towers import sharded_towers
from tfparity.training.distribute import has_strategy
from tfparity.training.graphs import safe_ops
from tfparity.training.graphs.calls import inlined
from tfparity.training.graphs.fusion import fused_runs, fused_updates
from tfparity.training.graphs.guards import Guard, label_guards, xla_guards
from tfparity.training.graphs.lookups import Encode, without_lookups
from tfparity.training.graphs.noise import portable_noise
from tfparity.training.graphs.replay import Rewrite, folded, rewritten
from tfparity.training.graphs.traced import Traced
from tfparity.training.recurrence.scans import with_scans

type Finder = Callable[[Traced], list[Rewrite]]

# The share of a step's time that a candidate may be expected to save.
GAIN_OF_COMPILING, GAIN_OF_REWRITING = 0.5, 0.3


@dataclass(frozen=True)
class Form:
    step: Traced
    guarded: Traced  # a step with the same inputs, whose tensors the guards watch
    guards: list[Guard]  # a batch that breaks one is left to the plain form, or refused
    xla_step: bool = False
    xla_loop: bool = False
    encode: Encode = list  # from the columns of the data to the inputs of `step`


@dataclass(frozen=True)
class Candidate:
    name: str
    gain: float
    make: Callable[[], Form | None]  # None if it does not apply, or is the same as an earlier one


def plain_form(step: Traced, model: keras.Model) -> Form:
    """What `fit` runs."""
    opened = inlined(step) if not has_strategy(model) else step
    return Form(step, opened, label_guards(opened), xla_step=bool(model.jit_compile))


def candidates(plain: Form, model: keras.Model, *, few_rows: bool = False) -> list[Candidate]:
    """The most promising first. Each has yet to match the plain form on a batch."""
    step, gpu = plain.guarded, process.on_gpu()
    if not safe_ops.is_repeatable(step):  # so it cannot be tried out
        return []
    sized = all(spec.shape.is_fully_defined() for spec in step.specs)
    make = partial(_as_asked, plain) if plain.xla_step else partial(_compiled, step, model, gpu)
    whole = [Candidate("compiled", GAIN_OF_COMPILING, make)] if sized else []
    if plain.xla_step:  # the model asks for XLA's results
        return whole
    parts = _in_parts(plain, gpu)
    return (
        [*whole, *parts] if gpu or few_rows or not safe_ops.is_slow_on_cpu(step) else parts + whole
    )


def _as_asked(plain: Form) -> Form:
    return replace(plain, xla_loop=True)


def _compiled(step: Traced, model: keras.Model, gpu: bool) -> Form | None:
    numeric, encode = without_lookups(step, model)
    step = with_scans(folded(numeric))
    step = rewritten(step, [*portable_noise(step), *([] if gpu else faster_products(step))])
    guards = xla_guards(step)
    return None if guards is None else Form(step, step, guards, True, True, encode)


def _in_parts(plain: Form, gpu: bool) -> list[Candidate]:
    step = plain.guarded
    made: set[tuple[object, ...]] = set()

    def make(workers: int, *finders: Finder) -> Form | None:
        """With `workers`, convolutional layers become towers for so many."""
        sparse = [] if gpu else sparse_gradients(step)
        towers = sharded_towers(step, workers) if workers and not sparse else []
        current = with_scans(folded(rewritten(step, sparse or towers)))
        if not gpu:
            current = rewritten(current, lengthwise_convolutions(current))
            finders = *finders, pooling_gradients
        if fused_runs in finders:
            current = rewritten(current, portable_noise(current))
        found = {finder: rewrites for finder in finders if (rewrites := finder(current))}
        if (key := (bool(towers) and workers, *found)) in made:
            return None
        made.add(key)
        current = rewritten(current, [each for rewrites in found.values() for each in rewrites])
        return None if current is step else replace(plain, step=current)

    ways = {"fused": partial(make, 0, fused_runs)}
    if not gpu and any(op.type == "Conv2D" for op in step.ops):
        limit, cores = process.shard_limit(), min(process.cores(), process.MOST_CORES)
        ways = {
            "towers": partial(make, limit, onednn_convolutions, fused_updates),
            "fused": partial(make, 0, onednn_convolutions, fused_runs),
            "towers for each core": partial(make, cores, onednn_convolutions, fused_updates),
            "towers without oneDNN": partial(make, limit, fused_updates),
        }
    return [Candidate(name, GAIN_OF_REWRITING, way) for name, way in ways.items()]
