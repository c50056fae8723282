"""Start TensorFlow without its chatter."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

# Logged before TF_CPP_MIN_LOG_LEVEL is read, or on every machine that has no NVIDIA driver.
CHATTER = re.compile(
    r"^(I\d{4} |WARNING: All log messages before)|Unable to register cu\w+ factory"
    r"|computation placer already registered|To enable the following instructions"
    r"|failed call to cuInit.*\(303\)|^=== Source Location Trace|/cuda_status\.cc:\d+$|^$"
)


def start_tensorflow(*, tune_threads: bool = False) -> None:
    """Import TensorFlow and find its devices. Call it before importing anything that uses it."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if "tensorflow" in sys.modules:
        return
    with _without_chatter():
        import tensorflow as tf

        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)
    # Deprecation notices about the TF1 API are no news to someone who is leaving it.
    tf.get_logger().setLevel("ERROR")
    if tune_threads:
        from tfparity.training import threads

        threads.tune_threads()


def start_xla() -> None:
    """Compile something. TensorFlow 2.18 announces its first compilation at any log level."""
    import tensorflow as tf

    with _without_chatter():
        tf.function(tf.identity, jit_compile=True, autograph=False)(tf.zeros([]))


@contextmanager
def _without_chatter() -> Iterator[None]:
    terminal = os.dup(2)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
            log.seek(0)
            sys.stderr.writelines(line for line in log if not CHATTER.search(line))
