"""Build a Keras 2 model in a graph of its own, as TF1 did, and keep that graph."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import numpy as np
import tensorflow as tf
import tf_keras

from tfparity._internals.keras2 import plain_tracing
from tfparity.errors import InputError
from tfparity.graph import limits
from tfparity.graph.editing import Editor
from tfparity.graph.flow import VARIABLES, Array
from tfparity.graph.original import Original
from tfparity.graph.parts import needed_for, part_of, with_fillers
from tfparity.sources.inlining import inline_calls
from tfparity.sources.keras2.calls import layer_calls
from tfparity.sources.keras2.losses import Untrainable
from tfparity.sources.keras2.objects import Objects, explained
from tfparity.sources.keras2.quirks import (
    AUGMENTING,
    Augments,
    adapted_weights,
    fix_adapted_statistics,
    freeze_as_trained,
    version_notes,
)
from tfparity.sources.keras2.training import Step, add_step
from tfparity.sources.keras2.versions import Version
from tfparity.sources.keras2.weights import MISMATCHED, Pairs, Weights


@dataclass
class Built:
    model: Any
    training: Mapping[str, Any] | None  # as Keras's `training_config`
    untrainable: str | None = None
    notes: list[str] = field(default_factory=list)


type Build = Callable[[Objects, ExitStack], Built]


def trace(kind: str, build: Build, weights: Weights, version: Version, supplied: Any) -> Original:
    try:
        return _trace(kind, build, weights, version, supplied, trains=True)
    except Augments as augments:
        model = _trace(kind, build, weights, version, supplied, trains=False)
        model.notes.append(
            f"only inference is checked and carried: in training, {augments} draws random numbers "
            "in a way that Keras 3 does not"
        )
        return model


def _trace(
    kind: str, build: Build, weights: Weights, version: Version, supplied: Any, *, trains: bool
) -> Original:
    with ExitStack() as undo:
        graph = undo.enter_context(_old_graph(version, trains=trains))
        objects = Objects(supplied, undo)
        with explained("building the Keras 2 model"):
            built = build(objects, undo)
            if not all(isinstance(weight, tf.Variable) for weight in built.model.weights):
                raise InputError("a lookup layer has no vocabulary: give it one, with --old-model")
            pairs = adapted_weights(built.model, weights.of_model(built.model), version)
        model = built.model
        _require_filled(model, pairs)
        freeze_as_trained(model, weights)
        outputs = dict(zip(_keys(model.output, model.output_names), model.outputs, strict=True))
        extras = _of_this_call(model, model.losses), _of_this_call(model, model.updates)
        step = None
        if built.training and trains:
            step = _try_step(built, outputs, extras, version, weights, objects)
        ends = _with_state_updates(model, outputs, extras[1])
        inputs = dict(zip(_keys(model.input, model.input_names), model.inputs, strict=True))
        original = Original(kind, graph.as_graph_def(add_shapes=False), {}, notes=built.notes)
        original.version = f"Keras {version.text or '2'}"
        original.signature_inputs = {key: tensor.name for key, tensor in inputs.items()}
        original.signature_outputs = {key: tensor.name for key, tensor in ends.items()}
        original.collections["trainable_variables"] = [v.name for v in model.trainable_weights]
        if step:
            original.collections |= {"train_op": [step.op.name], "losses": [step.loss.name]}
            original.compiled = step.compiled
        fix_adapted_statistics(original.graph_def, model, pairs)
        _finish(original, graph, pairs, (step and step.state) or [])
        live = {node.name for node in original.graph_def.node}
        original.calls = list(layer_calls(model.layers, live))
        original.notes += version_notes(model, version, trains=step is not None)
        return original


@contextmanager
def _old_graph(version: Version, *, trains: bool) -> Iterator[Any]:
    """With TF1's loops and branches, one switch for the mode, and the layers of that version."""
    with ExitStack() as undo, tf.Graph().as_default() as graph:
        if tf.compat.v1.control_flow_v2_enabled():
            undo.callback(tf.compat.v1.enable_control_flow_v2)
            tf.compat.v1.disable_control_flow_v2()
        undo.enter_context(warnings.catch_warnings(action="ignore"))  # of names that are old
        undo.enter_context(patch.object(tf.get_logger(), "disabled", True))
        undo.enter_context(patch.dict(vars(tf_keras.layers), version.classes()))
        # The switch is made here, outside the scope of any layer.
        undo.enter_context(plain_tracing(tf_keras.backend.learning_phase() if trains else False))
        for layer in AUGMENTING if trains else ():
            undo.enter_context(patch.object(layer, "call", Augments.refuse))
        yield graph


def _keys(structure: Any, names: Sequence[str]) -> list[str]:
    is_flat_dict = isinstance(structure, dict) and len(structure) == len(names)
    return sorted(structure) if is_flat_dict else list(names)


def _require_filled(model: Any, pairs: Pairs) -> None:
    filled = {variable.name for variable, _ in pairs}
    metrics = {variable.name for metric in model.metrics for variable in metric.weights}
    if missing := [v.op.name for v in model.weights if v.name not in filled | metrics]:
        raise InputError(f"{MISMATCHED}: the file has nothing for {missing[0]}")
    for variable, array in pairs:
        if tuple(variable.shape) != array.shape or array.dtype.kind not in "fiub":
            raise InputError(
                f"{MISMATCHED}: {variable.op.name} has shape {variable.shape}, and the file "
                f"{array.shape} of {array.dtype}"
            )


def _of_this_call(model: Any, items: Sequence[Any]) -> list[Any]:
    """A nested model also has losses and updates from the call on its own inputs."""
    graph, inputs = tf.compat.v1.get_default_graph(), {tensor.op for tensor in model.inputs}
    queue = [op for op in graph.get_operations() if op.type == "Placeholder" and op not in inputs]
    foreign = set(queue)
    for op in queue:
        readers = {reader for tensor in op.outputs for reader in tensor.consumers()} - foreign
        foreign |= readers
        queue += readers
    unique = {item.name: item for item in items}.values()
    return [item for item in unique if getattr(item, "op", item) not in foreign]


def _try_step(built: Built, *arguments: Any) -> Step | None:
    """Inference does not depend on it, so a step that cannot be built only costs a note."""
    outputs, extras, *rest = arguments
    try:
        if built.untrainable:
            raise Untrainable(built.untrainable)
        with explained("building its step"):
            try:
                step = add_step(built.model, outputs, extras, built.training or {}, *rest)
            except Untrainable as error:
                raise InputError(str(error)) from None
    except (Untrainable, InputError) as error:
        built.notes.append(f"training is neither checked nor carried: {error}")
        return None
    if step.state is None:
        built.notes.append(
            "training is neither checked nor carried: the saved state of the optimizer does not "
            "fit the weights that the file marks as trainable"
        )
        return None
    if not step.state:
        built.notes.append("the file has no state of its optimizer, which starts afresh")
    return step


def _with_state_updates(model: Any, outputs: dict[str, Any], updates: list[Any]) -> dict[str, Any]:
    """A stateful RNN moves on in inference too."""
    own = {update.name for update in updates}
    moves = [update for update in model.state_updates if update.name in own]
    with tf.control_dependencies(moves):
        return {key: tf.identity(x, key) if moves else x for key, x in outputs.items()}


def _finish(original: Original, graph: Any, weights: Pairs, state: Pairs) -> None:
    """Keep what the outputs and the train op need, and give each variable a value."""
    graph_def = original.graph_def
    ends = [*original.signature_inputs.values(), *original.signature_outputs.values()]
    ends += [name for names in original.collections.values() for name in names]
    if any(node.op.endswith("PartitionedCall") for node in graph_def.node):
        graph_def = part_of(graph_def, with_fillers(graph_def, needed_for(graph_def, ends)))
        inline_calls(graph_def)
    graph_def = part_of(graph_def, with_fillers(graph_def, needed_for(graph_def, ends)))
    names = [node.name for node in graph_def.node if node.op in VARIABLES]
    saved = {v.op.name: array.astype(v.dtype.as_numpy_dtype) for v, array in weights + state}
    own = {variable.op.name for variable, _ in weights}
    starts = _starts(graph, [name for name in names if name not in own])
    original.values = {name: saved[name] if name in saved else starts[name] for name in names}
    for name, start in starts.items():
        _add_initializer(graph_def, name, start)
    limits.require_modest_constants(graph_def, original.values)
    original.graph_def = graph_def


def _starts(graph: Any, names: list[str]) -> dict[str, Array]:
    """What the optimizer's variables, and an RNN's states, hold at first."""
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    with tf.compat.v1.Session(graph=graph, config=config) as session:
        writes = {}
        for name in names:
            readers = graph.get_operation_by_name(name).outputs[0].consumers()
            writes[name] = next(op for op in readers if re.search(r"/Assign(_\d+)?$", op.name))
        # A scheduled rate starts from the step count, so counts are set first.
        session.run([op for op in writes.values() if op.inputs[1].dtype.is_integer])
        starts = session.run({name: op.inputs[1] for name, op in writes.items()})
    return {name: np.asarray(value) for name, value in starts.items()}


def _add_initializer(graph_def: Any, name: str, start: Array) -> None:
    dtype, editor = tf.as_dtype(start.dtype), Editor(graph_def.node, in_function=False)
    value = editor.constant(f"{name}/Initializer/start", start.flat[0], dtype)
    shape = editor.constant(f"{name}/Initializer/shape", np.array(start.shape, "int32"), tf.int32)
    filled = editor.add(f"{name}/Initializer/Fill", "Fill", [shape, value], T=dtype)
    editor.add(f"{name}/Assign", "AssignVariableOp", [name, filled], dtype=dtype)
