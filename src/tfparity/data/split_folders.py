"""Tell folders that are the parts of a data set from folders that are its classes."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from tfparity.data.pictures import find_pictures, subfolders
from tfparity.data.wording import Note, listed
from tfparity.errors import InputError

TRAIN_WORDS = ("train", "training")
# By preference.
TEST_WORDS = ("test", "t10k", "testing", "val", "valid", "validation", "eval", "evaluation", "dev")
MOST_PARTS = 3


def named(names: Collection[str], words: Sequence[str]) -> list[str]:
    """Those that hold one of the words, as `seg_train`, `TrainSet` and `train2017` do."""

    def words_of(name: str) -> set[str]:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
        found = re.findall(r"t10k|[a-z]+", spaced)
        return {re.sub(r"(data|images|imgs)?(set)?$", "", word) for word in found}

    return [name for word in words for name in names if word in words_of(name)]


def find_parts(root: Path, classes: Collection[str], note: Note) -> dict[str, Path]:
    """By name, the folders that hold class folders. `classes` are those of a run, if known."""
    folders = _with_pictures(root)
    if classes and set(folders) <= set(classes):
        return {root.name: root}
    inner = {name: _with_pictures(folder) for name, folder in folders.items()}
    parts = {name: folders[name] for name in folders if inner[name]}
    if len(folders) == 1 and parts:
        return find_parts(next(iter(parts.values())), classes, note)
    if _are_parts(root, inner):
        if flat := [name for name in folders if name not in parts]:
            note(f"{root}: did not use {listed(flat)}, with pictures but no class folders")
        return {name: _unwrapped(folder) for name, folder in parts.items()}
    return {root.name: root}


def _are_parts(root: Path, inner: dict[str, dict[str, Path]]) -> bool:
    """A class may be called `train`, and may keep its pictures in subfolders."""
    train = [name for name in named(inner, TRAIN_WORDS) if inner[name]]
    others = [name for name in inner if name not in train]
    tests = named(others, TEST_WORDS)
    alike = [name for name in others if train and inner[name].keys() & inner[train[0]].keys()]
    if train and (tests or (len(alike) == len(others) < MOST_PARTS)):
        return True
    if len(tests) == len(inner) and any(inner.values()):
        return True
    layouts = {frozenset(below) for below in inner.values()}
    below = frozenset().union(*layouts)
    same_below = len(layouts) == 1 and len(below) > 1 and not named(below, TRAIN_WORDS)
    lone_train = train and len(inner[train[0]]) > 1 and not any(inner[name] for name in others)
    if len(inner) <= MOST_PARTS and (same_below or lone_train):
        raise InputError(
            f"{root} holds {listed(list(inner))}, which may be classes, or parts with the classes "
            f"{listed(sorted(below))}. If they are parts, pass them as --data and --test-data. If "
            "they are classes, move their pictures directly into them"
        )
    return False


def _unwrapped(part: Path) -> Path:
    """An archive often unpacks as `seg_train/seg_train/`."""
    match list(_with_pictures(part).values()):
        case [only] if only.name == part.name or len(_with_pictures(only)) > 1:
            return _unwrapped(only)
    return part


def _with_pictures(root: Path) -> dict[str, Path]:
    return {folder.name: folder for folder in subfolders(root) if find_pictures(folder, [])}
