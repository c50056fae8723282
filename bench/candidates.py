"""Time each of the trainer's forms beside the Session, in one process: a quick look for tuning.

Usage: python -m bench.candidates [--predict ROWS] [--profile] NAME...

A name is that of a pair or of a real model. `--profile` adds the fastest form's time by type of op.
"""

import argparse
import time
from collections import Counter
from copy import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import tensorflow as tf
from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

from bench import keras_loops, old_graphs, ported, sessions
from bench.jobs import make_job
from bench.real_models import REAL_MODELS, ports_folder, real_job
from tfparity.pairs.catalogue import PAIRS
from tfparity.training.epochs import feed_of
from tfparity.training.forms import Form, candidates, plain_form
from tfparity.training.graphs.calls import inlined
from tfparity.training.loops import Loop
from tfparity.training.predicting import as_call
from tfparity.training.steps import Steps
from tfparity.training.trial import Expected

ROUNDS, ROUND_SECONDS, STEPS_PER_CALL = 5, 0.05, 512
DEFAULT_THREADS = 0, 0


def job_and_model(name):
    if name in REAL_MODELS:
        job = real_job(name, ports_folder())
        return job, ported.load_port(job)
    job, _ = make_job(name, PAIRS[name].batch_size, "/CPU:0")
    return job, keras_loops.Compiled(job, None).model


def contestants(name, rows):
    """The job, the Keras model, and the Session's forms."""
    job, model = job_and_model(name)
    if name in REAL_MODELS:
        job = replace(job, batch_size=rows or job.batch_size)
        kinds = [old_graphs.Serving] if rows else [old_graphs.Fed, old_graphs.InGraph]
    else:
        kinds = [] if rows else [sessions.Fed, sessions.InGraph]
    return job, model, {f"Session, {kind.__name__}": kind(job, DEFAULT_THREADS) for kind in kinds}


def forms_of(job, model, rows):
    """The traced step, its plain form, and what turns a form into a function of a step count."""
    feed = feed_of(job.data()[:1] if rows else job.data())
    size = rows or job.batch_size
    step = Steps(model, None, "predict" if rows else "train", True).trace(feed.layout(size))

    def predicting(form):
        call, columns = as_call(None, form), feed.gather(slice(size))
        return lambda count: [call(columns) for _ in range(count)][-1]

    def training(form):
        loop = Loop(form)
        return lambda count: loop.on_rows(feed, job.batches(count), STEPS_PER_CALL)[1]

    if rows:
        return step, Form(step, inlined(step), []), predicting
    return step, plain_form(step, model), training


def look(name, rows, profile):
    job, model, old = contestants(name, rows)
    step, plain, runner = forms_of(job, model, rows)
    runs = {title: partial(run_session, session, job) for title, session in old.items()}
    runs["plain"], remarks = runner(plain), {"plain": f"{len(step.ops)} ops"}
    expected = Expected(step, partial(runs["plain"], 1))
    for candidate in candidates(plain, model, few_rows=rows == 1):
        started = time.perf_counter()
        if form := candidate.make():
            runs[candidate.name] = runner(form)
            verdict = "" if expected.is_met_by(partial(runs[candidate.name], 1)) else ", NO MATCH"
            remarks[candidate.name] = f"{time.perf_counter() - started:.1f} s to make{verdict}"
    seconds = in_turns(runs)
    yardstick = min([seconds[title] for title in old] or [seconds["plain"]])
    print(f"{name}, {rows or job.batch_size} rows")
    for title, each in seconds.items():
        print(
            f"  {title:24}{each * 1e6:10,.0f} µs{yardstick / each:7.2f}x  {remarks.get(title, '')}"
        )
    if profile:
        best = min(seconds.keys() - old.keys(), key=seconds.get)
        print(f"  {best}: {by_op(runs[best], max(int(0.2 / seconds[best]), 1))}")


def run_session(session, job, count):
    return session.train(job.batches(count))


def in_turns(runs):
    def timed(run, count):
        started = time.perf_counter()
        own = run(count)
        return (own if isinstance(own, float) else time.perf_counter() - started) / count

    estimates = {title: min(timed(run, 2), timed(run, 2)) for title, run in runs.items()}
    counts = {title: int(ROUND_SECONDS / each) + 1 for title, each in estimates.items()}
    rounds = [{t: timed(run, counts[t]) for t, run in runs.items()} for _ in range(ROUNDS)]
    return {title: min(each[title] for each in rounds) for title in runs}


def by_op(run, count):
    """Microseconds per step. An XLA kernel's parts are also counted in its `_XlaRun`."""
    with TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            run(count)
        space = XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes())
    totals = Counter()
    for plane in space.planes:
        for event in (event for line in plane.lines for event in line.events):
            name = plane.event_metadata[event.metadata_id].name
            totals[name.rpartition(":")[2].rstrip(".0123456789")] += event.duration_ps / 1e6 / count
    return ", ".join(f"{name} {total:,.0f}" for name, total in totals.most_common(20))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--predict", type=int, metavar="ROWS")
    parser.add_argument("--profile", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.names:
        look(name, arguments.predict, arguments.profile)
