"""What `tests/` and `bench/` share: which of the two runs, and in how many processes."""

import os
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


def pytest_ignore_collect(collection_path, config):
    unwanted = "tests" if config.getoption("benchmark_only") else "bench"
    return collection_path == Path(__file__).parent / unwanted or None


def pytest_xdist_auto_num_workers(config):
    """Timings need the machine to themselves, and a worker takes seconds to import TensorFlow."""
    if config.getoption("benchmark_only") or config.getoption("file_or_dir"):
        return 0
    return min(os.cpu_count() or 1, 4)
