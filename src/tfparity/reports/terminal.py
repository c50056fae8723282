"""Printing that leaves users' text as text."""

from rich.console import Console


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup or emoji codes in strings. Style with `rich.text.Text`."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """Spell out control characters other than line breaks, which a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
