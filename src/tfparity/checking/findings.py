"""Findings about a weight's layer."""

from typing import Any

from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.checking.verdict import Stage


def at_weight(
    rig: Rig, stage: Stage, index: int, cause: str, fix: str, difference: str | None = None
) -> Finding:
    """A finding about a weight's layer. In `cause` and `fix`, LAYER stands for its name."""
    layer, link = rig.port.layer_of(index), rig.setup.pairing.links.get(index)
    name = f"`{layer.name if layer else rig.port.weights[index].path}`"
    return Finding(
        stage,
        layer and layer.name,
        cause.replace("LAYER", name),
        fix.replace("LAYER", name),
        difference,
        link.originals[0].name if link else None,
        layer and rig.port.code.source(layer),
    )


def show(value: Any) -> str:
    """A value as one writes it in an argument."""
    if isinstance(value, float):
        return f"{value:.6g}".replace("e-0", "e-")
    return f'"{value}"' if isinstance(value, str) else str(value)
