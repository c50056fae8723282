"""The preprocessing of `data/`, in TensorFlow ops, for an exported model."""

import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from tfparity.data.pixels import ROUNDING, Shape
from tfparity.data.schema import ImageSchema, Schema, TableSchema
from tfparity.data.sheet import PADDING
from tfparity.data.spellings import RESPACINGS, WHOLE_NUMBER, other_spellings
from tfparity.data.tones import BYTE, LUMA

EDGES = "^[{0}]+|[{0}]+$".format("".join(rf"\x{{{ord(c):x}}}" for c in PADDING))


def archive_of(model: keras.Model, schema: Schema) -> Any:
    """A SavedModel to be written. Its first endpoint is also `serving_default`."""
    archive = keras.export.ExportArchive()
    archive.track(model)

    def add(name: str, prepare: Callable[[Any], Any], signature: Any) -> None:
        def serve(inputs: Any) -> dict[str, tf.Tensor]:
            probabilities = model.predict_step(prepare(inputs))
            best = tf.gather(tf.constant(schema.classes), tf.argmax(probabilities, axis=1))
            return {"class": best, "probabilities": probabilities}

        archive.add_endpoint(name, serve, [signature])

    if isinstance(schema, ImageSchema):
        for name, dtype in [("serve", tf.uint8), ("serve_floats", tf.float32)]:
            spec = tf.TensorSpec([None] * 4, dtype, "images")
            add(name, lambda images: fitted(images, schema.shape, schema.tones.ground), spec)
    else:
        dtypes = {column.key: tf.float32 for column in schema.numbers}
        dtypes |= {column.key: tf.string for column in schema.categories}
        specs = {key: tf.TensorSpec([None], dtype, key) for key, dtype in dtypes.items()}
        add("serve", lambda columns: respelt(columns, schema), specs)
    return archive


def fitted(images: tf.Tensor, shape: Shape, ground: int = BYTE) -> tf.Tensor:
    """`data.pixels.fitted` for a batch, and then the scaling to 0 to 1."""
    white = 255.0 if images.dtype == tf.uint8 else 1.0
    pixels, channels = tf.cast(images, tf.float32), tf.shape(images)[3]
    tf.debugging.Assert((channels >= 1) & (channels <= 4), ["images need 1 to 4 channels, last"])
    if white == 1:
        in_range = tf.reduce_all((pixels >= 0) & (pixels <= 1))
        tf.debugging.Assert(in_range, ["float pixels must lie between 0 and 1"])

    def on_ground() -> tf.Tensor:
        opacity = pixels[..., -1:] / white
        return pixels[..., :-1] * opacity + white * ground / BYTE * (1 - opacity)

    opaque = tf.cond(channels % 2 == 0, on_ground, lambda: pixels)
    result = resized = tf.image.resize(opaque, shape[:2], antialias=True)
    if shape[2] == 1:
        result = tf.cond(
            channels >= 3, lambda: tf.reduce_sum(resized * LUMA, 3, True), lambda: resized
        )
    if white == 255:
        result = tf.floor(result + ROUNDING) / white
    return tf.broadcast_to(result, [tf.shape(images)[0], *shape])


def respelt(columns: Mapping[str, tf.Tensor], schema: TableSchema) -> dict[str, tf.Tensor]:
    """`data.spellings.look_up`: each category in the vocabulary's spelling, or ""."""
    result = dict(columns)
    for column in schema.categories:
        cells = columns[column.key]
        for pattern, replacement in RESPACINGS.items() if schema.plain_spaces else []:
            cells = tf.strings.regex_replace(cells, pattern, replacement)
        cleaned = tf.strings.regex_replace(cells, EDGES, "")
        folded = tf.strings.regex_replace(tf.strings.lower(cleaned, "utf-8"), WHOLE_NUMBER, r"\1")
        exact = translated(cleaned, {entry: entry for entry in column.vocabulary})
        other = translated(folded, other_spellings(column.vocabulary))
        result[column.key] = tf.where(exact != "", exact, other)
    return result


def translated(values: tf.Tensor, entries: dict[str, str]) -> tf.Tensor:
    # TensorFlow cannot compose accents, so both forms are listed.
    entries = entries | {unicodedata.normalize("NFD", key): entry for key, entry in entries.items()}
    matches = tf.cast(values[:, None] == tf.constant(list(entries), tf.string), tf.int32)
    places = tf.reduce_sum(matches * tf.range(1, len(entries) + 1), axis=1)  # 0 without a match
    return tf.gather(tf.constant(["", *entries.values()]), places)
