"""A pytest plugin for the Pythons on which tfparity cannot be installed. See tox.ini."""

from pathlib import Path

import tfparity

# Installing is what makes `compat_v1/` and `reference/` subpackages.
tfparity.__path__.append(str(Path(__file__).parent.parent))
