"""Made-up vibration readings from a pump: healthy, unbalanced, or with a worn bearing."""

import numpy as np


def readings(rows, seed):
    """Windows [rows, 32 samples, 2 axes] and their labels. Each state hums at its own pitch."""
    random = np.random.RandomState(seed)
    labels = random.randint(3, size=rows)
    phase = random.uniform(0, 2 * np.pi, (rows, 1, 2))
    hum = np.sin(np.arange(32)[:, None] * (0.5 + 0.3 * labels[:, None, None]) + phase)
    return (hum + random.normal(0, 0.8, hum.shape)).astype(np.float32), labels.astype(np.int32)
