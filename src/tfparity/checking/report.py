"""What a check found."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from tfparity.checking.verdict import Coverage, Mismatch, Stage
from tfparity.differences import find_difference


@dataclass
class Finding(Mismatch):
    stage: Stage
    layer: str | None  # its name in Keras
    cause: str
    fix: str
    difference: str | None = None  # the slug of an entry in `tfparity.differences`
    tf1_op: str | None = None
    source: str | None = None  # file:line in the port
    error: float | None = None  # relative to the size of TF1's value

    @property
    def link(self) -> str | None:
        return find_difference(self.difference).link if self.difference else None


@dataclass
class PairedWeight:
    keras: str
    tf1: list[str]
    shape: tuple[int, ...]
    transform: str


@dataclass
class LayerResult:
    """One layer of the port. Errors are relative to the largest of TF1's values."""

    name: str
    kind: str
    depth: int
    weights: list[PairedWeight] = field(default_factory=list)
    # "unmatched": TF1 has no tensor like its output, but what follows agrees.
    status: Literal["agrees", "unmatched", "diverges", "downstream", "unused"] = "unused"
    tf1_op: str | None = None
    error: float | None = None
    floor: float | None = None
    source: str | None = None


@dataclass
class Report(Coverage):
    findings: list[Finding] = field(default_factory=list)  # the root cause first
    tf1_model: str | None = None  # the file that was read: a folder may hold several checkpoints
    layers: list[LayerResult] = field(default_factory=list)
    written: str | None = None  # the file that `convert` wrote
    carried: str | None = None  # what that file has of TF1's optimizer state
    exported: str | None = None  # where the SavedModel is, and what it was compared in
    loading: str | None = None  # how to load that file

    @property
    def status(self) -> int:
        """0: equivalent in all that `checked` lists. 1: different. 2: could not check."""
        if self.findings:
            return 1
        return 0 if self.complete else 2

    @property
    def equivalent(self) -> bool:
        return self.status == 0

    def to_json(self) -> dict[str, Any]:
        return {
            "equivalent": self.equivalent,
            "findings": [{**asdict(finding), "link": finding.link} for finding in self.findings],
            "gaps": [asdict(gap) for gap in self.gaps],
            "accepted": [asdict(gap) for gap in self.accepted],
            "left_out": self.left_out,
            "checked": self.checked,
            "not_checked": list(self.not_checked),
            "not_checked_because": self.not_checked,
            "tf1_model": self.tf1_model,
            "guesses": self.guesses,
            "largest_errors": self.largest_errors,
            "written": self.written,
            "carried": self.carried,
            "exported": self.exported,
            "loading": self.loading,
            "layers": [asdict(layer) for layer in self.layers],
            "steps": [asdict(step) for step in self.steps],
        }

    def __str__(self) -> str:
        lines = [("equivalent", "different", "could not check")[self.status]]
        for finding in self.findings:
            where = "".join(f", {part}" for part in (finding.layer, finding.source) if part)
            lines.append(f"[{finding.stage}{where}] {finding.cause}: {finding.fix}")
        lines += [f"gap: [{gap.stage}, {gap.op}] {gap.what}: {gap.needs}" for gap in self.gaps]
        lines += [f"not checked: {stage}: {reason}" for stage, reason in self.not_checked.items()]
        return "\n".join(lines)
