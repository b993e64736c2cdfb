"""The pieces in which a study's work is handed out, and the order in which they depend."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from recbench.study.planning.space import Params
from recbench.study.planning.task import Task
from recbench.study.tuning.choice import Choice


@dataclass(frozen=True, eq=False)
class TrialStep:
    """A fit on validation rows. It gives a `Trial`."""

    key: str
    params: Params
    largest: Params  # the greatest values that its search may try
    text: str  # for the progress line


@dataclass(frozen=True, eq=False)
class FitStep:
    """A fit on the training rows, and its test scores. It gives a `FitResult`."""

    number: int  # among the task's fits
    choice: Choice
    text: str = "fitting"


Step = TrialStep | FitStep


@dataclass(eq=False)
class Batch:
    """Steps of one task that may be done in any order, in any process."""

    task: Task
    waiting: deque[Step]
    keep: Callable[[Any, Any], None]  # takes a step and its result
    running: int = 0


class Chain:
    """Batches of which each needs the one before. None among them means: wait for another chain."""

    def __init__(self, batches: Iterator[Batch | None]) -> None:
        self._batches = batches
        self._batch: Batch | None = None
        self.has_ended = False

    def current(self) -> Batch | None:
        """The first batch that is not finished; None if the chain waits or has ended."""
        if not (self._batch and (self._batch.waiting or self._batch.running)):
            try:
                self._batch = next(self._batches)
            except StopIteration:
                self._batch, self.has_ended = None, True
        return self._batch
