"""`tf.image.resize_images`."""

from typing import Any, Literal

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfparity")
class Resizing(keras.Layer):
    """TF1's `tf.image.resize_images`, for [batch, height, width, channels].

    Along each axis, output pixel i is read at

        i * old / new                    or, with `align_corners`, i * (old - 1) / (new - 1)

    `bilinear` blends the pixels on either side. `nearest` rounds down, or with `align_corners` to
    the closest pixel. Stock `Resizing` reads at (i + 0.5) * old / new - 0.5, which shifts the
    picture by up to half a pixel.
    """

    def __init__(
        self,
        height: int,
        width: int,
        interpolation: Literal["bilinear", "nearest"] = "bilinear",
        align_corners: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if interpolation not in ("bilinear", "nearest"):
            raise ValueError(f"interpolation must be bilinear or nearest, not {interpolation!r}")
        if min(height, width) < 1:
            raise ValueError(f"height and width must be positive, not {height} and {width}")
        self.height, self.width = height, width
        self.interpolation, self.align_corners = interpolation, align_corners
        self.input_spec = keras.InputSpec(ndim=4)

    def call(self, images: tf.Tensor) -> tf.Tensor:
        # Gathers rather than TensorFlow's kernels, for which XLA has no nearest gradient.
        if self.interpolation == "bilinear":
            images = tf.cast(images, self.compute_dtype)
        resized = self._resize_axis(self._resize_axis(images, 2, self.width), 1, self.height)
        return tf.ensure_shape(resized, self.compute_output_shape(images.shape))

    def _resize_axis(self, images: tf.Tensor, axis: int, new: int) -> tf.Tensor:
        old = tf.shape(images)[axis]
        ends = int(self.align_corners and new > 1)
        # Rounded to float32 as in TF1's kernels, where the last bit can pick another pixel.
        scale = tf.cast(tf.cast(old - ends, tf.float64) / (new - ends), tf.float32)
        places = tf.range(new, dtype=tf.float32) * scale
        below = tf.floor(places)

        def pixels(whole_places: tf.Tensor) -> tf.Tensor:
            indices = tf.minimum(tf.cast(whole_places, tf.int32), old - 1)
            return tf.gather(images, indices, axis=axis)

        if self.interpolation == "nearest":
            round_up = self.align_corners & (places - below >= 0.5)
            return pixels(below + tf.cast(round_up, tf.float32))
        share = tf.reshape(tf.cast(places - below, images.dtype), [new] + [1] * (3 - axis))
        first = pixels(below)
        return first + (pixels(tf.math.ceil(places)) - first) * share

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, ...]:
        return (input_shape[0], self.height, self.width, input_shape[3])

    def get_config(self) -> dict[str, Any]:
        names = ("height", "width", "interpolation", "align_corners")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
