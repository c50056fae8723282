"""Train a classifier on its full data set, or on your own data."""

import argparse
from dataclasses import asdict

from tfparity.cli.data_options import add_data_arguments, data_options, print_note
from tfparity.cli.outcome import Outcome
from tfparity.pairs.catalogue import PAIRS, find_pair


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help=", ".join(PAIRS))
    add("--out", required=True, metavar="RUN", help="the folder for checkpoints, metrics and plots")
    add("--api", choices=["tf1", "tf2"], help="default: tf2, or that of the resumed run")
    add("--epochs", type=int, metavar="N", help="default: the recipe's")
    add("--batch-size", type=int, metavar="N", help="default: the recipe's")
    add("--seed", type=int, metavar="N", help="of weights, splits, order and dropout (default: 0)")
    add("--resume", action="store_true", help="continue the run in RUN, with either API")
    add("--overwrite", action="store_true", help="replace the run in RUN")
    add_data_arguments(parser)


def run(arguments: argparse.Namespace) -> Outcome:
    from tfparity.cli.watching import TrainingWatcher
    from tfparity.reports.run_views import training_view
    from tfparity.runs.training import train

    watcher = TrainingWatcher(convolutional=find_pair(arguments.name).convolutional)
    try:
        result = train(
            arguments.name,
            arguments.out,
            api=arguments.api,
            epochs=arguments.epochs,
            batch_size=arguments.batch_size,
            seed=arguments.seed,
            data=data_options(arguments),
            resume=arguments.resume,
            overwrite=arguments.overwrite,
            watcher=watcher,
        )
    except KeyboardInterrupt, OSError:
        if watcher.bar.tasks:
            print_note(
                f"the last checkpoint in {arguments.out} is whole; --resume continues from it"
            )
        raise
    finally:
        watcher.close()
    return Outcome({"run": arguments.out, **asdict(result)}, training_view(result, arguments.out))
