"""Hold a converted model to TF1's own next steps."""

import numpy as np

from tests.sources import samples


def assert_trains_on_as_tf1(
    model, prefix, batches, variables, feeds=("x:0", "y:0"), rtol=1e-3, after=()
):
    """`variables` are TF1's names for the model's weights. The changes are what is compared.

    `after` are the ops that the script ran after each step.
    """
    tensors = [f"{name}:0" for name in variables]
    with samples.restored(prefix) as session:
        start = session.run(tensors)
        np.testing.assert_equal(model.get_weights(), start)
        for x, y in batches:
            samples.train(session, x, y, feeds)
            session.run(after)
            model.train_on_batch(x, y)
        for before, tf1, ported in zip(
            start, session.run(tensors), model.get_weights(), strict=True
        ):
            assert np.linalg.norm(ported - tf1) < rtol * np.linalg.norm(tf1 - before)
