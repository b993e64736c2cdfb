"""Shows a run's progress on standard error."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from recbench.common.text import plain
from recbench.saved.records import FitRecord
from recbench.study.listener import Listener

_SECONDS_BETWEEN_LOG_LINES = 30


class _Display(Listener):
    def __init__(self, bar: Progress) -> None:
        self._bar = bar
        self._task = bar.add_task("", total=None)
        self._last_line = monotonic()

    def say(self, line: str) -> None:
        self._bar.console.print(plain(line), markup=False, soft_wrap=True)
        self._last_line = monotonic()

    def planned(self, fits: int) -> None:
        self._bar.reset(self._task, total=fits)  # each data set counts its own

    def working(self, text: str) -> None:
        self._bar.update(self._task, description=plain(text))
        # A log file gets no bar, but should still show that a long fit is alive.
        if self._bar.disable and monotonic() - self._last_line > _SECONDS_BETWEEN_LOG_LINES:
            self.say(f"  {text}")

    def finished(self, fit: FitRecord) -> None:
        self._bar.advance(self._task)
        task = self._bar.tasks[0]
        seed = "" if fit.model_seed is None else f"model seed {fit.model_seed}"
        name = " ".join(filter(None, (fit.label, fit.solver, fit.split, seed)))
        shown = [column for column in fit.scores if re.fullmatch(r"rmse|ndcg@\d+", column)]
        facts = [fit.status, *(f"{column} {fit.scores[column]:.4f}" for column in shown)]
        self.say(f"[{task.completed:.0f}/{task.total}] {name}: {', '.join(facts + fit.notes)}")


@contextmanager
def progress_display(resumes: bool = True) -> Iterator[Listener]:
    console = Console(stderr=True, highlight=False, emoji=False)
    columns = (
        BarColumn(bar_width=16),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    ) as bar:
        try:
            yield _Display(bar)
        except KeyboardInterrupt:
            if resumes:
                console.print("Interrupted. The same command goes on from the last saved fit.")
            raise
