"""Ports of `tf1/images.py`. The defaults are right; `mistakes.py` overrides them one at a time."""

import keras
import tensorflow as tf
from keras import layers, losses, ops, optimizers

from tfparity import compat


class LayersCnn(keras.Model):
    def __init__(self, norm, pool, channels_first, drop, last):
        super().__init__()
        self.classify = layers.Dense(3, last, name="classify")
        self.drop = layers.Dropout(drop, name="drop")
        self.features = layers.Dense(12, "relu", name="features")
        self.flat = layers.Flatten(name="flat")
        self.shapes = layers.Conv2D(4, 2, activation="relu", name="shapes")
        self.shrink = pool(2, name="shrink")
        self.norm = norm(momentum=0.9, name="norm")
        self.edges = layers.Conv2D(4, 3, padding="same", use_bias=False, name="edges")
        self.channels_first = channels_first

    def call(self, pixels, training=False):
        x = self.edges(tf.reshape(pixels, [-1, 8, 8, 1]))
        x = self.shapes(self.shrink(tf.nn.relu(self.norm(x, training=training))))
        if self.channels_first:
            x = tf.transpose(x, [0, 3, 1, 2])
        return self.classify(self.drop(self.features(self.flat(x)), training=training))


def layers_cnn(
    norm=compat.BatchNormalization,
    pool=layers.MaxPooling2D,
    channels_first=False,
    drop=0.3,
    last=None,
    rate=0.002,
    epsilon=1e-8,
    frozen=False,
):
    model = LayersCnn(norm, pool, channels_first, drop, last)
    model.shapes.trainable = not frozen
    model.compile(
        optimizers.Adam(rate, epsilon=epsilon),
        losses.SparseCategoricalCrossentropy(from_logits=last is None),
    )
    return model


@keras.saving.register_keras_serializable("corpus")
class SmoothedCrossentropy(losses.CategoricalCrossentropy):
    def call(self, labels, logits):
        one_hot = ops.one_hot(ops.cast(ops.reshape(labels, [-1]), "int32"), logits.shape[-1])
        return super().call(one_hot, logits)


def slim_resnet(
    skip=True,
    stem_padding="same",
    momentum=0.95,
    scale=False,
    l2=0.005,
    smoothing=0.1,
    optimizer=compat.Momentum,
    last_relu=False,
):
    def block(x, name, relu=True, padding="same"):
        penalty = keras.regularizers.L2(l2)
        x = layers.Conv2D(
            4, 3, padding=padding, use_bias=False, kernel_regularizer=penalty, name=name
        )(x)
        x = compat.BatchNormalization(
            momentum=momentum, epsilon=1e-5, scale=scale, name=f"{name}_norm"
        )(x)
        return layers.ReLU(name=f"{name}_relu")(x) if relu else x

    images = keras.Input([6, 6, 3])
    stem = block(images, "stem", padding=stem_padding)
    x = block(block(stem, "inner"), "outer", relu=last_relu)
    x = layers.ReLU(name="merged")(layers.Add(name="skip")([stem, x]) if skip else x)
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    model = keras.Model(images, layers.Dense(5, name="head")(x))
    schedule = optimizers.schedules.PiecewiseConstantDecay([1, 31], [0.1, 0.05, 0.005])
    model.compile(
        optimizer(schedule, momentum=0.9),
        SmoothedCrossentropy(from_logits=True, label_smoothing=smoothing),
    )
    return model


def mobilenet(rescale=True, ceiling=6.0, epsilon=0.001, pad_both_sides=False, softmaxes=1):
    def normalized(conv):
        norm = layers.BatchNormalization(epsilon=epsilon, name=f"{conv.name}_bn")
        return [conv, norm, layers.ReLU(ceiling, name=f"{conv.name}_relu")]

    padding = "valid" if pad_both_sides else "same"
    return keras.Sequential(
        [
            keras.Input([8, 8, 3]),
            *([layers.Rescaling(2.0, -1.0, name="rescale")] if rescale else []),
            *([layers.ZeroPadding2D(1, name="pad")] if pad_both_sides else []),
            *normalized(layers.Conv2D(4, 3, 2, padding, use_bias=False, name="stem")),
            *normalized(layers.DepthwiseConv2D(3, 1, "same", 2, use_bias=False, name="spatial")),
            *normalized(layers.Conv2D(6, 1, use_bias=False, name="mix")),
            layers.AveragePooling2D(2, name="pool"),
            layers.Flatten(name="flat"),
            layers.Dense(4, "softmax", name="head"),
            *([layers.Softmax(name="again")] if softmaxes == 2 else []),
        ]
    )


def autoencoder(resize=compat.Resizing, activation="tanh", epsilon=1e-8, rate=1.0, loss="mse"):
    model = keras.Sequential(
        [
            layers.Conv2D(3, 3, 2, "same", activation="leaky_relu", name="down_1"),
            layers.Conv2D(3, 3, 2, "same", activation="leaky_relu", name="down_2"),
            layers.Conv2DTranspose(3, 3, 2, "same", activation=activation, name="up"),
            resize(8, 8, name="stretch"),
            layers.Conv2D(1, 3, padding="same", activation="sigmoid", name="pixels"),
        ]
    )
    model.compile(optimizers.Adadelta(rate, epsilon=epsilon), loss)
    return model


def segmenter(last_axis_only=False, skip_first=False, frozen=True, optimizer=compat.RMSProp):
    image = keras.Input([6, 6, 2])
    fine = layers.Conv2D(4, 3, 1, "same", activation="relu", trainable=not frozen, name="encoder")(
        image
    )
    x = layers.Conv2D(4, 3, padding="same", name="middle")(layers.MaxPooling2D(name="pool")(fine))
    if last_axis_only:
        x = layers.LayerNormalization(epsilon=1e-12, name="norm")(x)
    else:
        x = layers.GroupNormalization(groups=1, epsilon=1e-12, name="norm")(x)
    x = layers.UpSampling2D(name="double")(layers.ReLU(name="relu")(x))
    x = layers.Concatenate(name="join")([fine, x] if skip_first else [x, fine])
    model = keras.Model(image, layers.Conv2D(3, 1, name="classes")(x))
    model.compile(
        optimizer(0.01, epsilon=1e-10), losses.SparseCategoricalCrossentropy(from_logits=True)
    )
    return model
