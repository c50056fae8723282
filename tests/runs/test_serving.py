"""`predict` applies a run's preprocessing, and its export gives the same without this package."""

import csv
import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import tfparity
from tests.data.samples import as_text, fruit_rows, stripes, write_class_folders, write_table
from tests.runs.helpers import start
from tfparity import DataOptions, InputError
from tfparity.data.examples import scaled
from tfparity.data.pixels import fitted
from tfparity.data.tones import Tones
from tfparity.runs import serving

CLASSES = ("=1+1", "[red]$x$", "日本")

STRANGER = """
import json, sys
sys.modules["tfparity"] = None
import numpy as np, tensorflow as tf

def serve(folder, inputs):
    outputs = tf.saved_model.load(folder).signatures["serving_default"](**inputs)
    classes = [name.decode() for name in outputs["class"].numpy()]
    return classes, outputs["probabilities"].numpy().tolist()

columns = {key: tf.constant(values) for key, values in json.loads(sys.argv[4]).items()}
print(json.dumps([
    serve(sys.argv[1], {"images": tf.constant(np.load(sys.argv[2]))}),
    serve(sys.argv[3], columns),
]))
"""


@pytest.fixture(scope="module")
def image_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    data = write_class_folders(root / "data", 60, CLASSES)
    tfparity.train("mlp_dropout", root / "run", api="tf1", epochs=15, batch_size=8, data=data)
    return root / "run"


@pytest.fixture(scope="module")
def table_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("table")
    header, *body = fruit_rows()
    names = [*header, "global step", "色"]
    rows = [[*row, str(n % 4), ["1", "2", '"a\nb"'][n % 3]] for n, row in enumerate(body)]
    path = write_table(root / "t.csv", rows)
    data = DataOptions(data=path, label="kind", column_names=names, categories=["色"])
    tfparity.train("titanic", root / "run", epochs=10, data=data)
    return root / "run"


@pytest.mark.slow
def test_every_plot_is_drawn(image_run, table_run):
    for run in (image_run, table_run):
        for name in ("samples", "curves", "predictions", "confusion"):
            with Image.open(run / f"{name}.png") as plot:
                assert 0.01 < (np.asarray(plot.convert("L")) < 250).mean() < 0.9


@pytest.mark.parametrize("api", ["tf1", "tf2"])
def test_either_api_scores_a_run_as_training_did(image_run, table_run, api):
    for run in (image_run, table_run):
        saved, result = (
            json.loads((run / "metrics.json").read_text()),
            tfparity.evaluate(run, api=api),
        )
        assert result.test_accuracy == saved["test_accuracy"] == 1
        assert result.test_loss == pytest.approx(saved["test_loss"], abs=1e-6)


def test_pictures_folders_and_arrays_in_the_order_given(image_run, tmp_path):
    images, _ = stripes(3, seed=9)
    large = Image.fromarray(images[2]).resize((60, 90), Image.Resampling.NEAREST).convert("RGB")
    large.save(tmp_path / "large.jpg")
    np.save(tmp_path / "floats.npy", images[:2] / 255)
    folder = write_class_folders(tmp_path / "folder", 2, ("a", "b"))
    result = tfparity.predict(image_run, [tmp_path / "large.jpg", tmp_path / "floats.npy", folder])
    assert result.predicted == [CLASSES[place] for place in (2, 0, 1, 0, 1)]
    assert result.sources[2] == f"{tmp_path / 'floats.npy'}[1]"
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1, atol=1e-6)

    result.to_csv(tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [row["class"] for row in rows[:3]] == ["日本", "'=1+1", "[red]$x$"]
    assert float(rows[0]["probability of 日本"]) == pytest.approx(result.probabilities[0, 2])


NEW_ROWS = [
    ["色", "ORIGIN", "remark", "seeds", "colour", "weight g", "global_step"],
    ["1.0", "Peru\u0301", "", "1", " R\u00adED\u00a0", "100.5", "1"],
    ["2", "Mars", "", "?", "yellow", "", "2"],
    ["", "", "", "3", "green", "90", "0"],
]


def test_table_columns_are_matched_by_name_without_the_label(table_run, tmp_path):
    result = tfparity.predict(table_run, write_table(tmp_path / "new.csv", NEW_ROWS))
    assert result.predicted == ["apple", "banana", "pêche"]
    assert result.sources[0].endswith("new.csv:2")
    assert any("'Mars' is not in the vocabulary" in note for note in result.notes)
    with pytest.raises(InputError, match=r"short\.csv"):
        tfparity.predict(table_run, write_table(tmp_path / "short.csv", [r[1:] for r in NEW_ROWS]))


def test_headerless_rows_with_or_without_the_label(table_run, tmp_path):
    (tmp_path / "with.csv").write_text(as_text([["99", "red", "?", "1", "x", "2", "1"]]))
    (tmp_path / "without.csv").write_text(as_text([["99", "red", "1", "x", "2", "1"]], ";"))
    result = tfparity.predict(table_run, [tmp_path / "with.csv", tmp_path / "without.csv"])
    assert result.predicted == ["apple", "apple"]
    np.testing.assert_array_equal(*result.probabilities)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("shape", [(5, 7, 1), (10, 14, 3), (3, 30, 3)])
def test_exported_preprocessing_is_that_of_predict(channels, shape):
    import tensorflow as tf

    images = np.random.RandomState(0).randint(0, 256, (2, 10, 14, channels)).astype(np.uint8)
    for batch in (images, scaled(images)):
        expected = scaled(np.array([fitted(image, shape) for image in batch]))
        np.testing.assert_allclose(serving.fitted(tf.constant(batch), shape), expected, atol=2e-6)
        on_black = scaled(np.array([fitted(image, shape, Tones(ground=0)) for image in batch]))
        np.testing.assert_allclose(
            serving.fitted(tf.constant(batch), shape, 0), on_black, atol=2e-6
        )


@pytest.mark.slow
def test_a_process_without_this_package_gets_the_same_predictions(image_run, table_run, tmp_path):
    photos = np.random.RandomState(0).randint(0, 256, (4, 15, 11, 4)).astype(np.uint8)
    np.save(tmp_path / "photos.npy", photos)
    table = write_table(tmp_path / "new.csv", NEW_ROWS)
    columns = {
        "column": ["1.0", "2", ""],
        "origin": ["Peru\u0301", "Mars", ""],
        "colour": [" RED\u00a0", "yellow", "green"],
        "seeds": [1.0, np.nan, 3.0],
        "weight_g": [100.5, np.nan, 90.0],
        "global_step_2": [1.0, 2.0, 0.0],
    }
    tfparity.export(image_run, tmp_path / "images")
    assert tfparity.export(table_run, tmp_path / "table").inputs.keys() == columns.keys()

    words = [tmp_path / "images", tmp_path / "photos.npy", tmp_path / "table", json.dumps(columns)]
    with start(*words, program=[sys.executable, "-c", STRANGER]) as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    cases = [(image_run, tmp_path / "photos.npy"), (table_run, table)]
    for (classes, probabilities), (run, file) in zip(json.loads(output), cases, strict=True):
        expected = tfparity.predict(run, file)
        assert classes == expected.predicted
        np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-6)


def test_export_overwrites_nothing(image_run, tmp_path):
    shutil.copy(image_run / "run.json", tmp_path)
    with pytest.raises(InputError, match="already exists"):
        tfparity.export(image_run, tmp_path)
