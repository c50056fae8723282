"""How a caller follows the work."""

import logging
from typing import Any

from tfparity.data.loaded import Data
from tfparity.data.wording import Note


class Watcher:
    """Logs notes and ignores the rest. The command line's subclass draws a progress bar."""

    def note(self, text: str) -> None:
        """Something in the data was skipped, left out or interpreted."""
        logging.getLogger("tfparity").warning("%s", text)

    def data_read(self, data: Data) -> None:
        """The training data is in memory."""

    def needs_tensorflow(self, api: str) -> None:
        """The input has been checked, and TensorFlow is about to be imported."""

    def advanced(self, step: int, steps: int) -> None:
        """Training has reached `step` of at most `steps`."""

    def epoch_ended(self, record: dict[str, Any]) -> None:
        """`record` is the new row of the history."""


def collect_notes(watcher: Watcher) -> tuple[Note, list[str]]:
    """A function that passes each note on once, and the list in which it keeps them."""
    notes: list[str] = []

    def note(text: str) -> None:
        if text not in notes:
            notes.append(text)
            watcher.note(text)

    return note, notes
