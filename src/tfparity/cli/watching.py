"""Show the work on stderr, which leaves stdout to the result."""

from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from tfparity.cli.data_options import print_note
from tfparity.cli.startup import start_tensorflow
from tfparity.data.loaded import Data
from tfparity.reports.run_views import data_view, epoch_view
from tfparity.reports.terminal import console
from tfparity.runs.watcher import Watcher


class TerminalWatcher(Watcher):
    def note(self, text: str) -> None:
        print_note(text)

    def needs_tensorflow(self, api: str) -> None:
        start_tensorflow()


class TrainingWatcher(TerminalWatcher):
    def __init__(self, *, convolutional: bool) -> None:
        self.convolutional = convolutional
        columns = (
            BarColumn(),
            MofNCompleteColumn(),
            "steps",
            TimeRemainingColumn(elapsed_when_finished=True),
        )
        self.bar = Progress(*columns, console=console(stderr=True), refresh_per_second=2)

    def data_read(self, data: Data) -> None:
        self.bar.console.print(data_view(data), crop=False)

    def needs_tensorflow(self, api: str) -> None:
        if start_tensorflow() and api == "tf2":
            from tfparity.training.process import tune_process

            tune_process(convolutional=self.convolutional)

    def advanced(self, step: int, steps: int) -> None:
        if not self.bar.tasks:
            self.bar.add_task("", total=steps, completed=step)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], completed=step)

    def epoch_ended(self, record: dict[str, Any]) -> None:
        self.bar.console.print(epoch_view(record), crop=False)

    def close(self) -> None:
        if self.bar.tasks:
            self.bar.stop()
