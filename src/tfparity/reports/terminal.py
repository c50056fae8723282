"""Printing that leaves users' text as text."""

from rich.console import Console


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup or emoji codes in strings. Style with `rich.text.Text`."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
