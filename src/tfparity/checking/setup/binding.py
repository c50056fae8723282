"""Bind the port to the old graph's inputs, and give the graph's settings their values."""

from collections.abc import Mapping
from contextlib import ExitStack
from copy import replace
from typing import Any

import numpy as np

from tfparity.checking.options import Options, by_name
from tfparity.checking.port_runner import PortRunner
from tfparity.checking.rig import Old, Rig, Setup
from tfparity.checking.samples import user_data
from tfparity.checking.samples.batches import Generator
from tfparity.checking.setup.derived import with_inference_mode
from tfparity.checking.setup.old import open_old, open_runner
from tfparity.checking.setup.proportions import in_proportion
from tfparity.checking.verdict import Verdict
from tfparity.errors import InputError
from tfparity.graph import modes
from tfparity.graph.flow import Array
from tfparity.graph.inputs import describe_input, fixed_rows, key_of
from tfparity.graph.original import Original
from tfparity.graph.runner import TooSlowError
from tfparity.ports.calling import declared_signature, probe_signature
from tfparity.ports.port import Port, find_builder


def open_rig(
    model: Original, port: Any, options: Options, undo: ExitStack, verdict: Verdict
) -> Rig:
    """A rig whose weights are not yet paired. `undo` closes it."""
    builder = find_builder(port)
    code = Port(builder)
    old = open_old(open_runner(model, options), options, undo, trained=code.weights * code.compiled)
    verdict.guesses += model.notes
    feeds = _inference_feeds(old, options, verdict)

    specs = [describe_input(old.runner, tensor) for tensor in old.ends.inputs]
    specs = in_proportion(old.runner, specs, old.ends.outputs, feeds, old.state)
    keys = _keys(old, options)
    signature = declared_signature(code.model, specs, keys)
    for spec in specs:
        if spec.shape is None and options.data is None:
            spec.shape = [None]
            verdict.guess(f"{spec.tensor} has no shape, so it is given one number a row")
    data = None
    if options.data is not None:
        labels = [tensor for tensor in old.ends.labels if tensor not in old.ends.inputs]
        data = user_data.read_data(options.data, specs, labels, keys)

    generator = Generator(old.runner, specs)
    rows = fixed_rows(specs)
    examples = user_data.next_batch(data, generator, rows or 2, "normal", 0).inputs
    if old.runner.widened and not _takes_rows(old, examples, feeds):
        rows, examples = 1, [array[:1] for array in examples]
    if signature is None:
        if rows is None and options.batch_size:
            examples = user_data.next_batch(data, generator, options.batch_size, "normal", 0).inputs
        keyed = isinstance(options.inputs, Mapping)
        code, signature = probe_signature(builder, code, specs, keys, examples, keyed=keyed)
    told = {specs[i].kind for i in signature.order}
    setup = Setup(
        generator=replace(generator, zero_is_padding=not told & {"lengths", "mask"}),
        data=data,
        rows=rows or options.batch_size,
        signature=signature,
        outputs=list(old.ends.outputs),
        row_counts=modes.row_counts(old.runner),
        feeds=feeds,
    )
    rig = Rig(old, PortRunner(code, undo), options, setup)
    return with_inference_mode(rig.using(any_rows=rig.trace.any_rows), verdict)


def _inference_feeds(old: Old, options: Options, verdict: Verdict) -> dict[str, Array]:
    given = modes.read_feeds(old.runner, by_name(options.feed))
    guessed, unknown = modes.complete_feeds(old.runner, old.ends.outputs, given, training=False)
    if unknown:
        tensor = unknown[0]
        raise InputError(f"the graph does not say what {tensor} is: pass --feed {tensor}=VALUE")
    for tensor, value in guessed.items():
        verdict.guess(f"--feed {tensor}={value}")
    return guessed | given


def _keys(old: Old, options: Options) -> list[str]:
    """The name that a port which takes a dict would have for each input."""
    if isinstance(options.inputs, Mapping):
        return list(options.inputs)
    signed = {tensor: key for key, tensor in old.runner.model.signature_inputs.items()}
    return [signed.get(tensor) or key_of(old.runner, tensor) for tensor in old.ends.inputs]


def _takes_rows(old: Old, examples: list[Array], feeds: dict[str, Array]) -> bool:
    """An input cut out of a graph for one example may, or may not, take a batch."""
    output, rows = old.ends.outputs[0], len(examples[0])
    given = dict.fromkeys(modes.row_counts(old.runner), np.asarray(rows))
    given |= dict(zip(old.ends.inputs, examples, strict=True))
    try:
        return len(old.runner.run([output], given | feeds, old.state)[output]) == rows
    except TooSlowError:
        raise
    except InputError:
        return False
