"""Check a port, then write it with the TF1 model's weights and optimizer state."""

from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfparity._internals.ops import eagerly
from tfparity.checking.options import Options, PathLike
from tfparity.checking.report import Report
from tfparity.errors import InputError
from tfparity.graph.original import Original
from tfparity.graph.training import shadows
from tfparity.memory import return_free_heap
from tfparity.ports.port import Port, find_builder
from tfparity.ports.saving import Destination
from tfparity.serving.export import Export
from tfparity.sources.files import read_model
from tfparity.tasks.check import compared
from tfparity.tasks.graphless import fill_without_graph


def convert(
    tf1_model: Any,
    port: Any,
    out: PathLike,
    *,
    overwrite: bool = False,
    export: PathLike | None = None,
    **options: Any,
) -> Report:
    """Check as `check` does and, if the models agree, write the port with TF1's state to `out`.

    The `.keras` file has the weights, the moving statistics and, for a compiled port, the
    optimizer's slots and step count. `report.written` is its path, or None if nothing was written,
    and `report.loading` says how to load it. `export` is a folder for a SavedModel that answers
    under the old model's signatures; `report.exported` says what it was compared in.
    """
    destination, settings = Destination(Path(out), overwrite), Options(**options)
    destination.require_free()
    exporter = None if export is None else Export(Path(export), overwrite)
    if exporter:
        exporter.require_free(destination.path)
    model = read_model(tf1_model, settings.objects, settings.old_model)
    if settings.ema is None and shadows(model.values):
        raise InputError(
            "the TF1 model has moving averages of its weights. Pass --ema to take them, as for "
            "inference, or --no-ema to take the weights themselves, as for further training"
        )
    if model.graph_def is not None:
        return _convert_checked(model, port, settings, destination, exporter)
    if exporter:
        raise InputError("--export needs the old model's graph, to compare the export with")
    return _convert_by_map(model, port, settings, destination)


def _convert_by_map(
    model: Original, port: Any, options: Options, destination: Destination
) -> Report:
    with eagerly(), ExitStack() as undo:
        filled = Port(find_builder(port))
        report = fill_without_graph(model, filled, options, undo)
        if not report.findings:
            report.loading = destination.write(filled.model, predict=None)
            report.written = str(destination.path)
        return report


def _convert_checked(
    model: Original, port: Any, options: Options, destination: Destination, export: Export | None
) -> Report:
    with compared(model, port, options) as (report, rig, lockstep):
        if not report.equivalent:
            return report
        rig.port.forget()
        rig.load(rig.old.state)
        report.carried = lockstep.carry() if lockstep else None
        inputs = [tf.constant(x) for x in rig.setup.signature.select(rig.batch(0).inputs)]

        def predict(keras_model: Any) -> Any:
            return rig.setup.signature.call(keras_model, inputs, training=False)

        with export.staged(rig) if export else nullcontext() as report.exported:
            rig.old.runner.close()  # reading the file back takes as much memory again
            return_free_heap()
            report.loading = destination.write(rig.port.model, None if rig.trace.draws else predict)
        report.written = str(destination.path)
        return report
