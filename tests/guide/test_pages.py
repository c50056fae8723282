"""The README and every page under docs/: nothing is stale, and the code runs."""

import contextlib
import os
import re
import subprocess
import sys

import pytest

from tests.guide import pages
from tests.guide.pages import PAGES, ROOT
from tests.guide.regenerate import regenerated
from tfparity.cli.main import make_parser

# Blocks in any other language would escape the tests below.
NOT_CODE = {"text", "diff", "json", "csv", "toml", "yaml"}


def each_page(chosen):
    names = [page.relative_to(ROOT).as_posix() for page in chosen]
    return pytest.mark.parametrize("page", chosen, ids=names)


def without_rounding(text):
    """The sizes of rounding errors, and so the widths of columns, depend on the processor."""

    def masked(block):
        return re.sub(r"[\s─━]+", " ", re.sub(r"\d(\.\d+)?e[-+]\d+|\b0\b(?!\.)", "0", block[0]))

    return re.sub(r"```console.*?```", masked, text, flags=re.S)


@each_page(PAGES)
def test_the_page_is_fresh_and_its_python_runs(page):
    with pages.scratch_folder():
        # First, since a page's commands may write files that its Python reads.
        fresh = without_rounding(regenerated(page))
        assert without_rounding(page.read_text()) == fresh, "run `python -m tests.guide.regenerate`"

        if any(pages.PROCESS_WIDE.search(block.text) for block in pages.python_blocks(page)):
            command = [sys.executable, "-m", "tests.guide.pages", page]
            subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
        else:
            pages.run_python(page)


@each_page(PAGES)
def test_its_commands_parse_and_no_block_escapes(page):
    assert {block.language for block in pages.blocks(page)} <= {"python", *pages.SHELLS, *NOT_CODE}
    for arguments in pages.tfparity_commands(page):
        with contextlib.suppress(SystemExit):  # --help; a usage error raises InputError
            make_parser().parse_args(arguments)


def test_commands_are_found_however_they_are_written(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```sh\npip install tfparity && tfparity list  # note\n"
        "A='b c' python -m tfparity train \\\n  cnn > log\n```\n"
        "```console\n$ .venv/bin/tfparity compare\ntfparity: it's output\n```\n"
    )
    assert list(pages.tfparity_commands(page)) == [["list"], ["train", "cnn"], ["compare"]]
