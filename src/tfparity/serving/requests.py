"""Make what a client would send to a signature."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfparity.checking.rig import Rig
from tfparity.checking.samples.batches import STYLES, Generator
from tfparity.errors import InputError
from tfparity.graph.endpoints import front_end
from tfparity.graph.features import Feature, features_of
from tfparity.graph.flow import Array
from tfparity.graph.inputs import InputSpec, describe_input
from tfparity.serving.service import Service

WITH_BLANKS = 3  # this request has "" and -1 as values, which the old model may refuse
IMAGE_DECODERS = ("DecodeJpeg", "DecodePng", "DecodeImage")


def request(rig: Rig, service: Service, tensors: Sequence[str], number: int) -> dict[str, Array]:
    """The check's own batch wherever the signature takes it, be it in `tf.Example`s."""
    batch = rig.batch(number, STYLES[number % len(STYLES)])
    known = dict(zip(service.inputs, batch.inputs, strict=True)) | service.settings
    rows = len(batch.inputs[0])
    known |= {tensor: np.asarray(rows) for tensor in rig.setup.row_counts}
    return {t: known[t] if t in known else _made(service, t, known, rows, number) for t in tensors}


def _made(service: Service, tensor: str, known: Mapping[str, Array], rows: int, seed: int) -> Array:
    runner, shape = service.runner, service.runner.shape(tensor)
    rows = 1 if shape == [] else (shape and shape[0]) or rows

    def generated(spec: InputSpec) -> Array:
        return Generator(runner, [spec]).make(rows, "normal", seed).inputs[0]

    if features := features_of(runner.flow, tensor):
        columns = {}
        for feature in features:
            mine = [
                x for t, x in known.items() if feature.tensors[-1] in _inputs_behind(service, t)
            ]
            kind = (
                "text"
                if feature.dtype == tf.string
                else "values"
                if feature.dtype.is_floating
                else "ids"
            )
            spec = InputSpec(feature.tensors[0], feature.dtype.as_numpy_dtype, feature.shape, kind)
            columns[feature.key] = mine[0] if mine else generated(spec)
        made = [_example(features, columns, row, seed) for row in range(rows)]
    elif decoded := front_end(runner, tensor):
        made = [_file(service, decoded, np.random.default_rng([seed, row])) for row in range(rows)]
    else:
        made = generated(describe_input(runner, tensor))  # type: ignore[assignment]
    array = np.asarray(made, runner.dtype(tensor).as_numpy_dtype)
    return array.reshape(()) if shape == [] else array


def _inputs_behind(service: Service, tensor: str) -> set[str]:
    """Up to the parser."""
    flow = service.runner.flow
    nodes = flow.walk([tensor], lambda node: [] if "Parse" in node.op else flow.prerequisites(node))
    return {tensor, *(name for node in nodes if "Parse" not in node.op for name in node.inputs)}


def _example(
    features: Sequence[Feature], columns: Mapping[str, Array], row: int, seed: int
) -> bytes:
    """Rows differ in their lengths, and in the optional features that they lack."""
    example = tf.train.Example()
    for place, feature in enumerate(features):
        values = np.ravel(columns[feature.key][row % len(columns[feature.key])]).tolist()
        if feature.optional and row and (row + place) % 3 == 0:
            continue
        if feature.sparse:
            values = [x for x in values if x != feature.padding][: 1 + row % 3]
            if seed == WITH_BLANKS and not feature.dtype.is_floating:
                values[:1] = [feature.padding]
        field = (
            "bytes"
            if feature.dtype == tf.string
            else "float"
            if feature.dtype.is_floating
            else "int64"
        )
        getattr(example.features.feature[feature.key], f"{field}_list").value.extend(values)
    return bytes(example.SerializeToString())


def _file(service: Service, decoded: str, random: np.random.Generator) -> bytes:
    decoder = service.runner.flow[decoded]
    if decoder.op not in IMAGE_DECODERS:
        raise InputError(
            f"cannot compare the export: there is no way to make input for {decoder.op}"
        )
    pixels = random.integers(256, size=(64, 64, 3), dtype=np.uint8)
    return bytes(tf.io.encode_jpeg(pixels).numpy())
