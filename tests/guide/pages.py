"""Find the code in the Markdown pages, and run it.

`python -m tests.guide.pages PAGE` runs one page's own blocks in the current folder.
"""

import io
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from markdown_it import MarkdownIt

from tfparity.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDE = "examples/guide"  # a folder for each chapter: old.py, what that saved, and new.py
SHELLS = {"sh", "console"}  # a console block has prompts and output
SHELL_OPERATORS = {"|", "||", "&&", "&", ";", ">", ">>"}
# Settings that TensorFlow takes only before it starts, or that would outlive the page.
PROCESS_WIDE = re.compile(r"tune_process\(|set_logical_device|set_floatx|tf\.config\.threading")


class Block(NamedTuple):
    language: str
    text: str
    line: int
    source: str | None  # the file that it was included from


def blocks(page):
    found, above = [], ""
    for token in MarkdownIt().parse(page.read_text()):
        if token.type == "fence":
            label = re.fullmatch(r"\*\*`(\S+\.py)`\*\*", above)
            language = token.info.partition(" ")[0]
            found.append(Block(language, token.content, token.map[0] + 1, label and label[1]))
        if token.type in ("fence", "inline"):
            above = token.content
    return found


def python_blocks(page):
    return [block for block in blocks(page) if block.language == "python"]


def tfparity_commands(page, languages=SHELLS):
    """The arguments of each `tfparity` command in a page's shell blocks."""
    for block in blocks(page):
        lines = block.text.replace("\\\n", " ").splitlines() if block.language in languages else []
        if block.language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        for line in lines:
            words = [*shlex.split(line, comments=True), ";"]
            while words:
                end = next(i for i, word in enumerate(words) if word in SHELL_OPERATORS)
                command, words = " ".join(map(shlex.quote, words[:end])), words[end + 1 :]
                if call := re.fullmatch(
                    r"(?:'?\w+=.*? )*(?:\S*python -m |\S*/)?tfparity (.*)", command
                ):
                    yield shlex.split(call[1])


@contextmanager
def scratch_folder():
    """Where a page runs: an empty folder but for a copy of `examples/`."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(ROOT / "examples", "examples")
        yield


def run_command(command):
    """The exit status and the output of a `tfparity` command line, run in this process."""
    output = io.StringIO()
    plain = {"COLUMNS": "100", "NO_COLOR": "1", "FORCE_COLOR": "", "TTY_COMPATIBLE": "0"}
    with mock.patch.dict("os.environ", plain), redirect_stdout(output), redirect_stderr(output):
        try:
            status = main(shlex.split(command)[1:])
        except SystemExit as stop:  # --help
            status = stop.code
    return status, output.getvalue()


def module_of(path):
    name = path.removesuffix(".py").removeprefix("src/").replace("/", ".")
    return import_module(
        f"tfparity.{name}" if name.startswith(("compat_v1", "reference")) else name
    )


def compiled(block, page):
    return compile("\n" * block.line + block.text, page, "exec")


def run_own_blocks(page):
    """They share a namespace, as if pasted into one file."""
    shared = {"__name__": "page"}
    for block in python_blocks(page):
        if not block.source:
            exec(compiled(block, page), shared)


def run_included_blocks(page):
    """Each runs among its file's names.

    A chapter's `new.py` runs as a program, and its `old.py` in `tests/tf1_only`.
    """
    for block in filter(lambda block: block.source, python_blocks(page)):
        path = Path(block.source)
        whole = path.is_relative_to(GUIDE) or not (ROOT / path).exists()  # `port` wrote it
        if whole and path.name == "old.py":
            continue
        names = {"__name__": "__main__"} if whole else dict(vars(module_of(block.source)))
        # Or the copy of a class would replace the real one in Keras's registry.
        with mock.patch.dict(import_module("keras").saving.get_custom_objects()):
            exec(compiled(block, page), names)


if __name__ == "__main__":
    run_own_blocks(Path(sys.argv[1]))
