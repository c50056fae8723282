from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tfparity.data.splits import split_rows


def split(labels, seed=0, test=0.2, validation=0.2):
    return split_rows(np.array(labels), test, validation, seed, Path("data"))


@settings(max_examples=60)
@given(st.lists(st.integers(0, 5), min_size=10, max_size=80), st.integers(0, 2**31 - 1))
def test_parts_are_disjoint_and_every_class_is_trained_on(labels, seed):
    parts = split(labels, seed)
    assert sorted(np.concatenate(parts)) == list(range(len(labels)))
    assert {labels[row] for row in parts.train} == set(labels)
    assert all(map(len, parts))


def test_each_class_gives_its_share():
    labels = np.repeat([0, 1, 2], [500, 100, 25])
    assert np.bincount(labels[split(labels).test]).tolist() == [100, 20, 5]


def test_the_seed_alone_decides():
    labels = np.arange(20) % 2
    # Saved runs find their test rows by this.
    assert split(labels, 3).test.tolist() == [5, 8, 12, 15]
    assert split(labels, 4).test.tolist() != split(labels, 3).test.tolist()


def test_the_softmax_recipe_keeps_55000_rows():
    parts = split(np.arange(60_000) % 10, test=0, validation=1 / 12)
    assert [len(part) for part in parts] == [55_000, 5_000, 0]
