"""Classes, and the seeded division of rows into training, validation and test rows."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfparity.data.examples import Array
from tfparity.data.limits import MOST_CLASSES
from tfparity.data.wording import listed
from tfparity.errors import InputError


class Split(NamedTuple):
    """Disjoint row numbers, each in rising order."""

    train: Array
    validation: Array
    test: Array


def in_class_order(names: Iterable[str]) -> list[str]:
    """By value if all are whole numbers, so that 10 follows 9; otherwise as text."""
    ordered = sorted(set(names))
    if all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in ordered):
        ordered.sort(key=int)
    return ordered


def check_classes(classes: list[str], path: Path) -> None:
    if len(classes) < 2:
        raise InputError(
            f"{path} has only one class, {listed(classes)}; a classifier needs two or more"
        )
    if len(classes) > MOST_CLASSES:
        raise InputError(f"{path} has {len(classes):,} classes; the limit is {MOST_CLASSES:,}")


def split_rows(
    labels: Array, test_share: float, validation_share: float, seed: int, path: Path
) -> Split:
    """Hold out the test share of all rows, then the validation share of the rest."""
    # RandomState's stream never changes. The epochs' shuffles are seeded with two numbers.
    shuffled = np.random.RandomState([seed, 0, 0]).permutation(len(labels))
    rest, test = _hold_out(shuffled, labels, test_share)
    train, validation = _hold_out(rest, labels, validation_share)
    if (test_share and not len(test)) or (validation_share and not len(validation)):
        raise InputError(
            f"{path} has too few examples ({len(labels)}) to train on every class and hold some "
            "out as well"
        )
    return Split(np.sort(train), np.sort(validation), np.sort(test))


def _hold_out(rows: Array, labels: Array, share: float) -> tuple[Array, Array]:
    """Take the same share of each class, but never its last row."""
    if not share:
        return rows, rows[:0]
    rows = rows[np.argsort(labels[rows], kind="stable")]
    _, starts, sizes = np.unique(labels[rows], return_index=True, return_counts=True)
    place = (np.arange(len(rows)) - np.repeat(starts, sizes) + 0.5) / np.repeat(sizes, sizes)
    place[starts + sizes - 1] = np.inf
    count = min(max(1, round(share * len(rows))), len(rows) - len(sizes))
    rows = rows[np.argsort(place, kind="stable")]
    return rows[count:], rows[:count]
