"""One step of an LSTM, a GRU or a simple cell."""

from collections.abc import Iterator, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from itertools import product
from typing import Any

from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Literal, Op, Value
from tfparity.model.idioms.activations import named
from tfparity.model.idioms.noise import dropped
from tfparity.model.idioms.recurrent.gates import Piece, Sum, as_gate, as_sum, side_by_side
from tfparity.model.idioms.terms import either_way, number


@dataclass(frozen=True)
class Step:
    kind: str  # the layer that repeats it
    settings: Mapping[str, Any]
    weights: Mapping[str, Stored]
    x: Value
    before: tuple[Value, ...]  # the states in Keras's order: the output, then an LSTM's cell
    after: tuple[Value, ...]
    kept: Value | None = None  # an LSTM's old cell state times its forget gate


def steps_to(h: Value) -> list[Step]:
    """The readings of a value as a cell's new output. Either operand may be the old one."""
    return [step for reading in (_lstm, _gru, _simple) for step in reading(h) if step]


def _unmasked(value: Value) -> tuple[Value, Any]:
    """Keras drops inputs and states by multiplying them with dropped ones."""
    for x, mask in either_way(value, "Mul"):
        if (found := dropped(mask)) and number(found.x) == 1:
            return x, found.rate
    return value, 0.0


def _step(kind: str, gates: Sequence[Sum], h: Value, settings: dict[str, Any]) -> Step | None:
    """The step whose gates, in Keras's order, each read one input and `h`."""
    if any(len(gate.terms) != 2 for gate in gates):
        return None
    ordered = [sorted(gate.terms, key=lambda term: _unmasked(term[0])[0] is h) for gate in gates]
    read = {(_unmasked(x), _unmasked(state)) for (x, _), (state, _) in ordered}
    ((x, rate), (state, recurrent_rate)), *others = read
    if others or state is not h or x is h:
        return None
    weights = {
        "kernel": side_by_side([terms[0][1] for terms in ordered]),
        "recurrent_kernel": side_by_side([terms[1][1] for terms in ordered]),
    }
    if any(gate.biases or gate.offset for gate in gates):
        weights["bias"] = _bias(gates, two_rows=settings.get("reset_after", False))
    found = {f"cell.{key}": stored for key, stored in weights.items() if stored}
    units = len(ordered[0][1][1].columns)
    if len(found) < len(weights) or found["cell.recurrent_kernel"].shape[0] != units:
        return None
    settings = {"units": units, **settings, "use_bias": "bias" in weights}
    settings |= {"dropout": rate, "recurrent_dropout": recurrent_rate}
    return Step(kind, settings, found, x, (h,), ())


def _bias(gates: Sequence[Sum], *, two_rows: bool) -> Stored | None:
    if any(len({(p.stored, p.columns) for p in gate.biases}) != 1 for gate in gates):
        return None
    if any(len(gate.biases) != 1 + two_rows for gate in gates):
        return None
    pieces: list[Piece] = [gate.biases[0] for gate in gates]
    pieces = [replace(piece, rows=range(2)) for piece in pieces] if two_rows else pieces
    bias = side_by_side(pieces, [gate.offset for gate in gates])
    return bias if two_rows or not bias else bias.reshaped(bias.shape[-1])


def _states(gate: Sum) -> list[Value]:
    return [_unmasked(x)[0] for x, _ in reversed(gate.terms)]


def _lstm(h: Value) -> Iterator[Step | None]:
    for leaving, shown in either_way(h, "Mul"):
        if not (squashed := named(shown)) or not (leave := as_gate(leaving)):
            continue
        activation, c = squashed
        for kept, added in either_way(c, "Add"):
            ways = product(either_way(kept, "Mul"), either_way(added, "Mul"))
            for (forgetting, old), (entering, fresh) in ways:
                forget, enter, new = as_gate(forgetting), as_gate(entering), as_gate(fresh)
                if (
                    forget
                    and enter
                    and new
                    and forget[0] == enter[0] == leave[0] != new[0] == activation
                ):
                    gates = [enter[1], forget[1], new[1], leave[1]]
                    settings = {"activation": activation, "recurrent_activation": leave[0]}
                    for state in _states(leave[1]):
                        step = _step("LSTM", gates, state, settings)
                        yield step and replace(step, before=(state, old), after=(h, c), kept=kept)


def _gru(h: Value) -> Iterator[Step | None]:
    for kept, added in either_way(h, "Add"):
        for (updating, old), (rest, fresh) in product(
            either_way(kept, "Mul"), either_way(added, "Mul")
        ):
            match rest, named(fresh):
                case Op("Sub", [Literal(1), same]), (activation, total) if same is updating:
                    update = as_gate(updating)
                    for resetting, new, after in _candidates(total, old):
                        if update and (reset := as_gate(resetting)) and reset[0] == update[0]:
                            settings = {"activation": activation, "recurrent_activation": reset[0]}
                            settings |= {"reset_after": after}
                            step = _step("GRU", [update[1], reset[1], new], old, settings)
                            yield step and replace(step, after=(h,))


def _candidates(total: Value, h: Value) -> Iterator[tuple[Value, Sum, Any]]:
    """The reset gate, the candidate's sum without it, and whether it comes after the product."""
    if (found := as_sum(total)) and len(found.terms) == 2:
        for (gated, piece), other in (found.terms, found.terms[::-1]):
            for reset, state in either_way(gated, "Mul"):
                if _unmasked(state)[0] is h:
                    yield reset, replace(found, terms=(other, (state, piece))), False
    for of_input, gated in either_way(total, "Add"):
        for reset, of_state in either_way(gated, "Mul"):
            if (first := as_sum(of_input)) and (second := as_sum(of_state)):
                yield reset, Sum(first.terms + second.terms, first.biases + second.biases), True


def _simple(h: Value) -> Iterator[Step | None]:
    if gate := as_gate(h):
        for state in _states(gate[1]):
            step = _step("SimpleRNN", [gate[1]], state, {"activation": gate[0]})
            yield step and replace(step, after=(h,))
