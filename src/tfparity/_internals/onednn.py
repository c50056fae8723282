"""oneDNN's kernels, which TensorFlow carries even where it does not put them into graphs itself."""

from typing import Any

import tensorflow as tf
from tensorflow.python.framework.kernels import get_registered_kernels_for_op
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

LABEL = "MklNameChangeOp"


def is_on() -> bool:
    return bool(IsMklEnabled())


def has_kernel(op_type: str) -> bool:
    kernels = get_registered_kernels_for_op(f"_MklNative{op_type}").kernel
    return any(kernel.label == LABEL for kernel in kernels)


def renamed(op_type: str) -> tuple[str, dict[str, Any]]:
    """The type and the added attributes of the op that runs oneDNN's kernel."""
    return f"_MklNative{op_type}", {"_kernel": tf.compat.v1.AttrValue(s=LABEL.encode())}
