"""Try a fix of the port's update: apply it for a while, and take the steps again."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple
from unittest import mock

from tfparity._internals.optimizers import built_for, spared_from_decay, with_rate, with_spared
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.lockstep import updates_taken_again
from tfparity.errors import InputError
from tfparity.ports.port import is_library_object
from tfparity.weights.optimizer_state import rate_at, schedule_of


class Proposal(NamedTuple):
    finding: Finding
    fix: AbstractContextManager[Any]
    weights: Collection[int]  # those that it should mend, by index


def mends(evidence: Evidence, proposal: Proposal) -> bool:
    try:
        with proposal.fix:
            steps = updates_taken_again(evidence)
            return all(set(step.failing("update")).isdisjoint(proposal.weights) for step in steps)
    except InputError, TypeError, ValueError:  # Keras refuses some settings together
        return False
    finally:
        evidence.optimizers.fresh.restore()


@contextmanager
def replaced(optimizer: Any, other: Any) -> Iterator[None]:
    """Wherever the port keeps `optimizer`, its steps are taken by `other`."""
    other.build(built_for(optimizer))
    with mock.patch.dict(vars(optimizer), apply=other.apply, stand_in=other):
        yield


@contextmanager
def with_settings(optimizer: Any, settings: dict[str, Any]) -> Iterator[None]:
    """`settings` are arguments of its class, or "spared": the weights that do not decay.

    A class of the user's may not be made again from its config, so that is changed in place.
    """
    settings = dict(settings)
    spared = settings.pop("spared", spared_from_decay(optimizer))
    with ExitStack() as stack:
        if is_library_object(optimizer):
            twin = twin_of(optimizer, settings)
            stack.enter_context(replaced(optimizer, twin))
            optimizer = twin
        else:
            stack.enter_context(with_rate(optimizer, _rate(optimizer, settings)))
            settings.pop("learning_rate", None)
            stack.enter_context(mock.patch.dict(vars(optimizer), settings))
        stack.enter_context(with_spared(optimizer, spared))
        yield


def twin_of(optimizer: Any, settings: dict[str, Any]) -> Any:
    with with_rate(optimizer, 0.0):  # a schedule need not have a config
        config = optimizer.get_config()
    return type(optimizer)(**config | settings | {"learning_rate": _rate(optimizer, settings)})


def _rate(optimizer: Any, settings: dict[str, Any]) -> Any:
    return settings.get("learning_rate", schedule_of(optimizer) or rate_at(optimizer, 0))


@contextmanager
def with_constraints(constraints: list[tuple[Any, Any]]) -> Iterator[None]:
    with ExitStack() as stack:
        for weight, constraint in constraints:
            stack.callback(setattr, weight, "constraint", weight.constraint)
            weight.constraint = constraint
        yield
