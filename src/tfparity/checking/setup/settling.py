"""Settle the pairing and the ends by running both sides on one batch."""

import numpy as np

from tfparity.checking.ledger.variables import unread_links
from tfparity.checking.rig import Rig
from tfparity.checking.setup.ends import allow_final_activations, input_flags, settle_ends
from tfparity.checking.setup.search import make_pairer, settle_pairing
from tfparity.checking.trials.activations import Expected, Matching
from tfparity.checking.trials.inference import trials
from tfparity.checking.verdict import Verdict
from tfparity.errors import InputError
from tfparity.measure import finite
from tfparity.weights.pairing import Choices


def settle(rig: Rig, verdict: Verdict) -> tuple[Rig, Matching]:
    rig = allow_final_activations(rig, verdict)
    pairer, likeliest = make_pairer(rig), rig.setup.signature.order
    rig = rig.using(pairing=pairer.pair(likeliest, Choices()))
    rig, matching = settle_pairing(rig, pairer, _probe(rig))
    if matching.complete and rig.setup.signature.order != likeliest:
        raise InputError(
            "the port agrees only if it takes TF1's inputs in another order than the graph's. "
            f"If it is meant to, pass {input_flags(rig)}; if not, it has them swapped"
        )
    rig = settle_ends(rig, matching, verdict)
    return rig.using(spare=unread_links(rig)), matching


def _probe(rig: Rig) -> Expected:
    for batch, state in trials(rig):
        expected = Expected(rig, batch, state, training=False)
        if finite(expected.values.get(name, np.zeros(0)) for name in rig.setup.outputs):
            return expected
    raise InputError("TF1 gives NaN or infinity on every batch: pass real ones with --data")
