"""Whether fresh weights look like independent draws from the described distribution."""

import itertools

import numpy as np

from tests.properties import oracle
from tests.properties.bounds import Mismatch

SURPRISE = np.log(2 / 1e-9)  # each check fails a right initializer once in 1e9 draws, at most


def assert_drawn_as_described(pair_name, fresh):
    uniforms = {}
    for name, value in fresh.items():
        low, high = oracle.initial_range(pair_name, name, value.shape)
        if low < high:
            uniforms[name] = (value.ravel().astype(np.float64) - low) / (high - low)
            _assert_uniform(name, uniforms[name])
        elif (value != low).any():
            raise Mismatch(f"{name} does not start at {low}")

    # Layers that share one Keras initializer object start from the same stream of numbers.
    for (name, first), (other, second) in itertools.combinations(uniforms.items(), 2):
        count = min(len(first), len(second))
        agreeing = np.mean((first[:count] < 0.5) == (second[:count] < 0.5))
        if abs(agreeing - 0.5) > np.sqrt(SURPRISE / (2 * count)):  # Hoeffding's bound
            raise Mismatch(f"{name} and {other} start alike")


def _assert_uniform(name, sample):
    sample, count = np.sort(sample), len(sample)
    # The Dvoretzky-Kiefer-Wolfowitz bound on the distance from the true distribution function.
    distance = np.abs(sample - (np.arange(count) + 0.5) / count).max()
    if not distance < np.sqrt(SURPRISE / (2 * count)):
        raise Mismatch(f"{name} does not start uniform over its range")
    for gap in (sample[0], 1 - sample[-1]):
        if not -1e-6 < gap < SURPRISE / count:
            raise Mismatch(f"{name} does not start from the right range")
