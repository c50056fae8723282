"""What the TensorFlow contestants set before they start."""

import tensorflow as tf


def start(job, threads):
    tf.get_logger().setLevel("ERROR")
    tf.config.experimental.enable_tensor_float_32_execution(False)
    for gpu in tf.config.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)
    if "CPU" in job.device:
        tf.config.set_visible_devices([], "GPU")
        cpus = [tf.config.LogicalDeviceConfiguration()] * cpu_count(job)
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], cpus)
    if threads:
        tf.config.threading.set_intra_op_parallelism_threads(threads[0])
        tf.config.threading.set_inter_op_parallelism_threads(threads[1])


def cpu_count(job):
    return int(job.device[-1]) + 1 if "CPU" in job.device else 1


def gpu_peak(job):
    return (
        tf.config.experimental.get_memory_info(job.device)["peak"] if "GPU" in job.device else None
    )
