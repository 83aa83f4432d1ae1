"""Progress bars for the stages of a long job, on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from loadstone.core.threads import TURN


class Stages:
    """Shows one line for each stage of the work, or nothing."""

    def __init__(self, display: Progress | None = None) -> None:
        self._display = display

    def begin(self, label: str) -> None:
        """End the last stage, and start one of unknown length."""
        if self._display is not None:
            self.finish()
            self._display.add_task(label, total=None)

    def finish(self) -> None:
        """Mark every stage as done."""
        if self._display is not None:
            for task in self._display.task_ids:
                self._display.update(task, total=1, completed=1)

    def sampler(self, label: str) -> Callable[[float], None] | None:
        """Start the stage of compiling, and return a function that reports the sampling."""
        if (display := self._display) is None:
            return None
        self.begin("Compiling (slow only the first time)")

        def report(share: float) -> None:
            if display.tasks[-1].description != label:
                self.begin(label)
            display.update(display.task_ids[-1], total=1, completed=share)

        return report

    def track[T](self, items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
        """Start a stage that advances with each item."""
        self.begin(label)
        total = len(items) if isinstance(items, Sized) else total
        for done, item in enumerate(items):
            if self._display is not None:
                self._display.update(self._display.task_ids[-1], total=total, completed=done)
            yield item


@contextmanager
def showing(progress: bool | None) -> Iterator[Stages]:
    """Show the stages if asked to or, by default, if standard error is a terminal.

    All long work runs inside this, and so it is here that threads take turns.
    """
    with TURN:
        if not (sys.stderr.isatty() if progress is None else progress):
            yield Stages()
            return
        label = TextColumn("{task.description:<37}", markup=False)
        columns = label, BarColumn(30), TimeElapsedColumn()
        console = Console(stderr=True, force_jupyter=False)
        with Progress(*columns, console=console, redirect_stdout=False) as display:
            stages = Stages(display)
            yield stages
            stages.finish()
