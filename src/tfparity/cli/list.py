"""List the pairs with their recipes, and the data sets."""

import argparse
from dataclasses import asdict

from tfparity.cli.outcome import Outcome
from tfparity.pairs.catalogue import PAIRS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> Outcome:
    from rich.console import Group

    from tfparity.data.data_sets import DATA_SETS, find_folder
    from tfparity.reports.run_views import table

    folders = {name: find_folder(data_set) for name, data_set in DATA_SETS.items()}
    data_sets = [
        {
            "name": name,
            "path": str(folder) if folder else None,
            "files": [*DATA_SETS[name].checksums],
        }
        for name, folder in folders.items()
    ]
    recipes = [
        [
            pair.name,
            pair.network,
            pair.data_set,
            f"{pair.max_steps:,} steps" if pair.max_steps else f"{pair.epochs} epochs",
            str(pair.batch_size),
        ]
        for pair in PAIRS.values()
    ]
    places = [[name, str(folder or "will be downloaded")] for name, folder in folders.items()]
    view = Group(
        table(["pair", "network", "data set", "training", "batch"], recipes, ["training", "batch"]),
        "",
        table(["data set", "found in"], places),
    )
    return Outcome(
        {"pairs": [asdict(pair) for pair in PAIRS.values()], "data_sets": data_sets}, view
    )
