"""Other values for the weights: nearby ones, and ones that reveal faults."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from tfparity.graph.flow import Array
from tfparity.measure import ROUNDING
from tfparity.weights.layouts import Link


def jitter(
    state: Mapping[str, Array], links: Iterable[Link], amount: float, seed: int
) -> dict[str, Array]:
    """The state with each paired weight moved at random by `amount` of itself."""
    random, moved = np.random.default_rng(seed), dict(state)
    pool = random.uniform(-2 * amount, 2 * amount, 10007).astype(np.float32)
    for weight in {w: None for link in links for w in link.originals if w.required}:
        for part in weight.parts:
            value = state[part]
            noise = np.resize(np.roll(pool, random.integers(len(pool))), value.shape)
            moved[part] = np.asarray(value + value * noise)
            if amount > ROUNDING and weight.role in ("bias", "beta"):
                moved[part] = np.asarray(moved[part] + noise / 10)
    return moved


def revealing(state: Mapping[str, Array], links: Iterable[Link]) -> dict[str, Array]:
    """The state with its weights made distinct and large enough to matter.

    A zero bias, a gamma of one or a kernel of 0.02 hides most mistakes made around it.
    """
    random, changed = np.random.default_rng(0), dict(state)
    for weight in {w: None for link in links for w in link.originals if w.required}:
        fan_in = math.prod(weight.shape[:-1]) if weight.role == "kernel" else 1
        wanted = 1 / math.sqrt(fan_in) if weight.anchor else 0.1
        for part in (part for part in weight.parts if state[part].size):
            value, spread = state[part], float(state[part].std())
            if spread >= wanted / 2:
                continue
            if weight.anchor and spread > abs(value.mean()):
                new = value * (wanted / spread)
            elif weight.role in ("variance", "gamma", "other") and value.all():
                new = value * np.exp(random.normal(0, 0.2, value.shape))
            else:
                shift = random.normal(0, wanted, value.shape)
                new = value + (np.abs(shift) if weight.role == "variance" else shift)
            changed[part] = np.asarray(new, value.dtype)
    return changed
