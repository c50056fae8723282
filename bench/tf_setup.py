"""What the TensorFlow contestants set before they start."""

from contextlib import ExitStack

import tensorflow as tf

from tests.devices import pretended_gpu

FOR_GOOD = ExitStack()


def start(job, threads):
    """Without `threads`, TensorFlow's defaults hold."""
    tf.get_logger().setLevel("ERROR")
    tf.config.experimental.enable_tensor_float_32_execution(False)
    for gpu in tf.config.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)
    if "CPU" in job.device:
        tf.config.set_visible_devices([], "GPU")
    if cpu_count(job) > 1:
        cpus = [tf.config.LogicalDeviceConfiguration()] * cpu_count(job)
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], cpus)
        FOR_GOOD.enter_context(pretended_gpu())  # a second logical CPU stands for one
    if threads and any(threads):
        tf.config.threading.set_intra_op_parallelism_threads(threads[0])
        tf.config.threading.set_inter_op_parallelism_threads(threads[1])


def session_config(job, threads):
    return tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=threads[0],
        inter_op_parallelism_threads=threads[1],
        allow_soft_placement=True,  # string ops have no GPU kernels
        device_count={"CPU": cpu_count(job)} | ({} if "GPU" in job.device else {"GPU": 0}),
        gpu_options=tf.compat.v1.GPUOptions(allow_growth=True),
    )


def cpu_count(job):
    return int(job.device[-1]) + 1 if "CPU" in job.device else 1


def gpu_peak(job):
    return (
        tf.config.experimental.get_memory_info(job.device)["peak"] if "GPU" in job.device else None
    )
