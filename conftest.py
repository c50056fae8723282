"""What `tests/` and `bench/` share: which of the two runs, on which devices and data."""

import gc
import os
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # several processes share a GPU

PRETENDED = "/CPU:1"


def pytest_addoption(parser):
    parser.addoption(
        "--require-gpu",
        action="store_true",
        help="run the tests that take a device on each GPU, and fail without one",
    )
    parser.addoption(
        "--pretend-gpu",
        action="store_true",
        help="run the tests that take a device on a second logical CPU, with a GPU listed",
    )


def pytest_configure(config):
    if config.getoption("require_gpu") and not gpus():
        raise pytest.UsageError("--require-gpu: TensorFlow sees no GPU")
    if config.getoption("pretend_gpu") or not sees_gpus(config):
        # Every other test, and each process that it starts, is held to the CPU's tolerances.
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    if config.getoption("pretend_gpu"):
        import tensorflow as tf

        [cpu] = tf.config.list_physical_devices("CPU")
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, two)


def sees_gpus(config):
    return config.getoption("require_gpu") or config.getoption("benchmark_only")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", devices(metafunc.config), indirect=True)


def devices(config):
    if config.getoption("pretend_gpu"):
        return [PRETENDED]
    if not sees_gpus(config):
        return ["/CPU:0"]
    return ["/CPU:0", *gpus()] if config.getoption("benchmark_only") else gpus()


def gpus():
    import tensorflow as tf

    return [f"/GPU:{index}" for index in range(len(tf.config.list_physical_devices("GPU")))]


def pytest_collection_modifyitems(config, items):
    if config.getoption("require_gpu") or config.getoption("pretend_gpu"):
        others = [item for item in items if "device" not in item.fixturenames]
        config.hook.pytest_deselected(items=others)
        items[:] = [item for item in items if "device" in item.fixturenames]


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
    """The default device, with TF32 off: the CPU, unless an option asks for another."""
    import tensorflow as tf

    from tests.devices import pretended_gpu

    tf.config.experimental.enable_tensor_float_32_execution(False)
    with pretended_gpu() if request.param == PRETENDED else nullcontext(), tf.device(request.param):
        yield request.param
