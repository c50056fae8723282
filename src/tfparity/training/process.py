"""The process-wide settings that speed the trainer up."""

import os

import tensorflow as tf

from tfparity._internals.functions import scoped_device_type

# Measured on two cores. With many more, the kernels that are not sharded would hold a step up.
MOST_CORES = 4
VECTOR_WIDTH = 16  # floats; with fewer columns or channels, most of each instruction is idle

# Read when first needed, so they can be set after TensorFlow's import.
KERNEL_SETTINGS = {
    # By default, the code for a convolution's gradient is generated anew at every step.
    "TF_MKL_OPTIMIZE_PRIMITIVE_MEMUSE": "false",
    # By default, XLA's own loops use half of an AVX-512 register.
    "XLA_FLAGS": "--xla_cpu_prefer_vector_width=512",
}


def tune_process(*, convolutional: bool) -> None:
    """Set this process up for `Trainer` on a CPU. With a GPU, it does nothing.

    Call it before the first tensor is made. It sets the environment variables `XLA_FLAGS` and
    `TF_MKL_OPTIMIZE_PRIMITIVE_MEMUSE`, unless you have.

    Args:
        convolutional: On up to four cores, also give each kernel one thread, so that `Trainer` can
            give each core a share of the batch. That slows dense models down. TensorFlow raises
            `RuntimeError` if it has already started.
    """
    if tf.config.list_physical_devices("GPU"):
        return
    if convolutional and has_few_cores():
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(cores())
    for name, value in KERNEL_SETTINGS.items():
        os.environ.setdefault(name, value)


def on_gpu() -> bool:
    """Whether a step that is called here runs on a GPU."""
    return bool(tf.config.list_logical_devices("GPU")) and scoped_device_type() != "CPU"


def wait_for_device() -> None:
    if on_gpu():
        tf.test.experimental.sync_devices()


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def has_few_cores() -> bool:
    return cores() <= MOST_CORES


def shard_limit() -> int:
    """Kernels that use every core by themselves gain nothing from sharing a batch out."""
    return cores() if tf.config.threading.get_intra_op_parallelism_threads() == 1 else 1
