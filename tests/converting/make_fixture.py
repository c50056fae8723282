"""Write this release's converted model: `python -m tests.converting.make_fixture`.

That of an earlier release is never written again.
"""

from importlib.metadata import version
from pathlib import Path

import numpy as np

import tfparity
from examples.old_data import readings
from examples.port import build
from tests.sources import samples
from tfparity import compat

FIXTURES = Path(__file__).with_name("fixtures")
CHECKPOINT = Path(__file__).parents[2] / "examples" / "checkpoint" / "pump.ckpt"

if __name__ == "__main__":
    out, model = FIXTURES / f"pump-{version('tfparity')}.keras", build()
    model.compile(compat.Adam(0.01), model.loss)
    tfparity.convert(CHECKPOINT, model, out)
    signals, states = readings(8, seed=1000)
    with samples.restored(CHECKPOINT) as session:
        before = session.run("dense_1/BiasAdd:0", {"signal:0": signals})
        samples.train(session, signals, states, ("signal:0", "labels:0"))
        after = session.run("dense_1/BiasAdd:0", {"signal:0": signals})
    np.savez(out.with_suffix(".npz"), signals=signals, states=states, before=before, after=after)
