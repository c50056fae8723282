"""A run's folder: its settings, and who may write to it. docs/runs.md describes the format."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tfparity.data.options import DataOptions
from tfparity.data.schema import Schema, schema_from_json, schema_to_json
from tfparity.errors import InputError
from tfparity.pairs.catalogue import Pair, find_pair
from tfparity.pairs.side import Api
from tfparity.runs.writing import write_json

FORMAT_VERSION = 2

SETTINGS, LOCK = "run.json", ".lock"
LAST, BEST = "last.npz", "best.npz"
HISTORY, METRICS, MODEL = "history.csv", "metrics.json", "model"
PLOTS = ("samples.png", "curves.png", "predictions.png", "confusion.png")


@dataclass(frozen=True)
class Settings:
    name: str
    api: Api
    seed: int
    batch_size: int
    epochs: int
    max_steps: int | None
    options: DataOptions
    schema: Schema
    fingerprints: dict[str, str]  # of the training, validation and test examples

    @property
    def pair(self) -> Pair:
        return find_pair(self.name)


def write_settings(folder: Path, settings: Settings) -> None:
    options = with_paths_from(Path.cwd(), settings.options)
    content = asdict(replace(settings, options=options)) | {
        "schema": schema_to_json(settings.schema)
    }
    write_json(folder / SETTINGS, {"format_version": FORMAT_VERSION, **content})


def read_settings(folder: Path) -> Settings:
    path = folder / SETTINGS
    if not path.is_file():
        cause = f"it has no {SETTINGS}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a run: {cause}")
    try:
        saved = json.loads(path.read_bytes())
        if (version := saved.pop("format_version")) in range(1, FORMAT_VERSION + 1):
            saved["options"] = with_paths_from(folder, DataOptions(**saved["options"]))
            return Settings(**saved | {"schema": schema_from_json(saved["schema"])})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {type(error).__name__}: {error}") from None
    raise InputError(
        f"{path} has the format version {version}, and this release reads up to "
        f"{FORMAT_VERSION}. Upgrade tfparity"
    )


def with_paths_from(base: Path, options: DataOptions) -> DataOptions:
    data, test_data = (
        path and str((base / Path(path).expanduser()).absolute())
        for path in (options.data, options.test_data)
    )
    return replace(options, data=data, test_data=test_data)


def check_free(folder: Path, *, may_hold_run: bool) -> None:
    """Refuse a folder in which a new run would destroy something."""
    if (folder / SETTINGS).exists():
        if not may_hold_run:
            raise InputError(
                f"{folder} already holds a run. Pass --resume to continue it, --overwrite to "
                "replace it, or another --out"
            )
        if b'"format_version"' in (folder / SETTINGS).read_bytes():
            return
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; a run needs a folder")
    if any(not path.name.startswith(".") for path in folder.glob("*")):
        raise InputError(f"{folder} holds files that are not a run; choose a new or empty folder")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when its process dies, however it dies."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is training in {folder}") from None
    with lock:
        yield


def remove_results(folder: Path) -> None:
    """What a finished run has beside its checkpoints. The metrics mark it finished, so go first."""
    for name in (METRICS, *PLOTS):
        (folder / name).unlink(missing_ok=True)
    if (folder / MODEL).exists():
        shutil.rmtree(folder / MODEL)


def remove_run(folder: Path) -> None:
    """Leave the settings to be replaced, and any file that the user has put there."""
    remove_results(folder)
    for name in (LAST, BEST, HISTORY):
        (folder / name).unlink(missing_ok=True)
