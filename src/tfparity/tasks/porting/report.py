"""What `port` wrote, beside what the check of it found."""

from dataclasses import dataclass, field
from typing import Any

from tfparity.checking.report import Report


@dataclass
class PortReport(Report):
    """`written` is the folder. `tfparity check` passes on its `model.py` with `flags`."""

    flags: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)  # the same, as arguments of `check`
    arguments: dict[str, Any] = field(default_factory=dict)  # of `build`, with guessed defaults
    blocks: dict[str, str] = field(default_factory=dict)  # "layer", "keras.ops" or "tf.raw_ops"
    stepped_down: dict[str, str] = field(default_factory=dict)  # why a block has no plainer form

    def to_json(self) -> dict[str, Any]:
        own = ("flags", "arguments", "blocks", "stepped_down")
        return super().to_json() | {key: getattr(self, key) for key in own}
