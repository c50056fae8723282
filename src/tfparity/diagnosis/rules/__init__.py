"""Name the cause of a difference.

A rule is a function that looks at the evidence and returns a finding, or None if the cause is not
its own. The first rule of a stage that answers is believed, so the more specific come first.
"""

import warnings
from collections.abc import Callable, Iterable
from typing import Any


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
