"""Bring the generated parts of the pages up to date.

python -m tests.guide.regenerate [PAGE...]
"""

import sys
from pathlib import Path

from cogapp import Cog

from tests.guide.pages import PAGES, scratch_folder
from tfparity.cli.startup import start_tensorflow


def regenerated(page):
    """The page's text as it should be. Call it inside `scratch_folder`."""
    cog = Cog()
    cog.options.parse_args(["-P", "-p", "from tests.guide.fragments import *"])
    return cog.process_string(page.read_text(), str(page))


if __name__ == "__main__":
    start_tensorflow()
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with scratch_folder():
            text = regenerated(page)
        if text != page.read_text():
            page.write_text(text)
            print(f"rewrote {page}")
