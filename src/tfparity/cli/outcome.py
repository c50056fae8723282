"""What a command hands back to be printed."""

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from rich.console import RenderableType


class Outcome(NamedTuple):
    data: dict[str, Any]  # printed with --json
    view: RenderableType  # printed without
    status: int = 0
