"""Write a Keras 3 model from the old file, and keep it only if it passes `convert`."""

import shlex
from contextlib import closing, suppress
from copy import replace
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from tfparity._internals.ops import eagerly
from tfparity.checking.options import Options, PathLike
from tfparity.checking.report import Report
from tfparity.checking.verdict import STAGES
from tfparity.emitting.code import snake
from tfparity.emitting.penalties import Unplaced
from tfparity.errors import InputError
from tfparity.sources.files import read_model
from tfparity.tasks.convert import convert
from tfparity.tasks.porting import folder as files
from tfparity.tasks.porting.drafting import Draft, Drafter, Progress
from tfparity.tasks.porting.folder import Folder
from tfparity.tasks.porting.plans import Plan, Style, choices
from tfparity.tasks.porting.report import PortReport
from tfparity.tasks.porting.subject import as_flags, open_subject

STYLES: tuple[Style, ...] = ("losses", "objective", "whole objective")
# Layers that may part from their ops on rare inputs only, such as a row that is all padding.
SUSPECTS = [
    {"MultiHeadAttention"},
    {"LSTM", "GRU", "SimpleRNN", "RNN", "Bidirectional"},
    {"compat.IndicatorColumn", "compat.EmbeddingColumn"},
    {"BatchNormalization", "compat.BatchNormalization"},
]
MOST_RIVALS = 16  # with more, the check would search for long to learn which weight is which
TRAINING_STAGES = STAGES[2:]


def port(
    tf1_model: Any,
    out: PathLike,
    *,
    overwrite: bool = False,
    export: PathLike | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> PortReport:
    """Write `model.py` and `model.keras` into the folder `out`, if they are proven equivalent.

    `options` are those of `check`. If only inference is proven, the model is left uncompiled, and
    `report.not_checked` says why. `report.written` is the folder, or None if nothing was written.
    `progress` is called with what is being done, how much of it is done, and how much there is.
    """
    folder, given = Folder(Path(out), overwrite), Options(**options)
    folder.require_free()
    if given.weight_map is not None:
        raise InputError("`port` pairs the weights itself, and takes no --map")
    model = read_model(tf1_model, given.objects, given.old_model)
    if model.graph_def is None:
        raise InputError(
            "this file has weights and no graph, so there is nothing to port. Give the checkpoint "
            "its .meta file, or name the builder of a Keras 2 model with --old-model"
        )
    with eagerly(), closing((subject := open_subject(model, given)).runner):
        drafter = Drafter(subject, snake(folder.path.resolve().name), progress or (lambda *_: None))
        return _Attempts(drafter, folder, given, export).run()


@dataclass
class _Attempts:
    drafter: Drafter
    folder: Folder
    given: Options
    export: PathLike | None
    mapped: bool = False  # whether the check needs to be told which weight is which
    reason: str | None = None  # why training is not written
    kinds: set[str] = field(default_factory=set)  # of the layers that have been tried
    barred: set[str] = field(default_factory=set)

    def run(self) -> PortReport:
        """A block is proven on a few inputs only. If the whole differs, some layers step down."""
        first = report = self._best()
        for suspects in (*SUSPECTS, self.kinds):
            if (report.findings or report.gaps) and not self.barred.issuperset(
                suspects & self.kinds
            ):
                self.barred |= suspects
                report = self._best()
        return report if report.written else first

    def _best(self) -> PortReport:
        subject, self.reason = self.drafter.subject, None
        for trainings in choices(subject):
            styles = STYLES[-1:] if trainings[1:] else STYLES
            if report := self._compiled([Plan(trainings, style) for style in styles]):
                return report
        report = self._checked(self.drafter.draft(Plan(), self.barred))
        if subject.runner.model.trains or subject.trainings:
            reason = self.reason or "found no train op that trains these outputs"
            report.skip(TRAINING_STAGES, f"the model is left uncompiled: {reason}", owed=False)
        return report

    def _compiled(self, plans: list[Plan]) -> PortReport | None:
        """A fault in the loss may lie in how it was written, and one in the step in the class."""
        tried = set()
        while plans:
            plan = plans.pop(0)
            try:
                draft = self.drafter.draft(plan, self.barred)
                if draft.source.text in tried:
                    continue
                tried.add(draft.source.text)
                report = self._checked(draft)
            except (Unplaced, InputError) as error:
                self.reason = self.reason if tried and self.reason else str(error)
                continue
            if report.written:
                return report
            self.reason = _first_obstacle(report)
            stages = {finding.stage for finding in report.findings}
            if stages == {"update"} and plan.stock:
                plans = [replace(plan, stock=False)]
            elif not stages & {"loss", "gradients"}:
                break
        return None

    def _checked(self, draft: Draft) -> PortReport:
        self.drafter.progress("checking the whole model", 0, 0)
        model = self.drafter.subject.runner.model
        self.kinds |= draft.source.kinds
        self.mapped |= draft.rivals > MOST_RIVALS
        with self.folder.drafted(draft.source) as (place, build):
            options = draft.options
            if self.mapped:
                files.write_map(files.links_of(draft.source, build()), place / files.MAP_FILE)
                options = replace(options, weight_map=place / files.MAP_FILE)
            keywords = _as_keywords(options) | ({"export": self.export} if self.export else {})
            out = place / files.MODEL_FILE
            report = convert(model, build, out, overwrite=self.folder.overwrite, **keywords)
            if report.written:
                self.folder.take(place)
            elif not self.mapped and report.findings:
                self.mapped = not files.is_paired_as(report, files.links_of(draft.source, build()))
                if self.mapped:
                    with suppress(InputError):  # the map names what the check has no use for
                        return self._checked(draft)
                    self.mapped = False
        return self._reported(report, draft, place)

    def _reported(self, checked: Report, draft: Draft, place: Path) -> PortReport:
        path = self.folder.path
        options = replace(
            draft.options, weight_map=str(path / files.MAP_FILE) if self.mapped else None
        )
        report = PortReport(**{each.name: getattr(checked, each.name) for each in fields(Report)})
        every: list[Any] = [*report.layers, *report.findings]
        for located in every:
            kept = located.source if report.written else None
            located.source = kept and kept.replace(str(place), str(path))
        if report.written:
            report.written = str(path)
        report.guesses = [*map(shlex.join, as_flags(options, self.given)), *report.guesses]
        report.flags = [word for group in as_flags(options) for word in group]
        report.options = _as_keywords(options)
        report.arguments = {each.name: each.default for each in draft.arguments.values()}
        report.blocks, report.stepped_down = {**draft.source.forms}, {**draft.source.stepped_down}
        return report


def _as_keywords(options: Options) -> dict[str, Any]:
    given = {each.name: getattr(options, each.name) for each in fields(options)}
    empty = [key for key, x in given.items() if isinstance(x, dict | list | tuple) and not x]
    return {key: x for key, x in given.items() if x is not None and key not in empty}


def _first_obstacle(report: Report) -> str:
    for finding in report.findings:
        return f"as written, it differs in {finding.stage} ({finding.cause})"
    for gap in report.gaps:
        return f"at {gap.op}, {gap.what}: {gap.needs}"
    return next(iter(report.not_checked.values()), "it could not be checked")
