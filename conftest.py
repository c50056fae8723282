"""What `tests/` and `bench/` share: which of the two runs, on which devices and data."""

import gc
import os
from collections import Counter
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # several processes share a GPU


def pytest_addoption(parser):
    parser.addoption(
        "--require-gpu", action="store_true", help="fail, rather than skip, GPU cases without a GPU"
    )


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        import tensorflow as tf

        gpus = range(max(len(tf.config.list_physical_devices("GPU")), 1))
        metafunc.parametrize("device", ["/CPU:0", *(f"/GPU:{i}" for i in gpus)], indirect=True)


def pytest_ignore_collect(collection_path, config):
    unwanted = "tests" if config.getoption("benchmark_only") else "bench"
    return collection_path.is_relative_to(Path(__file__).parent / unwanted) or None


def pytest_collection_finish():
    # Tracing makes objects by the million, and searching among them for garbage is slow.
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_xdist_auto_num_workers(config):
    """Timings need the machine to themselves, and a worker takes seconds to import TensorFlow."""
    if config.getoption("benchmark_only") or config.getoption("file_or_dir"):
        return 0
    return min(os.cpu_count() or 1, 4)


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip, where `-rs` would print one for each test."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"{count} skipped: {reason.removeprefix('Skipped: ')}")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data (`data/`) and of other people's TF1 models (`tf1/`)."""
    if "TFPARITY_SHARED" not in os.environ:
        pytest.skip("set TFPARITY_SHARED to the folder that holds data/ and tf1/")
    return Path(os.environ["TFPARITY_SHARED"])


@pytest.fixture
def device(request):
    """The CPU and each GPU in turn, as the default device, with TF32 off."""
    import tensorflow as tf

    if "GPU" in request.param and not tf.config.list_physical_devices("GPU"):
        stop = pytest.fail if request.config.getoption("require_gpu") else pytest.skip
        stop("TensorFlow sees no GPU")
    tf.config.experimental.enable_tensor_float_32_execution(False)
    with tf.device(request.param):
        yield request.param
