"""Into how many shards a batch of images is cut."""

import math

from tfparity.training import process

FEWEST_ROWS = 8
MOST_SHARDS = 16  # each adds to the time to trace
CACHED_VALUES = 2**19  # a feature map of about this size stays in the processor's cache
# Each shard also reads every kernel and writes its gradient, which must stay the smaller part.
VALUES_PER_WEIGHT = 4


def shard_sizes(map_shape: tuple[int, ...], weights: int, workers: int) -> list[int]:
    """One shard for each worker, halved while that shrinks a large first feature map."""
    rows, values = map_shape[0], math.prod(map_shape)
    fewest_values = max(CACHED_VALUES, VALUES_PER_WEIGHT * weights)
    most = min(MOST_SHARDS, rows // FEWEST_ROWS, values // fewest_values)
    count = max(min(workers, rows // FEWEST_ROWS), 1)
    while 2 * count <= most and process.has_few_cores():
        count *= 2
    return [(rows + index) // count for index in range(count)]
