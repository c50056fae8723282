"""Rebuild a SavedModel from Keras's metadata, for the training that its signature does not show.

The signature's graph stays the authority: a rebuilt model that answers otherwise is dropped.
"""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity._internals.keras2 import SavedMetadata
from tfparity.errors import InputError
from tfparity.graph.flow import Array
from tfparity.graph.inputs import describe_input
from tfparity.graph.original import Original
from tfparity.graph.runner import GraphRunner
from tfparity.sources import protos
from tfparity.sources.keras2.building import from_config
from tfparity.sources.keras2.decoding import decode, is_network
from tfparity.sources.keras2.stand_ins import Functions, StandIn
from tfparity.sources.keras2.tracing import trace
from tfparity.sources.keras2.tracked import Tracked
from tfparity.sources.keras2.versions import Version
from tfparity.sources.keras2.vocabularies import add_vocabularies

SCALES = (1.0, -30.0, 1000.0)  # a signature may clip what it is given
OPEN_SIZE = 32


def with_training(
    served: Original, meta: Any, saved: Mapping[str, Array], path: Path, objects: Any
) -> Original:
    """The rebuilt model, or else `served` with a note that says why."""
    try:
        model = _rebuilt(served, meta, saved, path, objects)
        names = _same_answers(served, model)
    except InputError as error:
        if objects is not None:
            raise
        served.notes.append(f"only inference is checked and carried, from the signature: {error}")
        return served
    assert served.served
    model.served, served.served.names = served.served, names
    keys = {
        tensor: key for key, tensor in (served.signature_inputs | served.signature_outputs).items()
    }
    keys |= {tensor: key for key, tensor in served.signature_inputs.items()}
    model.signature_inputs = {keys[names[t]]: t for t in model.signature_inputs.values()}
    model.signature_outputs = {keys[names[t]]: t for t in model.signature_outputs.values()}
    return model


def _rebuilt(
    served: Original, meta: Any, saved: Mapping[str, Array], path: Path, objects: Any
) -> Original:
    nodes = meta.object_graph_def.nodes
    texts = {index: node.user_object.metadata for index, node in enumerate(nodes)}
    if path.exists():
        listed = protos.parse(path, SavedMetadata(), "Keras's metadata").nodes
        texts = {node.node_id: node.metadata for node in listed}
    described = {index: decode(text, path) for index, text in texts.items() if text}
    if not isinstance(root := described.get(0), dict):
        raise InputError("its root is not a Keras model")
    version = Version(str(root.get("keras_version", "")))
    functions = Functions(meta, Tracked(saved, path.parent))

    def place(names: tuple[str, ...]) -> int:
        index = 0
        for name in names if is_network(root) else ():
            children = functions.children(index).values()
            found = (i for i in children if described.get(i, {}).get("name") == name)
            if (index := next(found, -1)) < 0:
                raise InputError(f"it did not save the layer {name}")
        return index

    def stand_in(names: tuple[str, ...]) -> dict[str, Any]:
        config = {"name": names[-1], "functions": functions, "index": place(names)}
        return {"class_name": "StandIn", "config": config}

    add_vocabularies(root, lambda names, _: functions.vocabulary(place(names)))
    config = root if is_network(root) else _around(root, served)
    if root.get("build_input_shape") and is_network(root):
        config = root | {"build_config": {"input_shape": root["build_input_shape"]}}
    build = from_config(
        config, root.get("training_config"), version, stand_in, {"StandIn": StandIn}
    )
    return trace("Keras 2 SavedModel", build, functions.tracked, version, objects)


def _around(root: Mapping[str, Any], served: Original) -> dict[str, Any]:
    """A functional model whose one layer is a subclassed model."""
    name, nodes = root.get("name", "model"), {node.name: node for node in served.graph_def.node}
    layers: list[dict[str, Any]] = []
    for key, tensor in served.signature_inputs.items():
        attr = nodes[tensor.partition(":")[0]].attr
        shape = [dim.size if dim.size >= 0 else None for dim in attr["shape"].shape.dim]
        config = {
            "name": key,
            "batch_input_shape": shape,
            "dtype": tf.as_dtype(attr["dtype"].type).name,
        }
        layers.append(
            {"class_name": "InputLayer", "name": key, "config": config, "inbound_nodes": []}
        )
    inputs = [[key, 0, 0] for key in served.signature_inputs]
    call = {"class_name": "<subclassed>", "name": name, "inbound_nodes": [inputs]}
    outputs = {key: [name, 0, index] for index, key in enumerate(served.signature_outputs)}
    config = {"name": "functional", "layers": [*layers, call], "input_layers": inputs}
    return {"class_name": "Functional", "config": config | {"output_layers": outputs}}


def _same_answers(served: Original, model: Original) -> dict[str, str]:
    """The signature's tensor for each of the rebuilt model's inputs and outputs."""
    names = _paired(model.signature_inputs, served.signature_inputs)
    outputs = _paired(model.signature_outputs, served.signature_outputs)
    random = np.random.default_rng(0)
    with closing(GraphRunner(served)) as old, closing(GraphRunner(model)) as new:
        for scale in SCALES:
            feeds = {tensor: _sample(new, tensor, random, scale) for tensor in names}
            ours = new.run(list(outputs), feeds, model.values)
            theirs = old.run(
                list(outputs.values()), {names[t]: x for t, x in feeds.items()}, served.values
            )
            if not all(_close(ours[tensor], theirs[other]) for tensor, other in outputs.items()):
                raise InputError("the layers in Keras's metadata compute something else")
    return names | outputs


def _paired(ours: Mapping[str, str], theirs: Mapping[str, str]) -> dict[str, str]:
    if len(ours) == len(theirs) == 1:
        return dict(zip(ours.values(), theirs.values(), strict=True))
    if ours.keys() != theirs.keys():
        raise InputError("the signature is not that of the Keras model")
    return {tensor: theirs[key] for key, tensor in ours.items()}


def _sample(runner: GraphRunner, tensor: str, random: np.random.Generator, scale: float) -> Array:
    spec = describe_input(runner, tensor)
    shape = [size or (OPEN_SIZE if axis else 2) for axis, size in enumerate(spec.shape or ())]
    if spec.kind == "text":
        return random.choice(["", "a", "the cat", "B, c!"], shape).astype(object)
    if spec.kind == "values":
        return (scale * random.random(shape)).astype(spec.dtype)
    return random.integers(min(spec.limit, 4 if scale < 0 else spec.limit), size=shape).astype(
        spec.dtype
    )


def _close(ours: Array, theirs: Array) -> bool:
    """The same ops, but for their order and fusion."""
    if ours.shape != theirs.shape or ours.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    size = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    return np.allclose(ours, theirs, rtol=1e-4, atol=1e-4 * size, equal_nan=True)
