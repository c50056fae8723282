"""Train one side of a pair into a run folder."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tfparity.data.loaded import Data
from tfparity.data.options import DataOptions, as_options
from tfparity.data.wording import Note
from tfparity.errors import InputError
from tfparity.pairs.catalogue import find_pair
from tfparity.pairs.opening import open_side
from tfparity.pairs.side import Api
from tfparity.runs import folder as run_folder
from tfparity.runs.checkpoints import Checkpoint, Progress, read_best, read_checkpoint
from tfparity.runs.epochs import Loop, planned_steps
from tfparity.runs.folder import LAST, METRICS, MODEL, PLOTS, SETTINGS, Settings
from tfparity.runs.planning import Wishes, plan_new, plan_resumed
from tfparity.runs.plots import draw_plots
from tfparity.runs.scoring import Evaluation, check_api, restore, score
from tfparity.runs.watcher import Watcher, collect_notes
from tfparity.runs.writing import replacing, write_json, write_model

SETTLING_STEPS = 500  # at a momentum of 0.99, under 1% of the starting values is then left


@dataclass(frozen=True)
class Training(Evaluation):
    steps: int
    epochs: int
    best_epoch: int | None  # by validation loss, where there is a validation split
    reported_epoch: int  # whose weights are scored, predicted with and exported
    stopped_early: bool
    history: list[dict[str, Any]]


def train(
    name: str,
    out: str | Path,
    *,
    api: Api | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    data: DataOptions | str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    watcher: Watcher | None = None,
) -> Training:
    """Train the pair `name` by its recipe, and write the run to the folder `out`.

    The API defaults to "tf2" and the seed to 0. With `resume`, whatever is not given is taken
    from the run in `out`, and the result is that of an unbroken run.
    """
    folder, watcher = Path(out).expanduser(), watcher or Watcher()
    note, notes = collect_notes(watcher)
    check_api(api)
    wishes = Wishes(find_pair(name), api, epochs, batch_size, seed, as_options(data))
    if resume and overwrite:
        raise InputError("--resume and --overwrite exclude each other")
    run_folder.check_free(folder, may_hold_run=resume or overwrite)
    resumed = resume and (folder / SETTINGS).exists()
    if resume and not resumed:
        note(f"{folder} holds no run yet, so this one starts from the beginning")
    settings, examples = plan_resumed(folder, wishes, note) if resumed else plan_new(wishes, note)
    watcher.data_read(examples)

    watcher.needs_tensorflow(settings.api)
    scope, chief = _devices(settings.api)
    with _own_folder(folder, chief=chief, may_hold_run=resumed or overwrite) as own:
        last = read_checkpoint(folder / LAST) if resumed and (folder / LAST).exists() else None
        with scope:
            loop = _begin(folder, own, settings, examples, last, watcher)
        loop.run()
        _note_unsettled_statistics(loop, note)
        return _finish(loop, notes)


def _devices(api: Api) -> tuple[AbstractContextManager[Any], bool]:
    if api == "tf1":
        return nullcontext(), True
    from tfparity.training import distribute

    return distribute.default_strategy().scope(), distribute.is_chief()


@contextmanager
def _own_folder(folder: Path, *, chief: bool, may_hold_run: bool) -> Iterator[Path]:
    if chief:
        with run_folder.locked(folder):
            run_folder.check_free(folder, may_hold_run=may_hold_run)  # another may have come first
            yield folder
    else:
        # Reading a model's variables can need every worker, so each one saves.
        with TemporaryDirectory() as scratch:
            yield Path(scratch)


def _begin(
    folder: Path,
    own: Path,
    settings: Settings,
    data: Data,
    last: Checkpoint | None,
    watcher: Watcher,
) -> Loop:
    """Nothing is removed before the model stands."""
    if last and last.progress.step > planned_steps(settings, len(data.train)):
        raise InputError(f"{folder} is already past epoch {settings.epochs}")
    side = open_side(settings.pair, settings.api, data.arguments, settings.seed)
    best = read_best(folder, last) if last else None
    if last:
        restore(side, last.state, folder)
        run_folder.remove_results(own)
    else:
        run_folder.remove_run(own)
    run_folder.write_settings(own, settings)
    progress = Progress(**asdict(last.progress)) if last else Progress()
    return Loop(side, data, settings, own, watcher, progress, best)


def _note_unsettled_statistics(loop: Loop, note: Note) -> None:
    """Small data gives few steps, and a model that scores well only while it trains."""
    steps, names = loop.progress.best_step or loop.progress.step, loop.side.state()
    if steps < SETTLING_STEPS and any(name.endswith("/moving_mean") for name in names):
        note(
            f"batch norm's statistics need about {SETTLING_STEPS} steps to settle, and these "
            f"weights had {steps}. If accuracy is poor, lower --batch-size or raise --epochs"
        )


def _finish(loop: Loop, notes: list[str]) -> Training:
    settings, progress, data = loop.settings, loop.progress, loop.data
    reported_epoch = len(progress.history)
    if settings.pair.patience is not None and loop.best:
        loop.side.restore(loop.best.state)
        reported_epoch = len(loop.best.progress.history)
    probabilities = loop.side.predict(data.test.inputs)
    result = Training(
        name=settings.name,
        api=settings.api,
        data=data.description,
        **score(probabilities, data.test.labels, data.schema.classes),
        notes=notes,
        steps=progress.step,
        epochs=len(progress.history),
        best_epoch=progress.best_epoch,
        reported_epoch=reported_epoch,
        stopped_early=progress.stopped_early,
        history=progress.history,
    )
    loop.write_history()
    write_model(loop.folder / MODEL, loop.side.save)
    plots = draw_plots(data, probabilities, progress.history, reported_epoch)
    for name, plot in zip(PLOTS, plots, strict=True):
        with replacing(loop.folder / name) as file:
            plot.savefig(file, format="png")
    write_json(loop.folder / METRICS, asdict(result))
    return result
