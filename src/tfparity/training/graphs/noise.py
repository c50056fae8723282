"""Uniform noise, and so dropout's masks, from the raw bits that XLA draws as TensorFlow does."""

from functools import partial

import tensorflow as tf

from tfparity.compat.dropout import FRACTIONS
from tfparity.training.graphs.replay import Rewrite, Values
from tfparity.training.graphs.safe_ops import PHILOX
from tfparity.training.graphs.traced import Traced

DEVICES_CHOICE = 3  # outside XLA, that is Philox


def portable_noise(step: Traced) -> list[Rewrite]:
    return [Rewrite([op], partial(_from_bits, op)) for op in step.ops if _is_uniform(op)]


def _is_uniform(op: tf.Operation) -> bool:
    return (
        op.type == "StatelessRandomUniformV2"
        and op.outputs[0].dtype == tf.float32
        and op.outputs[0].shape.is_fully_defined()
        and tf.get_static_value(op.inputs[3]) in (PHILOX, DEVICES_CHOICE)
    )


def _from_bits(op: tf.Operation, values: Values) -> None:
    (_, key, counter, _), [noise] = op.inputs, op.outputs
    bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=[noise.shape.num_elements()],
        key=values[key],
        counter=values[counter],
        alg=PHILOX,
        dtype=tf.uint32,
    )
    numerators = tf.cast(tf.bitwise.bitwise_and(bits, FRACTIONS - 1), tf.float32)
    values[noise] = tf.reshape(numerators * (1 / FRACTIONS), noise.shape)
