"""Whether two TF1 graphs differ, found by brute force and with no port."""

import itertools

import numpy as np

from tfparity.errors import InputError
from tfparity.graph.runner import GraphRunner

SCALES = 1, 1e-2, 30, 1e3
STEPS = 0, 7, 1_000, 1_000_000


def difference(rig, training_rig, targets, other, left_out):
    """In words, or None. `other` is the mutant. The report makes no claim on what is `left_out`."""
    runners = [GraphRunner(model, rig.old.runner.cuts) for model in (rig.old.runner.model, other)]
    try:
        return next(_differences(rig, training_rig, targets, runners, left_out), None)
    finally:
        for runner in runners:
            runner.close()


def _differences(rig, training_rig, targets, runners, left_out):
    for number, (scale, gain) in enumerate(itertools.product(SCALES, (1, 4))):
        state = {
            name: _varied(name, value, gain, STEPS[number % len(STEPS)])
            for name, value in rig.revealing_state.items()
            if name in runners[0].model.values or any(name in w.parts for w in _linked(rig))
        }
        for each, fetches, run in [(rig, rig.setup.outputs, ()), (training_rig, (), targets)]:
            if each is None:
                continue
            batch = each.batch(100 + number)
            batch.inputs = [x * scale if x.dtype.kind == "f" else x for x in batch.inputs]
            feeds = each.feeds(batch, training=bool(run))
            feeds = {name: value for name, value in feeds.items() if name in runners[0].flow}
            try:
                expected = runners[0].run(fetches, feeds, state, run)
            except InputError:
                continue
            try:
                got = runners[1].run(fetches, feeds, state, run)
            except InputError as error:
                yield f"only the mutant fails: {error}"
                continue
            for name, value in expected.items():
                if name not in left_out and _apart(
                    value, got.get(name, state.get(name)), state.get(name, 0)
                ):
                    yield f"{name}, with inputs times {scale} and weights times {gain}"


def _linked(rig):
    return [weight for link in rig.setup.links for weight in link.originals]


def _varied(name, value, gain, step):
    if value.dtype.kind == "i" and not value.ndim:
        return np.asarray(step, value.dtype)
    return (
        np.asarray(value * gain, value.dtype) if value.dtype.kind == "f" and value.ndim else value
    )


def _apart(expected, got, before):
    """By more than a thousandth of the value, or of a variable's change."""
    if expected.shape != got.shape:
        return True
    if not np.isfinite(expected).all():
        return False
    limit = 1e-3 * np.abs(expected - before).max() + 1e-6 * np.abs(expected).max()
    return not np.abs(expected - got).max() <= limit
