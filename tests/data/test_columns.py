"""What is learnt about a table's columns, and from which rows."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.samples import fruit_rows, load, write_table
from tfparity import InputError
from tfparity.data.column_kinds import RESERVED_KEYS, model_keys
from tfparity.data.limits import MOST_VOCABULARY
from tfparity.pairs.catalogue import PAIRS
from tfparity.pairs.opening import open_side


def with_column(tmp_path, name, cell, count=60, **options):
    header, *body = fruit_rows(count)
    rows = [[*header, name], *([*row, cell(n)] for n, row in enumerate(body))]
    return load(write_table(tmp_path / "t.csv", rows), label="kind", **options)


def test_the_titanic_recipe(shared):
    data, _ = load(shared / "data/titanic", "titanic")
    means = {"age": 29.631308, "n_siblings_spouses": 0.545455, "parch": 0.379585, "fare": 34.385399}
    for name, mean in means.items():
        assert data.arguments["numbers"][name] == pytest.approx((mean, 2 * mean), abs=2e-6)
    assert "Southampton" in data.arguments["categories"]["embark_town"]
    assert "unknown" in data.arguments["categories"]["deck"]
    assert (len(data.train), len(data.test)) == (627, 264)


def test_held_out_rows_teach_nothing(tmp_path):
    data, _ = with_column(tmp_path, "square", lambda n: str(n * n - 900))
    trained = data.train.inputs["square"].astype(float)
    assert data.arguments["numbers"]["square"] == pytest.approx(
        (trained.mean(), 2 * abs(trained).mean())
    )
    held_out = round(np.sqrt(data.test.inputs["square"][0] + 900))
    data, _ = with_column(tmp_path, "shop", lambda n: "new" if n == held_out else "old")
    assert data.arguments["categories"]["shop"] == ["old"]
    assert data.test.inputs["shop"][0] == ""


@pytest.mark.parametrize("marker", ["", "?", "NA", "n/a", "NaN", "NULL"])
def test_missing_values(tmp_path, marker):
    data, notes = with_column(tmp_path, "size", lambda n: marker if n % 2 else "4")
    assert data.arguments["numbers"]["size"] == (4, 8)
    assert np.isnan(data.train.inputs["size"]).any()
    assert any("line 3, column 'size'" in note and "30 rows" in note for note in notes)
    data, _ = with_column(tmp_path, "size", lambda n: marker if n % 2 else "big")
    assert data.arguments["categories"]["size"] == ["big"]
    assert set(data.train.inputs["size"]) == {"", "big"}


def test_a_column_of_zeros_is_divided_by_one(tmp_path):
    assert with_column(tmp_path, "none", lambda n: "0")[0].arguments["numbers"]["none"] == (0, 1)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("code", "c{}".format),
        ("FruitId", lambda n: str(7 * n + 90)),
        ("n", str),
        ("gap", lambda n: ""),
    ],
)
def test_ids_and_empty_columns_are_left_out_with_a_word(tmp_path, name, cell):
    data, notes = with_column(tmp_path, name, cell)
    assert name.lower() not in data.train.inputs
    assert any(f"column '{name}' is left out" in note for note in notes)


def test_an_id_that_is_asked_for_stays_bounded(tmp_path):
    data, _ = with_column(tmp_path, "code", "c{}".format, 3000, columns=["code", "COLOUR"])
    assert data.schema.features == MOST_VOCABULARY + 3


def test_numbers_with_units_are_not_categories_without_a_word(tmp_path):
    _, notes = with_column(tmp_path, "price", lambda n: f"${n % 4}.50")
    assert any("column 'price': '$0.50' looks like a number" in note for note in notes)


def test_options_choose_columns_and_kinds(tmp_path):
    options = {"categories": ["seeds", "gene"], "ignore": ["origin", "weight g"]}
    data, _ = with_column(tmp_path, "gene", lambda n: ["AA", "Aa"][n % 2], **options)
    assert data.arguments["numbers"] == {}
    assert data.arguments["categories"] == {
        "colour": ["green", "red", "yellow"],
        "gene": ["AA", "Aa"],
        "seeds": list("01234"),
    }


def test_numeric_labels_are_in_order_however_they_are_spelt(tmp_path):
    rows = [["x", "y"], *([str(n % 7), ["10", "9.0", "1.0e+00", "10.0"][n % 4]] for n in range(20))]
    assert load(write_table(tmp_path / "t.csv", rows), label="y")[0].schema.classes == [
        "1",
        "9",
        "10",
    ]


def test_a_measurement_is_no_label(tmp_path):
    with pytest.raises(InputError, match="an id or a measurement"):
        load(write_table(tmp_path / "t.csv"), label="Weight (g)")


def test_the_label_must_be_named(tmp_path):
    with pytest.raises(InputError, match=r"--label.*'colour', 'kind'"):
        load(write_table(tmp_path / "t.csv"))


def test_a_test_label_must_be_a_training_class(tmp_path):
    test = write_table(tmp_path / "test.csv", [*fruit_rows(2), ["1", "red", "plum", "1", "Perú"]])
    with pytest.raises(InputError, match=r"test\.csv, line 4, column 'kind': 'plum' is not among"):
        load(write_table(tmp_path / "t.csv"), label="kind", test_data=test)


@settings(max_examples=100)
@given(st.sets(st.text(max_size=4) | st.sampled_from(["a", "A", "a_indicator", "a 2", "labels"])))
def test_keys_are_valid_and_never_collide(names):
    keys = list(model_keys(names).values())
    taken = [*keys, *(f"{key}_indicator" for key in keys), *RESERVED_KEYS]
    assert len(keys) == len(names)
    assert len(set(taken)) == len(taken)
    assert all(re.fullmatch("[a-z][a-z0-9_]*", key) for key in keys)


@pytest.mark.parametrize("start", [2000, -1.7e9])
def test_numbers_far_from_zero_are_centred_in_both_apis(tmp_path, start):
    step = abs(start) / 2000
    data, _ = with_column(tmp_path, "year", lambda n: str(start + step * (n % 20)))
    years = data.train.inputs["year"].astype(float)
    assert data.arguments["centres"]["year"] == pytest.approx(years.mean())
    assert data.arguments["numbers"]["year"][1] == pytest.approx(2 * years.std(), rel=1e-4)
    assert "seeds" not in data.arguments["centres"]

    pair, inputs = PAIRS["titanic"], data.train.inputs
    features = pair.tf2(**data.arguments).encode(inputs).numpy()
    np.testing.assert_allclose(features[:, -1], (years - years.mean()) / years.std() / 2, atol=1e-4)
    old, new = (open_side(pair, api, data.arguments, 0) for api in ("tf1", "tf2"))
    new.restore(old.state())
    np.testing.assert_allclose(new.predict(inputs), old.predict(inputs), atol=1e-5)


@pytest.mark.parametrize("as_written", [[], ["city"]])
def test_any_kind_of_space_spells_the_same_category(tmp_path, as_written):
    spellings = ["New York", "New\u00a0York", "New\u202fYork", "New Yo\u00adrk\u200e", "Rome"]
    data, _ = with_column(tmp_path, "city", lambda n: spellings[n % 5], categories=as_written)
    assert data.arguments["categories"]["city"] == ["New York", "Rome"]
    assert "" not in data.train.inputs["city"]
