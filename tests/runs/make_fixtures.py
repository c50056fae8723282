"""Write the runs of a new format version: `python -m tests.runs.make_fixtures`.

Those of an earlier version are never written again.
"""

import contextlib
import json
import shutil
from pathlib import Path

import tfparity
from tests.data.samples import fruit_rows, write_npz, write_table
from tfparity.runs.folder import FORMAT_VERSION

FIXTURES = Path(__file__).with_name("fixtures")


def write_run(name, run, api, data, **options):
    tfparity.train(name, run, api=api, epochs=2, data=tfparity.DataOptions(data=data, **options))
    for path in [*Path(run).glob("*.png"), Path(run, ".lock")]:
        path.unlink(missing_ok=True)
    shutil.rmtree(Path(run, "model"))
    settings = json.loads(Path(run, "run.json").read_text())
    settings["options"]["data"] = f"../{data}"
    Path(run, "run.json").write_text(json.dumps(settings, indent=2) + "\n")


if __name__ == "__main__":
    folder = FIXTURES / f"format_{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    with contextlib.chdir(folder):
        write_run("softmax", "images", "tf1", write_npz(Path("stripes.npz")))
        header, *body = fruit_rows()
        rows = [[*header, "year"], *([*row, str(2000 + n % 7)] for n, row in enumerate(body))]
        write_run("titanic", "table", "tf2", write_table(Path("fruit.csv"), rows), label="kind")
