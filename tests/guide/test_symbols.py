"""Each row of the look-up table: the old symbol fails with the quoted text, and the new works."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfparity
from tests.corpus.cases import SAVED
from tests.guide.fragments import SYMBOLS
from tfparity import compat

ROWS = [row for rows in SYMBOLS.values() for row in rows]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["symbol"])
def test_the_error_text_is_exact_and_the_replacement_runs(row, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    names = {"tf": tf, "keras": keras, "np": np, "tfparity": tfparity, "compat": compat}
    names |= {"model": model, "x": tf.ones([1, 1]), "SAVED": SAVED}

    as_errors = warnings.catch_warnings(action="error", category=UserWarning)
    with as_errors, pytest.raises(Exception) as raised:  # noqa: PT011
        exec(row["old"], names)

    assert row["error"] in f"{raised.typename}: {raised.value}"
    exec(row["new"], names)
