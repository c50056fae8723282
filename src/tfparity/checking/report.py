"""What a check found."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from tfparity.differences import find_difference

type Stage = Literal["weights", "forward", "loss", "gradients", "update", "state"]
STAGES: tuple[Stage, ...] = get_args(Stage.__value__)


@dataclass
class Finding:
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
class StepResult:
    """The tensor of one stage that came nearest to its limit, on one batch."""

    stage: Stage
    step: int
    error: float
    floor: float
    limit: float

    @property
    def passes(self) -> bool:
        return self.error <= self.limit

    @property
    def excess(self) -> float:
        return self.error / max(self.limit, 1e-300)


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)  # the root cause first
    tf1_model: str | None = None  # the file that was read: a folder may hold several checkpoints
    checked: dict[Stage, str] = field(default_factory=dict)  # what each stage covered
    not_checked: dict[Stage, str] = field(default_factory=dict)  # why not
    incomplete: bool = False  # a stage that both sides have could not be checked
    guesses: list[str] = field(default_factory=list)
    layers: list[LayerResult] = field(default_factory=list)
    steps: list[StepResult] = field(default_factory=list)
    # Absolute. That of the update is in the weights after a step on the same gradients.
    largest_errors: dict[Stage, float] = field(default_factory=dict)
    written: str | None = None  # the file that `convert` wrote
    carried: str | None = None  # what that file has of TF1's optimizer state
    loading: str | None = None  # how to load that file

    @property
    def status(self) -> int:
        """0: equivalent in all that `checked` lists. 1: different. 2: could not check."""
        if self.findings:
            return 1
        proven = "forward" in self.checked and all(step.passes for step in self.steps)
        return 0 if proven and not self.incomplete else 2

    @property
    def equivalent(self) -> bool:
        return self.status == 0

    def skip(self, stages: Iterable[Stage], reason: str, *, owed: bool) -> None:
        """Note stages as not checked. They are `owed` if both sides have them."""
        for stage in stages:
            self.checked.pop(stage, None)
            self.not_checked[stage] = reason
        self.incomplete |= owed

    def to_json(self) -> dict[str, Any]:
        return {
            "equivalent": self.equivalent,
            "findings": [{**asdict(finding), "link": finding.link} for finding in self.findings],
            "checked": self.checked,
            "not_checked": list(self.not_checked),
            "not_checked_because": self.not_checked,
            "tf1_model": self.tf1_model,
            "guesses": self.guesses,
            "largest_errors": self.largest_errors,
            "written": self.written,
            "carried": self.carried,
            "loading": self.loading,
            "layers": [asdict(layer) for layer in self.layers],
            "steps": [asdict(step) for step in self.steps],
        }

    def __str__(self) -> str:
        lines = [("equivalent", "different", "could not check")[self.status]]
        for finding in self.findings:
            where = "".join(f", {part}" for part in (finding.layer, finding.source) if part)
            lines.append(f"[{finding.stage}{where}] {finding.cause}: {finding.fix}")
        lines += [f"not checked: {stage}: {reason}" for stage, reason in self.not_checked.items()]
        return "\n".join(lines)
