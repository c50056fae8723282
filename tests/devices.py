"""A GPU that is only listed, so that the branches which Keras and we take for one can be tested."""

from collections import namedtuple
from contextlib import contextmanager
from unittest import mock

Device = namedtuple("Device", ["name", "device_type"])


@contextmanager
def pretended_gpu():
    """`tf.config` lists one GPU. Nothing can be placed on it, and every kernel stays the CPU's.

    Keras then makes `jit_compile="auto"` true, and traces an LSTM or a GRU as `CudnnRNNV3`.
    """
    import tensorflow as tf

    def with_gpu(real, name):
        def devices(device_type=None):
            extra = [Device(name, "GPU")] if device_type in (None, "GPU") else []
            return [*real(device_type), *extra]

        return devices

    physical = with_gpu(tf.config.list_physical_devices, "/physical_device:GPU:0")
    logical = with_gpu(tf.config.list_logical_devices, "/device:GPU:0")
    with mock.patch.multiple(
        tf.config, list_physical_devices=physical, list_logical_devices=logical
    ):
        yield
