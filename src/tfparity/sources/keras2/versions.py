"""What the Keras that saved a file meant by it, where `tf_keras` means something else."""

import re
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from tfparity._internals.keras2 import BatchNormalizationV1
from tfparity.errors import InputError

# A name that its Keras did not have was the author's own, whatever later Keras means by it.
FIRST_ACTIVATIONS = "elu exponential hard_sigmoid linear relu relu6 selu sigmoid softmax softplus"
ACTIVATIONS = {
    **dict.fromkeys([*FIRST_ACTIVATIONS.split(), "softsign", "tanh"], (2, 0)),
    **dict.fromkeys(["softmax_v2", "leaky_relu", "log_softmax", "log_softmax_v2"], (2, 2, 4)),
    **{"swish": (2, 3), "silu": (2, 4), "gelu": (2, 4), "mish": (2, 12)},
}
LATER_LAYERS = re.compile(
    r"\w*Attention|(Layer|Group|Unit|Spectral|)Normalization|Random\w+|Res(izing|caling)|Identity"
    r"|CenterCrop|EinsumDense|ConvLSTM[13]D|Conv1DTranspose|DepthwiseConv1D|Hash\w+|\w+Lookup"
    r"|Discretization|CategoryEncoding|TextVectorization"
)


@dataclass(frozen=True)
class Version:
    text: str = ""  # empty if the file does not say
    backend: str = "tensorflow"

    @property
    def number(self) -> tuple[int, ...]:
        return tuple(int(part) for part in re.findall(r"\d{1,6}", self.text)[:3]) or (2, 15)

    @property
    def standalone(self) -> bool:
        """Whether it is the Keras that had several backends, and not `tf.keras`."""
        return self.number < (2, 4) and not self.text.endswith("-tf")

    def require_keras2(self, path: Any) -> None:
        if self.number < (2,):
            raise InputError(keras1(path))
        if self.number >= (3,):
            raise InputError(
                f"{path} is a Keras 3 file ({self.text}), so there is nothing to migrate: "
                "`keras.saving.load_model` opens it"
            )

    def has_activation(self, name: str) -> bool:
        since = ACTIVATIONS.get(name, (3,))
        return since == (2, 0) or (not self.standalone and self.number >= since)

    def has_layer(self, name: str) -> bool:
        found = getattr(layers, name, None)
        is_layer = isinstance(found, type) and name not in ("DenseFeatures", "InputSpec", "Lambda")
        return is_layer and not (self.standalone and LATER_LAYERS.fullmatch(name))

    def classes(self) -> dict[str, type]:
        """The layers that are not as `tf_keras` has them."""
        found: dict[str, type] = {}
        gates: dict[str, Any] = {}
        if self.number < ((2, 3) if self.standalone else (2, 2, 4)):
            gates = {"recurrent_activation": "hard_sigmoid", "implementation": 1}
            found |= _with_defaults(["LSTM", "LSTMCell"], **gates)
        if self.standalone or gates:
            found |= _with_defaults(["GRU", "GRUCell"], reset_after=False, **gates)
            found["UpSampling2D"] = CornerUpSampling
            found["Bidirectional"] = RepeatingBidirectional
            found["BatchNormalization"] = BatchNormalizationV1
        if self.standalone:
            biased = self.number < (2, 1, 3)
            found["BatchNormalization"] = EarlyBatchNorm if biased else StandaloneBatchNorm
        return found


def keras1(path: Any) -> str:
    return (
        f"{path} is a Keras 1 file, whose layers and weights are laid out otherwise. Load it in "
        "Keras 2.2.4, which converts it, and save it again"
    )


def _with_defaults(names: list[str], **defaults: Any) -> dict[str, type]:
    bases = {name: getattr(layers, name) for name in names}
    return {
        name: type(name, (base,), {"__init__": partialmethod(base.__init__, **defaults)})
        for name, base in bases.items()
    }


class RepeatingBidirectional(layers.Bidirectional):
    """Until TensorFlow 1.13, a masked step repeated the output before it. Later it gave zeros."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.forward_layer.zero_output_for_mask = self.backward_layer.zero_output_for_mask = False


class CornerUpSampling(layers.UpSampling2D):
    """Until TensorFlow 1.14, bilinear resizing read pixels at their corners, not their centres."""

    def call(self, inputs: Any) -> Any:
        if self.interpolation != "bilinear":
            return super().call(inputs)
        first = self.data_format == "channels_first"
        images = tf.transpose(inputs, (0, 2, 3, 1)) if first else inputs
        known = images.shape[1:3].as_list()
        size = tf.shape(images)[1:3] * self.size if None in known else np.multiply(known, self.size)
        resized = tf.compat.v1.image.resize_bilinear(images, size)
        resized = tf.transpose(resized, (0, 3, 1, 2)) if first else resized
        resized.set_shape(self.compute_output_shape(inputs.shape))
        return resized


class StandaloneBatchNorm(BatchNormalizationV1):
    """Since Keras 2.1.3, the moving variance follows the unbiased variance, at any rank."""

    unbiased = True

    def call(self, inputs: Any, training: Any = None) -> Any:
        axes = [axis for axis in range(inputs.shape.rank) if axis not in self.axis]
        is_last = axes == list(range(inputs.shape.rank - 1))
        shape = [1 if axis in axes else size for axis, size in enumerate(inputs.shape)]

        def normalized(mean: Any, variance: Any) -> Any:
            settings = [mean, variance, self.beta, self.gamma]
            settings = [x if x is None or is_last else tf.reshape(x, shape) for x in settings]
            return tf.nn.batch_normalization(inputs, *settings, self.epsilon)

        def inferred() -> Any:
            return normalized(self.moving_mean.read_value(), self.moving_variance.read_value())

        if training is False:
            return inferred()
        mean, variance = tf.nn.moments(inputs, axes)
        count = tf.cast(tf.size(inputs) // tf.size(mean), variance.dtype)
        followed = variance * (count / tf.maximum(count - 1, 1)) if self.unbiased else variance
        for moving, value in ((self.moving_mean, mean), (self.moving_variance, followed)):
            with tf.name_scope("AssignMovingAvg"):
                step = (moving - value) * (1 - self.momentum)
                self.add_update(moving.assign_sub(step, read_value=False))
        return tf_keras.backend.in_train_phase(normalized(mean, variance), inferred, training)


class EarlyBatchNorm(StandaloneBatchNorm):
    unbiased = False
