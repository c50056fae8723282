"""Who runs, and the thread settings of which each gets its best."""

import os
from dataclasses import dataclass

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
ALL, ONE_EACH, ONE = (CORES, CORES), (1, CORES), (1, 1)


@dataclass(frozen=True)
class Entry:
    title: str
    contestant: str  # module:class
    threads: tuple
    needs: str = "tensorflow"
    peer: bool = False
    gpu_only: bool = False
    stock: bool = False  # without the kernel settings of `tune_process`, which the others are given


ENTRIES = {
    "session": Entry("Session", "sessions:Fed", (ALL, ONE_EACH, ONE), peer=True),
    "in_graph": Entry(
        "Session, in-graph data", "sessions:InGraph", (ALL, ONE_EACH, ONE), peer=True
    ),
    "eager": Entry("eager", "keras_loops:Eager", (ALL, ONE)),
    "function": Entry("tf.function", "keras_loops:Traced", (ALL, ONE)),
    "xla": Entry("XLA", "keras_loops:Xla", (ALL, ONE)),
    "fit": Entry("fit", "keras_loops:Fit", (None,), peer=True, stock=True),
    "fit_tuned": Entry("fit, tuned", "keras_loops:TunedFit", (ALL, ONE_EACH), peer=True),
    "torch": Entry("PyTorch", "peer_torch:Torch", (ALL, ONE), "torch", peer=True),
    "jax_jit": Entry("JAX jit", "peer_jax:Jit", (ALL, ONE), "jax", peer=True),
    "jax_scan": Entry("JAX scan", "peer_jax:Scan", (ALL, ONE), "jax", peer=True),
    "trainer": Entry("Trainer", "keras_loops:Compiled", (None,), stock=True),
    "trainer_tuned": Entry(
        "Trainer, tune_process", "keras_loops:CompiledTuned", (None,), stock=True
    ),
    "trainer_mixed": Entry("Trainer, mixed precision", "keras_loops:Mixed", (ALL,), gpu_only=True),
}

# For saved models and their ports.
SESSION_THREADS = ALL, ONE_EACH
REAL_ENTRIES = {
    "trainer": Entry("Trainer", "ported:Compiled", (None,), stock=True),
    "session": Entry("Session", "old_graphs:Fed", SESSION_THREADS, peer=True),
    "in_graph": Entry("Session, in-graph data", "old_graphs:InGraph", SESSION_THREADS, peer=True),
    "fit": Entry("fit", "ported:Fit", (None,), peer=True, stock=True),
}
SERVING_ENTRIES = {
    "trainer": Entry("Trainer", "ported:TrainerPredict", (None,), stock=True),
    "session": Entry("Session", "old_graphs:Serving", SESSION_THREADS, peer=True),
}
SHORT_ENTRIES = {
    "trainer": Entry("Trainer", "ported:ShortTrainer", (None,), stock=True),
    "fit": Entry("fit", "ported:ShortFit", (None,), stock=True),
}
