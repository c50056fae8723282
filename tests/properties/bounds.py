"""What "equal" means in the proof. Runs on Python 3.7.

Every element must satisfy

    |actual - expected| <= relative * |expected| + floor * scale

where `scale` is 1, or the largest expected magnitude in the group under comparison (all the
gradients, say) if that is more. The floor is there because a sum that cancels keeps the rounding
error of its terms, however small the result.
"""

from typing import NamedTuple

import numpy as np


class Bound(NamedTuple):
    relative: float
    floor: float


# Logits, loss and gradients. Float32 rounds at 6e-8, in sums of up to thousands of terms that two
# kernels may add in different orders.
VALUES = {"float64": Bound(1e-10, 1e-12), "float32": Bound(1e-4, 1e-5)}

# Weights, slots and moving statistics after some steps. Where a gradient is zero but for rounding,
# Adam multiplies that rounding by rate / epsilon = 1e5, hence the higher floor in float64. In
# float32 the same factor would swamp everything, so there the slots start well above zero.
UPDATES = {"float64": Bound(1e-10, 1e-10), "float32": Bound(1e-5, 2e-6)}

# A central difference with a step of 1e-7 divides the rounding of the loss by that step.
DIFFERENCES = {"float64": Bound(1e-6, 1e-7)}

EXACT = {"float64": Bound(0, 0), "float32": Bound(0, 0)}


class Mismatch(AssertionError):
    pass


def assert_close(actual, expected, bounds):
    """Hold two dicts of arrays to the same names, shapes and types, and then to the bounds."""
    if set(actual) != set(expected):
        raise Mismatch(f"names on one side only: {sorted(set(actual) ^ set(expected))}")
    pairs = {name: (np.asarray(actual[name]), np.asarray(expected[name])) for name in expected}
    if not any(want.size for _, want in pairs.values()):
        raise Mismatch("nothing to compare")
    for name, (got, want) in pairs.items():
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            raise Mismatch(f"{name} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}")
        if not (np.isfinite(got).all() and np.isfinite(want).all()):
            raise Mismatch(f"{name} is not finite")

    floats = [want for _, want in pairs.values() if want.dtype.kind == "f"]
    scale = max([1.0] + [float(np.abs(want).max(initial=0)) for want in floats])
    faults = []
    for name, (got, want) in pairs.items():
        bound = bounds[want.dtype.name] if want.dtype.kind == "f" else Bound(0, 0)
        got, want = got.astype(np.float64), want.astype(np.float64)
        allowed = bound.relative * np.abs(want) + bound.floor * scale
        excess = np.abs(got - want) - allowed
        if (excess > 0).any():
            at = tuple(int(i) for i in np.unravel_index(excess.argmax(), excess.shape))
            faults.append(
                f"{name}: {(excess > 0).sum()} of {excess.size} elements differ; at {at},"
                f" {got[at]:.17g} is not within {allowed[at]:.1e} of {want[at]:.17g}"
            )
    if faults:
        raise Mismatch("\n".join(faults))
