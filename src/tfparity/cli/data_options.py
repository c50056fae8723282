"""The options that describe the user's data, shared by the commands that read it."""

import argparse
import csv
import re
import sys
from dataclasses import fields

from tfparity.data.options import TEST_SHARE, CsvFormat, DataOptions


def names(text: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def image_size(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"([0-9]+)(?:[xX,]([0-9]+))?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 64 or 48x64")
    return int(found[1]), int(found[2] or found[1])


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("your own data")
    add = group.add_argument
    add(
        "--data", metavar="PATH", help="a folder of class folders, an .npz, IDX files or a CSV file"
    )
    add("--test-data", metavar="PATH", help="the same for testing; without it a share is held out")
    add("--test-share", type=float, metavar="SHARE", help=f"that share (default: {TEST_SHARE})")
    add("--image-size", type=image_size, metavar="N|HxW", help="resize images to this")
    add("--label", metavar="COLUMN", help="the column of a table to predict")
    add("--columns", type=names, metavar="A,B", help="learn from these columns only")
    add("--ignore", type=names, metavar="A,B", help="do not learn from these columns")
    add("--categories", type=names, metavar="A,B", help="take these as categories, as written")
    add_csv_arguments(parser)


def add_csv_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("how a CSV file is written").add_argument
    add("--column-names", type=names, metavar="A,B", help="for a file without a header")
    add(
        "--delimiter",
        type=lambda text: "\t" if text in ("tab", r"\t") else text,
        metavar="CHARACTER",
        help="or `tab` (default: detected)",
    )
    add("--decimal", metavar="MARK", help="`.` or `,` (default: detected)")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")


def data_options(arguments: argparse.Namespace) -> DataOptions:
    return DataOptions(**{f.name: getattr(arguments, f.name) for f in fields(DataOptions)})


def csv_format(arguments: argparse.Namespace) -> CsvFormat:
    return CsvFormat(**{f.name: getattr(arguments, f.name) for f in fields(CsvFormat)})


def print_note(text: str) -> None:
    from tfparity.text import printable

    print(f"tfparity: note: {printable(text)}", file=sys.stderr)
