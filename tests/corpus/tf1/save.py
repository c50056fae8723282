"""Train the corpus briefly and save it. Needs real TensorFlow 1.15.

    python tests/corpus/tf1/save.py [NAME...]

Beside each model goes `<name>.npz`, a record of what TensorFlow 1.15 computed with it. It lets
the ports be tested without the checker.
"""

import inspect
import shutil
import sys
from pathlib import Path

import dense
import images
import numpy as np
import sequences
import tensorflow as tf

SAVED = Path(__file__).parents[1] / "saved"
RECORDED_STEPS = 3
PROGRAMS = {
    name: function
    for module in (dense, images, sequences)
    for name, function in vars(module).items()
    if inspect.isfunction(function) and function.__module__ == module.__name__
}


def start():
    config = tf.ConfigProto(
        allow_soft_placement=True, intra_op_parallelism_threads=1, inter_op_parallelism_threads=1
    )
    session = tf.Session(config=config)
    session.run(tf.global_variables_initializer())
    return session


def feed(job, batch, mode):
    return {**dict(zip([*job.inputs.values(), job.labels], batch)), **(mode or {})}


def write(job, session, folder):
    shutil.rmtree(folder, ignore_errors=True)
    if job.form == "saved_model":
        tf.saved_model.simple_save(session, str(folder), job.inputs, {"output": job.output})
    elif job.form == "checkpoint":
        folder.mkdir(parents=True)
        tf.train.Saver(save_relative_paths=True).save(session, str(folder / "model.ckpt"))
    else:
        frozen = tf.graph_util.convert_variables_to_constants(
            session, session.graph_def, [job.output.op.name]
        )
        tf.io.write_graph(frozen, str(folder), f"frozen.{job.form}", as_text=job.form == "pbtxt")


def model_variables():
    moving = [v for v in tf.global_variables() if v.op.name.endswith(("_mean", "_variance"))]
    return {v.op.name: v for v in tf.trainable_variables() + moving}


def record(program, weights):
    """The output, then a few steps from a fresh optimizer and with dropout off."""
    job = program(dropout=False) if inspect.signature(program).parameters else program()
    variables = model_variables()
    session = start()
    for name, value in weights.items():
        variables[name].load(value, session)
    random = np.random.RandomState(1)
    batches = [job.batch(random) for _ in range(RECORDED_STEPS)]
    columns = [np.stack(column) for column in zip(*batches)]
    return {
        **{f"input:{name}": column for name, column in zip(job.inputs, columns)},
        "labels": columns[-1],
        "output": session.run(job.output, feed(job, batches[0], job.inference)),
        "losses": [
            session.run([job.loss, job.train_op], feed(job, batch, job.training))[0]
            for batch in batches
        ],
        **{f"before:{name}": value for name, value in weights.items()},
        **{f"after:{name}": value for name, value in session.run(variables).items()},
    }


def save(name):
    with tf.Graph().as_default():
        tf.set_random_seed(0)
        job = PROGRAMS[name]()
        session = start()
        random = np.random.RandomState(0)
        for _ in range(job.steps):
            session.run(job.train_op, feed(job, job.batch(random), job.training))
        write(job, session, SAVED / name)
        weights = session.run(model_variables())
    with tf.Graph().as_default():
        np.savez_compressed(SAVED / f"{name}.npz", **record(PROGRAMS[name], weights))


if __name__ == "__main__":
    if not tf.__version__.startswith("1.15."):
        sys.exit(f"the corpus is saved by TensorFlow 1.15, and this is {tf.__version__}")
    for chosen in sys.argv[1:] or PROGRAMS:
        save(chosen)
