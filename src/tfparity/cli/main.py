"""Parse the command line, run one command and print its outcome."""

import argparse
import io
import json
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any, NoReturn

from tfparity.cli.chatter import sieve_stderr
from tfparity.errors import InputError
from tfparity.reports.terminal import console
from tfparity.text import printable

# Each is a module of this package with `add_arguments(parser)` and `run(arguments) -> Outcome`.
COMMANDS = [
    "port", "inspect", "check", "convert",
    "compare", "list", "train", "evaluate", "predict", "export",
]  # fmt: skip
COULD_NOT_RUN = 2
INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def make_parser() -> Parser:
    parser = Parser(prog="tfparity", description=import_module("tfparity").__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"tfparity.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
        command.set_defaults(command=module.run)
    return parser


def program() -> int:
    """`main`, with the process to itself."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class name may not fit its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    sieve_stderr()
    return main(sys.argv[1:])


def main(words: Sequence[str]) -> int:
    try:
        arguments = make_parser().parse_args(words)
        # A user's port may print, and stdout is kept for the result.
        with redirect_stdout(sys.stderr):
            outcome = arguments.command(arguments)
        if arguments.json:
            print_json(outcome.data)
        else:
            console().print(outcome.view, crop=False)
    except (InputError, OSError) as error:
        return fail(str(error), COULD_NOT_RUN, as_json="--json" in words)
    except KeyboardInterrupt:
        return fail("interrupted", INTERRUPTED, as_json="--json" in words)
    except Exception as error:  # Python would exit with 1, which here means "different"
        print(printable(traceback.format_exc()), file=sys.stderr)
        return fail(f"a fault in tfparity: {error!r}", COULD_NOT_RUN, as_json="--json" in words)
    return int(outcome.status)


def fail(message: str, status: int, *, as_json: bool) -> int:
    print(f"tfparity: error: {printable(message)}", file=sys.stderr)
    if as_json:
        print_json({"error": message})
    return status


def print_json(data: dict[str, Any]) -> None:
    # JSON has no NaN or infinity; they become null.
    print(json.dumps(json.loads(json.dumps(data), parse_constant=lambda _: None), indent=2))
