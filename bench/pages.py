"""Write measurements into the docs."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def table(heading, rows):
    rule = ["---", *["--:"] * (len(heading) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, rule, *rows])


def fill(page, mark, *paragraphs):
    """Replace what stands between `<!-- MARK -->` and `<!-- end of MARK -->`."""
    start, end = f"<!-- {mark} -->", f"<!-- end of {mark} -->"
    filled = "\n\n".join([start, *paragraphs, end])
    text, count = re.subn(f"(?s){start}.*{end}", lambda _: filled, (DOCS / page).read_text())
    assert count == 1, f"{page} has no place for {mark}"
    (DOCS / page).write_text(text)
