"""Confirm a wrong setting by applying the right one: call the layer again, and look for a twin."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity._internals.layers import sublayers
from tfparity.checking.report import Finding
from tfparity.diagnosis.divergence import Divergence
from tfparity.diagnosis.rules.evidence import at_call, changed
from tfparity.diagnosis.rules.hypotheses import MAKERS, Hypothesis, activations
from tfparity.ports.tracing import Call

Repair = AbstractContextManager[None]
MOST_PARTS = 8  # a layer with more inside is a block, whose parts are suspects themselves


def confirm_setting(d: Divergence) -> tuple[Finding, Repair | None] | None:
    for call in dict.fromkeys([*d.suspects[:3], *([d.last_sound] if d.last_sound else [])]):
        # The layer before the place can only be at fault by lacking its activation.
        makers = MAKERS if call in d.suspects else [activations]
        if found := _confirm(d, call, makers, partial(_call_layer, d, call)):
            return found
    # TF1 runs stacked cells in one loop, which hides all but the last one's output.
    if not d.training and any(map(d.tf1.flow.in_loop, d.tf1.ops)):
        stack = [
            call
            for call in d.trace.calls
            if isinstance(call.layer, keras.layers.RNN)
            and d.trace.flow[call.outputs[0]].name not in d.matching.sound
        ]
        for call in stack[:3] if len(stack) > 1 else ():
            if found := _confirm(d, call, MAKERS, partial(_call_model, d)):
                return found
    return None


def _confirm(
    d: Divergence, call: Call, makers: list[Any], run: Callable[[Hypothesis], Any]
) -> tuple[Finding, Repair | None] | None:
    parts = [call.layer, *sublayers(call.layer, recursive=True)]
    for maker in makers if len(parts) <= MOST_PARTS else ():
        confirmed: dict[str, Hypothesis] = {}
        for hypothesis in maker(d, call, parts):
            if twin := _try(d, parts, hypothesis, run):
                confirmed.setdefault(twin, hypothesis)
                # A sigmoid may be only a step towards silu, so every activation is tried.
                if maker is not activations or len(parts) > 1:
                    break
        if confirmed:
            flow = d.tf1.flow
            twin = max(confirmed, key=lambda tensor: flow.position[flow[tensor].name])
            best = confirmed[twin]
            repair = None if best.arguments else changed(parts, best.settings)
            return at_call(d, call, best.cause, best.fix, best.difference, twin), repair
    return None


def _try(
    d: Divergence, parts: list[Any], hypothesis: Hypothesis, run: Callable[[Hypothesis], Any]
) -> str | None:
    try:
        with changed(parts, hypothesis.settings):
            output = np.asarray(keras.tree.flatten(run(hypothesis))[0])
    except Exception:  # most settings do not suit most layers, and the layer is the user's code
        return None
    finally:
        if any(part.non_trainable_weights for part in parts):
            d.rig.port.forget(trained=False)
            d.rig.load(d.expected.state)
    return d.explains(output)


def _call_layer(d: Divergence, call: Call, hypothesis: Hypothesis) -> Any:
    def value(item: Any) -> Any:
        return tf.identity(d.result.tensors[item.name]) if tf.is_symbolic_tensor(item) else item

    args, kwargs = keras.tree.map_structure(value, [call.args, call.kwargs | hypothesis.arguments])
    return call.layer(*args, **kwargs)


def _call_model(d: Divergence, hypothesis: Hypothesis) -> Any:
    signature = d.rig.setup.signature
    tensors = [tf.constant(array) for array in signature.select(d.expected.batch.inputs)]
    return signature.call(d.rig.port.model, tensors, training=False)
