"""Check that a Keras 3 port computes and trains as a TF1 model does."""

import ast
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfparity.cli import startup
from tfparity.cli.outcome import Outcome
from tfparity.errors import InputError

if TYPE_CHECKING:
    from tfparity.checking.report import Report

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "tf1_model",
        metavar="TF1_MODEL",
        help="a checkpoint (its prefix, one of its files or its folder), a frozen .pb or .pbtxt, "
        "a SavedModel, or a Keras 2 file (.h5, .keras, or .json beside its weights)",
    )
    add = parser.add_argument
    add("--objects", metavar="FILE.py", help="a Keras 2 model's Lambdas and custom classes")
    add("--old-model", metavar="FILE.py:FUNCTION", help="builds the Keras 2 model of bare weights")


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    add("port", metavar="PORT", help="FILE.py:FUNCTION or MODULE:FUNCTION; gives a Keras 3 model")
    add_options(parser)


def add_export(parser: ArgumentParser) -> None:
    text = "also write a SavedModel that serves as the old one did"
    parser.add_argument("--export", metavar="DIR", help=text)


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--input", metavar="T", **repeated, help="an input, in the port's order; KEY=T for a dict")
    add("--output", metavar="T", **repeated, help="the tensor that the port's output stands for")
    add("--labels", metavar="T", **repeated, help="the labels; a second one is the sample weights")
    add("--loss", metavar="T", help="the loss that training minimises")
    add("--feed", metavar="T=V", **repeated, help="a value for a placeholder")
    add("--train-feed", metavar="T=V", **repeated, help="overrides --feed in training mode")
    add("--data", metavar="FILE.npz", help="real examples, each array named after its tensor")
    add("--map", metavar="FILE", help="a JSON file that pairs weights by hand")
    add("--ema", action=BooleanOptionalAction, help="take the moving averages of the weights")
    add("--batch-size", metavar="N", type=int, help="the rows of each batch")
    add("--accept", metavar="OP", **repeated, help="an op that the trials need not reach")
    add("--plot", metavar="FILE", type=Path, help="draw the errors (.png, .svg or .pdf)")


def run(arguments: Namespace) -> Outcome:
    options = read_options(arguments)
    startup.start_tensorflow(checks=True)
    from tfparity.tasks.check import check

    report = check(arguments.tf1_model, arguments.port, **options)
    return outcome(report, arguments, report.status)


def read_options(arguments: Namespace) -> dict[str, Any]:
    plot, inputs = arguments.plot, arguments.input
    if plot and (plot.suffix.lower() not in PLOT_SUFFIXES or not plot.parent.is_dir()):
        raise InputError(f"--plot needs a .png, .svg or .pdf file in a folder that exists: {plot}")
    if any("=" in word for word in inputs):
        inputs = dict(_split(word, "--input", "KEY=TENSOR") for word in inputs)
    return {
        "inputs": inputs or None,
        "output": arguments.output or None,
        "labels": arguments.labels or None,
        "loss": arguments.loss,
        "feed": _feeds(arguments.feed, "--feed"),
        "train_feed": _feeds(arguments.train_feed, "--train-feed"),
        "data": arguments.data,
        "weight_map": arguments.map,
        "ema": arguments.ema,
        "batch_size": arguments.batch_size,
        "accept": arguments.accept,
        "objects": arguments.objects,
        "old_model": arguments.old_model,
    }


def _split(word: str, flag: str, form: str) -> tuple[str, str]:
    name, _, value = word.partition("=")
    if not name or not value:
        raise InputError(f"write {flag} as {form}, not {word}")
    return name, value


def _feeds(words: list[str], flag: str) -> dict[str, Any]:
    feeds = {}
    for name, text in (_split(word, flag, "TENSOR=VALUE") for word in words):
        try:
            feeds[name] = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        except ValueError, SyntaxError:
            feeds[name] = text
    return feeds


def outcome(report: Report, arguments: Namespace, status: int) -> Outcome:
    from tfparity.reports.check import check_view

    if arguments.plot:
        from tfparity.reports.check_plot import plot_errors

        plot_errors(report, arguments.plot)
    return Outcome(report.to_json(), check_view(report), status)
