"""Settle what a run will do, from its recipe, its options and what it has done so far."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from tfparity.data.loaded import Data, fingerprint
from tfparity.data.loading import load_data
from tfparity.data.options import DataOptions, flag
from tfparity.data.wording import Note
from tfparity.errors import InputError
from tfparity.pairs.catalogue import Pair
from tfparity.pairs.side import Api
from tfparity.runs.folder import Settings, read_settings

PARTS = ("train", "validation", "test")


@dataclass(frozen=True)
class Wishes:
    """What the caller asked for. `None` leaves it to the recipe, or to the run being resumed."""

    pair: Pair
    api: Api | None
    epochs: int | None
    batch_size: int | None
    seed: int | None
    options: DataOptions

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{flag(name)} must be 1 or more, not {value}")


def plan_new(wishes: Wishes, note: Note) -> tuple[Settings, Data]:
    pair, seed = wishes.pair, wishes.seed or 0
    data = load_data(pair, wishes.options, seed, note)
    settings = Settings(
        name=pair.name,
        api=wishes.api or "tf2",
        seed=seed,
        batch_size=wishes.batch_size or pair.batch_size,
        epochs=wishes.epochs or pair.epochs,
        max_steps=None if wishes.epochs else pair.max_steps,
        options=wishes.options,
        schema=data.schema,
        fingerprints={part: fingerprint(getattr(data, part)) for part in PARTS},
    )
    return settings, data


def plan_resumed(folder: Path, wishes: Wishes, note: Note) -> tuple[Settings, Data]:
    """Only the API, the number of epochs and the place of the data may change."""
    saved = read_settings(folder)
    if saved.name != wishes.pair.name:
        raise InputError(f"{folder} is a run of {saved.name}, not of {wishes.pair.name}")
    asked = {field.name: getattr(wishes.options, field.name) for field in fields(DataOptions)}
    moved = {name: path for name in ("data", "test_data") if (path := asked.pop(name))}
    for name, value in (asked | {"seed": wishes.seed, "batch_size": wishes.batch_size}).items():
        before = getattr(saved.options if name in asked else saved, name)
        if value is not None and _plain(value) != _plain(before):
            began = "without it" if before is None else f"with {before}"
            raise InputError(f"{flag(name)} cannot change in a resumed run; {folder} began {began}")
    settings = replace(saved, api=wishes.api or saved.api, options=replace(saved.options, **moved))
    if wishes.epochs:
        settings = replace(settings, epochs=wishes.epochs, max_steps=None)
    return settings, reload_data(folder, settings, note)


def reload_data(folder: Path, settings: Settings, note: Note, *, test_only: bool = False) -> Data:
    """The very examples that the run began with."""
    for name in ("data", "test_data"):
        if (path := getattr(settings.options, name)) and not Path(path).expanduser().exists():
            advice = "Pass --data to score the run on other data" if test_only else ""
            raise InputError(
                f"the data of {folder} is not at {path}. "
                + (advice or f"Pass {flag(name)} with its new place")
            )
    data = load_data(
        settings.pair, settings.options, settings.seed, note,
        schema=settings.schema, test_only=test_only,
    )  # fmt: skip
    for part in ["test"] if test_only else PARTS:
        if fingerprint(getattr(data, part)) != settings.fingerprints[part]:
            advice = "Pass --data to score the run on all of it" if test_only else "Start a new run"
            raise InputError(
                f"the data has changed since {folder} began: {data.description}. {advice}"
            )
    return data


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
