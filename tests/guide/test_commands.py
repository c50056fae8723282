"""The pages' `tfparity` commands, run in order. Stand-ins take the place of the reader's files."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.guide import pages

SHELL_PAGES = [page for page in pages.PAGES if any(pages.tfparity_commands(page, {"sh"}))]


def write_stand_ins():
    random = np.random.default_rng(0)
    photos = [f"photos/{kind}/{number}.png" for kind in ("cat", "dog") for number in range(10)]
    for path in map(Path, [*photos, "seven.png", "more-digits/one.png"]):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(28, 28), dtype=np.uint8)).save(path)
    rows = [f"{20 + row},{'abc'[row % 3]},{row % 2}" for row in range(40)]
    Path("customers.csv").write_text("\n".join(["age,plan,churned", *rows]))


@pytest.mark.slow
@pytest.mark.parametrize("page", SHELL_PAGES, ids=lambda page: page.name)
def test_each_command_succeeds(page, shared, monkeypatch):
    monkeypatch.setenv("TFPARITY_DATA", str(shared / "data"))
    # `test_pages.py` runs those whose output is shown, which may be a finding, and tests/pairs
    # runs `compare`.
    run_elsewhere = [["compare"], *pages.tfparity_commands(page, {"console"})]
    with pages.scratch_folder():
        write_stand_ins()
        for arguments in pages.tfparity_commands(page, {"sh"}):
            if arguments in run_elsewhere:
                continue
            command = shlex.join(["tfparity", *arguments])
            status, output = pages.run_command(command)
            assert status == 0, f"{command}\n{output}"
