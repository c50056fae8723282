"""Turn each kind of mismatch into findings."""

from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.forward import Unpaired
from tfparity.checking.verdict import Coverage, Mismatch
from tfparity.diagnosis.training import explain_training
from tfparity.diagnosis.weights import unpaired


def explain(mismatch: Mismatch, coverage: Coverage) -> list[Finding]:
    """Outputs that differ go to `explain_outputs`, since their cause can be mended and tried."""
    match mismatch:
        case Unpaired():
            return unpaired(mismatch)
        case Evidence():
            return explain_training(mismatch, coverage)
        case Finding():
            return [mismatch]
    raise TypeError(f"no explanation for {type(mismatch).__name__}")
