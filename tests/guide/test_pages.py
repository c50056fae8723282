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
MEASURED = re.compile(r"(?<![=\w.])(?:\d(?:\.\d+)?e[-+]\d+|0\b(?!\.))")  # `name=1e-08` is a setting
ROUNDING = 1e-6  # below this, an error of float32 is as good as none


each_page = pytest.mark.parametrize("page", PAGES, ids=lambda p: p.relative_to(ROOT).as_posix())


def words_and_errors(text):
    """Rounding errors, and so the widths of columns, depend on the processor."""
    errors = []

    def masked(block):
        errors.extend(map(float, MEASURED.findall(block[0])))
        return re.sub(r"[\s─━]+", " ", MEASURED.sub("0", block[0]))

    return re.sub(r"```console.*?```", masked, text, flags=re.S), errors


def assert_fresh(written, fresh):
    """The words are the same, and each error has the same order of size."""
    advice = "run `python -m tests.guide.regenerate`"
    (words, errors), (fresh_words, fresh_errors) = map(words_and_errors, (written, fresh))
    assert words == fresh_words, advice
    for pair in zip(errors, fresh_errors, strict=True):
        assert max(pair) < 10 * max(min(pair), ROUNDING), f"{pair[0]} is now {pair[1]}: {advice}"


@pytest.mark.parametrize(
    ("written", "fresh", "alike"),
    [
        ("error 0e+00", "error  4.8e-07", True),
        ("error 9.0e-02", "error 1.1e-01", True),
        ("error 9.0e-02", "error 2.0e-03", False),
        ("error 0", "error 3.0e-05", False),
        ("epsilon=1e-08", "epsilon=1e-07", False),
    ],
)
def test_errors_are_compared_by_their_order_of_size(written, fresh, alike):
    with contextlib.nullcontext() if alike else pytest.raises(AssertionError):
        assert_fresh(f"```console\n{written}\n```", f"```console\n{fresh}\n```")


@pytest.mark.slow
@each_page
def test_the_page_is_fresh_and_its_python_runs(page):
    with pages.scratch_folder():
        # First, since a page's commands may write files that its Python reads.
        assert_fresh(page.read_text(), regenerated(page))

        pages.run_included_blocks(page)
        if any(pages.PROCESS_WIDE.search(block.text) for block in pages.python_blocks(page)):
            command = [sys.executable, "-m", "tests.guide.pages", page]
            subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
        else:
            pages.run_own_blocks(page)


@each_page
def test_its_commands_parse_and_no_block_escapes(page):
    assert {block.language for block in pages.blocks(page)} <= {"python", *pages.SHELLS, *NOT_CODE}
    for arguments in pages.tfparity_commands(page):
        with contextlib.suppress(SystemExit):  # --help; a usage error raises InputError
            make_parser().parse_args(arguments)


def test_the_site_lists_every_page():
    listed = re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text())
    assert {ROOT / "docs" / name for name in listed} == set(PAGES) - {ROOT / "README.md"}


def test_a_chapter_shows_each_of_the_guides_programs():
    shown = {block.source for page in PAGES for block in pages.blocks(page)}
    programs = {path.relative_to(ROOT).as_posix() for path in (ROOT / pages.GUIDE).glob("*/*.py")}
    assert programs - shown == set()


def test_commands_are_found_however_they_are_written(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```sh\npip install tfparity && tfparity list  # note\n"
        "A='b c' python -m tfparity train \\\n  cnn > log\n```\n"
        "```console\n$ .venv/bin/tfparity compare\ntfparity: it's output\n```\n"
    )
    assert list(pages.tfparity_commands(page)) == [["list"], ["train", "cnn"], ["compare"]]
