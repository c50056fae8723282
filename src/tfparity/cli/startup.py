"""Start TensorFlow as the commands want it."""

import gc
import os
import sys


def start_tensorflow(*, checks: bool = False) -> bool:
    """Import TensorFlow and find its devices. Call it before importing anything that uses it.

    Returns False if it was imported already, by a program whose settings are not ours to change.
    A command that `checks` builds large graphs, and makes large arrays again and again.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if "tensorflow" in sys.modules:
        return False
    if checks:
        from tfparity.memory import share_one_heap

        share_one_heap()
        gc.set_threshold(50_000)
    # The import makes a million objects that live to the end. Searching them for garbage, again
    # and again, would take a second.
    gc.disable()
    try:
        import tensorflow as tf
    finally:
        gc.freeze()
        gc.enable()

    for gpu in tf.config.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)
    # Deprecation notices about the TF1 API are no news to someone who is leaving it.
    tf.get_logger().setLevel("ERROR")
    return True
