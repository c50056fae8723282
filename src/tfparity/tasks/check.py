"""Check a Keras port against a TF1 model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import replace
from dataclasses import fields
from typing import Any

from tfparity._internals.ops import eagerly
from tfparity.checking.ledger.audit import audit
from tfparity.checking.ledger.benches import training_bench
from tfparity.checking.ledger.variables import averages_not_kept, left_out
from tfparity.checking.options import Options
from tfparity.checking.report import Report
from tfparity.checking.rig import Rig
from tfparity.checking.setup.binding import open_rig
from tfparity.checking.setup.settling import settle
from tfparity.checking.stages.forward import Unpaired, check_call_in_training, check_forward
from tfparity.checking.stages.lockstep import Lockstep, check_training
from tfparity.checking.trials.inference import OutputsDiffer, compare_outputs
from tfparity.checking.verdict import Coverage, Verdict
from tfparity.diagnosis.explain import explain
from tfparity.diagnosis.forward import explain_outputs
from tfparity.diagnosis.outline import outline
from tfparity.errors import InputError
from tfparity.graph.original import Original
from tfparity.ports.tracing import as_written
from tfparity.sources.files import read_model

REPAIRS = 3  # how many confirmed faults are mended in turn, to see what lies behind them


def check(tf1_model: Any, port: Any, **options: Any) -> Report:
    """Compare a TF1 model with its port, and leave both as they were.

    `tf1_model` is the path of a checkpoint, frozen graph or SavedModel, or a live `Session`.
    `port` is a Keras model, a function that returns one, or "file.py:function". For `options`
    see `tfparity.checking.options.Options`. Raises `InputError` if no comparison can be made.
    """
    settings = Options(**options)
    model = read_model(tf1_model, settings.objects, settings.old_model)
    with compared(model, port, settings) as (report, _, _):
        return report


def assert_equivalent(tf1_model: Any, port: Any, **options: Any) -> Report:
    """As `check`, but raise an `AssertionError` that lists the findings unless all agrees."""
    __tracebackhide__ = True
    report = check(tf1_model, port, **options)
    if not report.equivalent:
        raise AssertionError(str(report))
    return report


@contextmanager
def compared(
    model: Original, port: Any, options: Options
) -> Iterator[tuple[Report, Rig, Lockstep | None]]:
    """Both sides after a check. On leaving, the port gets its own state back."""
    if model.graph_def is None:
        raise InputError(
            "this checkpoint has no graph (.meta file), so it cannot be checked. "
            "`inspect` lists its variables, and `convert --map` converts them"
            + "".join(f". {note}" for note in model.notes)
        )
    for name in ("batch_size", "steps"):
        if (value := getattr(options, name)) is not None and value < 1:
            raise InputError(f"{name} must be at least 1, not {value}")
    with ExitStack() as undo:
        undo.enter_context(eagerly())
        undo.enter_context(as_written(port))
        verdict = Verdict()
        rig, matching = settle(open_rig(model, port, options, undo, verdict), verdict)
        report = Report(tf1_model=model.path, layers=outline(rig, matching, None))
        del matching  # it holds every activation of both sides
        agrees = check_forward(rig, verdict)
        check_call_in_training(rig, verdict)
        if repaired := _explain_outputs(verdict, report):
            rig, agrees = repaired, True
        if unkept := averages_not_kept(rig):
            verdict.mismatches += unkept
            agrees &= rig.options.output is None
        lockstep = check_training(rig, verdict, forward_agrees=agrees)
        if lockstep and "loss" in verdict.checked and not verdict.mismatches:
            audit(training_bench(lockstep), verdict)
        verdict.left_out = left_out(rig, lockstep.carried if lockstep else ())
        verdict.accept(options.accept)
        for mismatch in verdict.mismatches:
            if not isinstance(mismatch, OutputsDiffer):
                report.findings += explain(mismatch, verdict)
        assert report.findings or not verdict.mismatches
        yield (
            replace(report, **{f.name: getattr(verdict, f.name) for f in fields(Coverage)}),
            rig,
            lockstep,
        )


def _explain_outputs(verdict: Verdict, report: Report) -> Rig | None:
    """Name the cause, and mend it if that is possible. Gives a rig whose outputs then agree."""
    failure = next((m for m in verdict.mismatches if isinstance(m, OutputsDiffer)), None)
    unpaired = any(isinstance(mismatch, Unpaired) for mismatch in verdict.mismatches)
    for repairs in range(REPAIRS + 1):
        if failure is None:
            break
        explanation = explain_outputs(failure, unpaired=unpaired)
        report.layers = report.layers if repairs else explanation.layers
        report.findings += filter(None, [explanation.finding])
        if explanation.repair is None or repairs == REPAIRS:
            break
        failure.rig.port.undo.enter_context(explanation.repair)
        failure.rig.port.drop_traces()
        rig = failure.rig.using()
        if (failure := compare_outputs(rig).failure) is None:
            verdict.checked["forward"] += "; from here on with the fixes applied"
            return rig
    return None
