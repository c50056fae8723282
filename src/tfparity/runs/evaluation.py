"""Score a run on its own test examples, or on other labelled data."""

from pathlib import Path

from tfparity.data.later import load_labelled
from tfparity.data.options import CsvFormat
from tfparity.data.request import check_options, existing
from tfparity.errors import InputError
from tfparity.pairs.side import Api
from tfparity.runs.folder import read_settings
from tfparity.runs.planning import reload_data
from tfparity.runs.scoring import Evaluation, check_api, open_trained, score
from tfparity.runs.watcher import Watcher, collect_notes


def evaluate(
    run: str | Path,
    data: str | Path | None = None,
    *,
    api: Api | None = None,
    csv: CsvFormat | None = None,
    watcher: Watcher | None = None,
) -> Evaluation:
    """Score the run on all of `data` (or its test part), or else on the run's own test examples.

    `api` defaults to the one that trained the run; either reads the other's weights.
    """
    folder, watcher, csv = Path(run).expanduser(), watcher or Watcher(), csv or CsvFormat()
    note, notes = collect_notes(watcher)
    check_api(api)
    settings = read_settings(folder)
    if data is not None:
        check_options(settings.pair, csv)
        test = load_labelled(existing(data), settings.schema, settings.options, csv, note)
        description = str(data)
    elif csv != CsvFormat():
        raise InputError("the options for a CSV file need --data")
    else:
        own = reload_data(folder, settings, note, test_only=True)
        test, description = own.test, own.description
    api = api or settings.api
    probabilities = open_trained(folder, settings, api, watcher, note).predict(test.inputs)
    scores = score(probabilities, test.labels, settings.schema.classes)
    return Evaluation(settings.name, api, description, **scores, notes=notes)
