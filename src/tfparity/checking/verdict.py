"""What a check decided, before any cause is named."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

type Stage = Literal["weights", "forward", "loss", "gradients", "update", "state"]
STAGES: tuple[Stage, ...] = get_args(Stage.__value__)


class Mismatch:
    """Evidence that the two sides differ. `diagnosis` has an explanation for each kind."""


class Compared(NamedTuple):
    """One trial."""

    passes: bool
    sharp: bool  # whether the sides are close, and not merely as far apart as their noise
    mismatch: Mismatch | None


@dataclass
class Gap:
    """Something that either side computes, and that no trial exercised."""

    stage: Stage
    op: str  # the name by which `--accept` waives it
    what: str
    needs: str  # the data or the flag that would close it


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


@dataclass(kw_only=True)
class Coverage:
    """What a check looked at, and what it did not."""

    checked: dict[Stage, str] = field(default_factory=dict)  # what each stage covered
    not_checked: dict[Stage, str] = field(default_factory=dict)  # why not
    incomplete: bool = False  # a stage that both sides have could not be checked
    gaps: list[Gap] = field(default_factory=list)  # any of them withholds the verdict
    accepted: list[Gap] = field(default_factory=list)  # the gaps that the user waived
    left_out: dict[str, str] = field(default_factory=dict)  # saved variables, each with the reason
    guesses: list[str] = field(default_factory=list)
    steps: list[StepResult] = field(default_factory=list)
    # Absolute. That of the update is in the weights after a step on the same gradients.
    largest_errors: dict[Stage, float] = field(default_factory=dict)

    @property
    def complete(self) -> bool:
        """Whether all that is claimed was compared, and agreed."""
        agreed = "forward" in self.checked and all(step.passes for step in self.steps)
        return agreed and not self.incomplete and not self.gaps

    def guess(self, text: str) -> None:
        self.guesses.append(text)

    def skip(self, stages: Iterable[Stage], reason: str, *, owed: bool) -> None:
        """Note stages as not checked. They are `owed` if both sides have them."""
        for stage in stages:
            self.checked.pop(stage, None)
            self.not_checked[stage] = reason
        self.incomplete |= owed


@dataclass(kw_only=True)
class Verdict(Coverage):
    """Each stage enters its part as it runs."""

    mismatches: list[Mismatch] = field(default_factory=list)
    settled: set[Hashable] = field(default_factory=set)  # the tests of the modes audited so far

    def accept(self, ops: Iterable[str]) -> None:
        waived = set(ops)
        self.accepted += [gap for gap in self.gaps if gap.op in waived]
        self.gaps = [gap for gap in self.gaps if gap.op not in waived]
