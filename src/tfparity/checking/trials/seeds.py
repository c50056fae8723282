"""Both sides get the same random numbers, which hides how each seeds its own. Compare that too."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.graph.noise import Noise
from tfparity.ports.tracing import Trace


class Seeding(NamedTuple):
    """Random ops, each listed once for each draw."""

    repeating: list[str]  # draw the same numbers in every run
    related: list[str]  # start with the same numbers as another draw of the run
    copies: list[str]  # draw the very same numbers as another


def compare_seeding(
    rig: Rig, trace: Trace, run_old: Callable[[], object], run_port: Callable[[], object]
) -> list[Finding]:
    old, port = _seeding(rig.old.runner.noise, run_old), _seeding(trace.noise, run_port)

    def finding(sites: list[str], cause: str, fix: str) -> list[Finding]:
        call, line = trace.drawers[sites[-1]] if sites else (None, None)
        layer = call.layer.name if call and call.layer is not rig.port.model else None
        cause = cause.replace("LAYER", f"`{layer}`" if layer else "the port")
        return [Finding("forward", layer, cause, fix, source=line)]

    if port.repeating and not old.repeating:
        cause = "LAYER has a fixed seed, so it draws the same numbers on every batch; TF1 does not"
        return finding(port.repeating, cause, "pass a `keras.random.SeedGenerator` as the seed")
    if old.repeating and not port.repeating:
        cause = f"TF1's {old.repeating[0]} has a fixed seed, and LAYER draws anew on every batch"
        return finding(list(trace.noise.drawn), cause, "pass an integer as the seed")
    if port.related and not old.related:
        cause = "LAYER has the same seed as an earlier draw, so both get the same numbers"
        return finding(port.related, f"{cause}; TF1's are independent", "give each its own seed")
    if old.copies and not port.copies:
        cause = f"TF1's {old.copies[0]} has the same seed as an earlier draw, and so the same mask"
        fix = "give both layers one integer as `seed`"
        return finding(list(trace.noise.drawn), f"{cause}; LAYER draws its own", fix)
    return []


def _seeding(noise: Noise, run: Callable[[], object]) -> Seeding:
    run()
    first = noise.streams
    run()
    seeding = Seeding([], [], [])
    for stream, draws in noise.streams.items():
        if stream.call is None and stream in first:
            seeding.repeating.extend(site for site, _ in draws)
        sizes = Counter(size for _, size in draws)
        seeding.related.extend(site for site, _ in draws[1:])
        seeding.copies.extend(site for site, size in draws[1:] if sizes[size] > 1)
    return seeding
