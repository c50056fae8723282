"""Name the cause of a difference.

A rule is a function that looks at the evidence and returns a finding, or None if the cause is not
its own. The first rule of a stage that answers is believed, so the more specific come first.
"""

import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

from tfparity.checking.report import Finding
from tfparity.diagnosis.divergence import Divergence
from tfparity.diagnosis.rules import (
    operations,
    order,
    settings,
    values,
)

FORWARD: list[Callable[[Divergence], Finding | None]] = [
    operations.gru_reset,
    values.dropout,
    operations.resize,
    operations.norm_axes,
    operations.where_with_a_vector,
    operations.skip_connection,
    values.attention_mask,
    values.shifted_channels,
    order.rearranged,
    values.activation,
    values.clipped,
    operations.other_operation,
    operations.other_attribute,
    operations.explicit_padding,
    values.rescaled,
]


def explain_forward(divergence: Divergence) -> tuple[Finding, AbstractContextManager[Any] | None]:
    """The cause and, where it is a setting of a layer, a context in which that is mended."""
    finding, repair = first_answer([settings.confirm_setting], divergence) or (None, None)
    return finding or first_answer(FORWARD, divergence) or operations.unknown(divergence), repair


def first_answer(rules: Iterable[Callable[..., Any]], *evidence: Any) -> Any:
    for rule in rules:
        try:
            with warnings.catch_warnings(action="ignore"):  # Keras remarks on each wrong guess
                answer = rule(*evidence)
            if answer:
                return answer
        except Exception as error:
            # The difference stands, and its place is known, even if a rule cannot read the graph.
            warnings.warn(f"the rule {rule.__name__} failed: {error!r}", stacklevel=1)
    return None
