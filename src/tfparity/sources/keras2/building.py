"""The two ways to a Keras 2 model: from its config, or from the user's function."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import tensorflow as tf
import tf_keras

from tfparity._internals.keras2 import noting_compile
from tfparity.errors import InputError
from tfparity.sources.keras2.configs import StandIn, Vetter
from tfparity.sources.keras2.objects import Objects, find_builder
from tfparity.sources.keras2.quirks import SummedActivity
from tfparity.sources.keras2.tracing import Build, Built
from tfparity.sources.keras2.versions import Version


def from_config(
    config: Any,
    training: Any,
    version: Version,
    stand_in: StandIn | None = None,
    classes: Mapping[str, type] | None = None,
) -> Build:
    def build(objects: Objects, _: ExitStack) -> Built:
        vetter = Vetter(version, objects, stand_in)
        vetted = vetter.model(config)
        ours = {"SummedActivity": SummedActivity, **(classes or {})}
        known = version.classes() | vetter.classes | ours | objects.used
        with tf_keras.utils.custom_object_scope(known):
            model = tf_keras.layers.deserialize(vetted, use_legacy_format=True)
        if not model.inputs:
            raise InputError(
                "the file does not record the shape of the model's input. Build the model in a "
                "function that starts with an `Input`, and pass --old-model FILE.py:FUNCTION"
            )
        return Built(model, training, vetter.untrainable, list(vetter.notes))

    return build


def from_builder(builder: Any, training: Any, version: Version) -> Build:
    """`training` is the file's, and counts unless the function compiles the model."""

    def build(_: Objects, undo: ExitStack) -> Built:
        settings: dict[int, Any] = {}

        def note(
            model: Any, optimizer: Any = "rmsprop", loss: Any = None, *rest: Any, **named: Any
        ) -> None:
            others = dict(zip(("metrics", "loss_weights"), rest, strict=False))
            settings[id(model)] = {"optimizer_config": optimizer, "loss": loss, **others, **named}

        with noting_compile(note):
            model = find_builder(builder, undo)()
        if not isinstance(model, tf_keras.Model):
            kind = f"{type(model).__module__}.{type(model).__name__}"
            raise InputError(f"--old-model must give a model of Keras 2 (tf_keras), not {kind}")
        notes = []
        if version.classes():
            notes.append(f"the layers of --old-model have the defaults of Keras {version.text}")
        return Built(_called(model), settings.get(id(model), training), notes=notes)

    return build


def _called(model: Any) -> Any:
    """A subclassed model has no inputs of its own, but remembers those that it was built for."""
    inputs = model.inputs or []
    if inputs and all(tensor.op.type == "Placeholder" for tensor in inputs) and _is_wired(model):
        return model
    if spec := model.save_spec():
        specs = spec[0][0]
    elif shape := (model.get_build_config() or {}).get("input_shape"):
        specs = tf.TensorSpec(shape)
    else:
        raise InputError("the model of --old-model has no input: call it once on an `Input`")
    inputs = tf.nest.map_structure(lambda x: tf_keras.Input(x.shape[1:], dtype=x.dtype), specs)
    outputs = model(inputs)
    model.inputs, model.outputs = tf.nest.flatten(inputs), tf.nest.flatten(outputs)
    model.input_names = [tensor.op.name for tensor in model.inputs]
    model.output_names = [f"output_{i + 1}" for i in range(len(model.outputs))]
    return model


def _is_wired(model: Any) -> bool:
    return str(type(model).call.__module__).startswith("tf_keras.")
