"""The old model as its clients saw it, and where in it the port belongs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfparity.checking.rig import Rig
from tfparity.errors import InputError
from tfparity.graph.inputs import key_of
from tfparity.graph.original import Served
from tfparity.graph.parts import free_name
from tfparity.graph.runner import GraphRunner
from tfparity.graph.safety import placeholder_name


@dataclass
class Service:
    """Tensors are named as in `runner`."""

    runner: GraphRunner
    signatures: dict[str, Any]
    inputs: list[str]  # the check's, in its order
    outputs: list[str]
    settings: dict[str, Any]  # the values that inference was checked with
    served: Served | None


def open_service(rig: Rig) -> Service:
    checked, served = rig.old.runner, rig.old.runner.model.served
    inputs, outputs = rig.old.ends.inputs, rig.setup.outputs
    if served is None or not served.signatures:
        signatures = {"serving_default": _default_signature(rig)}
        return Service(checked, signatures, inputs, outputs, {}, None)
    runner = GraphRunner(served.model)
    uncut = {f"{placeholder_name(tensor)}:0": tensor for tensor in checked.cuts}

    def as_saved(tensor: str) -> str:
        tensor = uncut.get(tensor, tensor)
        if served.names and tensor not in served.names:
            raise InputError(f"--export needs the whole Keras model, and {tensor} is inside it")
        return runner.find(served.names.get(tensor, tensor))

    signatures = {name: _found(runner, name, each) for name, each in served.signatures.items()}
    settings = {tensor: value for tensor, value in rig.setup.feeds.items() if not served.names}
    ends = [list(map(as_saved, tensors)) for tensors in (inputs, outputs)]
    return Service(runner, signatures, ends[0], ends[1], settings, served)


def tensors_of(infos: Any) -> dict[str, str]:
    return {key: info.name for key, info in sorted(infos.items())}


def _found(runner: GraphRunner, name: str, saved: Any) -> Any:
    """A copy of the signature. Where it fed the end of an input pipeline, it has a placeholder."""
    signature = type(saved)()
    signature.CopyFrom(saved)
    for key, info in (*signature.inputs.items(), *signature.outputs.items()):
        if not info.name:
            raise InputError(f"cannot export the signature {name}: {key} is sparse or ragged")
        info.name = runner.find(info.name)
    return signature


def _default_signature(rig: Rig) -> Any:
    runner, model, structure = rig.old.runner, rig.old.runner.model, rig.trace.structure
    inputs, outputs = rig.old.ends.inputs, rig.setup.outputs
    own = sorted(structure) if isinstance(structure, dict) else []
    if len(own) != len(outputs):
        own = [f"output_{index}" for index in range(len(outputs))]
    signature = tf.compat.v1.saved_model.build_signature_def(
        method_name=tf.saved_model.PREDICT_METHOD_NAME
    )
    _describe(
        signature.inputs,
        runner,
        inputs,
        [key_of(runner, t) for t in inputs],
        model.signature_inputs,
    )
    _describe(signature.outputs, runner, outputs, own, model.signature_outputs)
    return signature


def _describe(
    infos: Any,
    runner: GraphRunner,
    tensors: Sequence[str],
    keys: Sequence[str],
    declared: dict[str, str],
) -> None:
    taken, known = set[str](), {tensor: key for key, tensor in declared.items()}
    for tensor, key in zip(tensors, keys, strict=True):
        info = infos[free_name(known.get(tensor, key), taken)]
        info.name, info.dtype = tensor, runner.dtype(tensor).as_datatype_enum
        info.tensor_shape.CopyFrom(tf.TensorShape(runner.shape(tensor)).as_proto())
