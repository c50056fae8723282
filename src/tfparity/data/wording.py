"""Small helpers for the messages about data."""

from collections.abc import Callable, Sequence

# Takes a remark on something that was skipped, left out or interpreted.
type Note = Callable[[str], None]


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def quoted(value: object) -> str:
    return repr(shortened(str(value), 60))


def listed(values: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(quoted(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
