"""Findings that only a special batch showed."""

from tfparity.checking.report import Finding
from tfparity.checking.samples.batches import Batch
from tfparity.checking.verdict import Stage
from tfparity.ports.port import PortError


def with_special(finding: Finding, batch: Batch) -> Finding:
    """Say so if only a special batch showed the fault."""
    if batch.special:
        finding.cause += f" (only with {batch.special})"
    return finding


def port_fails(stage: Stage, batch: Batch, error: PortError) -> Finding:
    cause = f"TF1 takes a batch with {batch.special}, and the port fails on it: {str(error)[:300]}"
    return Finding(stage, None, cause, "treat that value as TF1 does")
