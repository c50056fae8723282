"""Write the golden files anew. Run it by `tox -e golden`."""

import sys

import tensorflow.compat.v1 as tf

from tests.golden import columns, layers, optimizers, plain_optimizers, recordings
from tests.tf1_only.probe import NAMES, build_probe


def main():
    if not tf.__version__.startswith("1.15."):
        sys.exit(f"the golden files come from TensorFlow 1.15, and this is {tf.__version__}")
    for name in NAMES:
        for dtype in ("float64", "float32"):
            probe = build_probe(name, dtype)
            recordings.save(f"{name}_{dtype}", recordings.record_run(name, probe, dtype))
        start, batches = recordings.start_and_batches(name, probe, "float32")
        probe.restore(start)
        probe.train(batches[: recordings.CHECKPOINT_STEP])
        probe.save(recordings.FILES / name)
    recordings.save("optimizers", optimizers.record())
    recordings.save("layers", layers.record())
    recordings.save("plain_optimizers", plain_optimizers.record())
    recordings.save("columns", columns.record())


if __name__ == "__main__":
    main()
