"""The process-wide settings that speed the trainer up."""

import os

import tensorflow as tf

# Measured on two cores. With many more, the kernels that are not sharded would hold a step up.
MOST_CORES = 4


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def tune_threads() -> None:
    """Give each kernel one thread, so that `Trainer` can give each core a share of the batch.

    It helps convolutional models on a CPU with up to four cores, and does nothing on larger
    machines or with a GPU. Call it before the first tensor is made: TensorFlow raises
    `RuntimeError` afterwards. It also has oneDNN keep its kernels from one step to the next.
    """
    if cores() <= MOST_CORES and not tf.config.list_physical_devices("GPU"):
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(cores())
        keep_onednn_kernels()


def keep_onednn_kernels() -> None:
    """By default, TensorFlow generates the code for a convolution's gradient at every step."""
    os.environ.setdefault("TF_MKL_OPTIMIZE_PRIMITIVE_MEMUSE", "false")


def shard_limit() -> int:
    """Kernels that use every core by themselves gain nothing from sharing a batch out."""
    return cores() if tf.config.threading.get_intra_op_parallelism_threads() == 1 else 1
