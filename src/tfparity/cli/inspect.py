"""Describe an old model: its inputs, outputs, layers, loss and optimizer."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from tfparity.cli import startup
from tfparity.cli.check import add_model
from tfparity.cli.outcome import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)


def run(arguments: Namespace) -> Outcome:
    startup.start_tensorflow()
    from tfparity.reports.inspect import inspect_view
    from tfparity.tasks.inspect import inspect

    summary = inspect(arguments.tf1_model, objects=arguments.objects, old_model=arguments.old_model)
    return Outcome(asdict(summary), inspect_view(summary))
