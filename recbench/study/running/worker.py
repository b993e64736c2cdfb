"""Does a study's steps, in whichever process it is."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from recbench.blocks.chunks import DamagedStore
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.workspace import Workspace
from recbench.models.model import Context
from recbench.study.listener import Listener
from recbench.study.planning.resources import Resources, room_for_blocks
from recbench.study.planning.task import Task
from recbench.study.running.final_fits import FinalFits, FitResult
from recbench.study.running.meter import MemoryMeter
from recbench.study.running.steps import FitStep, Step, TrialStep
from recbench.study.training.validation import Validation
from recbench.study.tuning.choice import choose
from recbench.study.tuning.trials import Trial, Trials

_ATTEMPTS = 3  # at a step whose stores are damaged while it runs


class Worker:
    """Holds the live things that tasks borrow, and what one step leaves for the next."""

    def __init__(self, workspace: Workspace, meter: MemoryMeter, listener: Listener) -> None:
        self.workspace, self.meter, self.listener = workspace, meter, listener
        self._stage = ""  # of the progress line
        self._purpose: tuple[Task, Any] | None = None  # which steps `_shared` serves
        self._shared: Trials | FinalFits | None = None
        self._open = ExitStack()

    def validation(self, task: Task) -> Validation:
        name = f"{task.run.label} on {task.split.name}"

        def progress(text: str) -> None:
            self.listener.working(f"{name}: {self._stage}{text}")

        self.workspace.on_build = lambda role: progress(f"building the {role} store")
        self.workspace.room.limit = room_for_blocks(task.run, task.train, self.workspace.plan)
        context = Context(task.seed, self.workspace.engine, self.workspace, progress=progress)
        return Validation(
            task.train, task.validation, task.split_kind, task.evaluate, task.study_seed, context
        )

    def do(self, task: Task, step: Step) -> Trial | FitResult:
        for _ in range(_ATTEMPTS - 1):
            try:
                return self._attempt(task, step)
            except DamagedStore as damage:
                self.listener.say(f"{damage}; building it again")
            self.workspace.distrust()
            self.release()
        return self._attempt(task, step)

    def release(self) -> None:
        """Let go of the folds, stores and prepared problem of the last step."""
        self._purpose, self._shared, self._stage = None, None, ""
        self._open.close()

    def _attempt(self, task: Task, step: Step) -> Trial | FitResult:
        purpose = task, step.largest if isinstance(step, TrialStep) else None
        if purpose != self._purpose:
            self.release()
            if isinstance(step, TrialStep):
                self._open.enter_context(self.workspace.temporary(task.run.tuning.folds or 1))
                self._shared = Trials(task.run, self.validation(task), step.largest)
            else:
                self._shared = FinalFits(task, self.validation(task), self.meter)
            self._purpose = purpose
        if isinstance(step, FitStep):
            assert isinstance(self._shared, FinalFits)
            return self._shared.result(task.fits[step.number], step.choice)
        assert isinstance(self._shared, Trials)
        self._stage = f"{step.text}: "
        self.listener.working(f"{task.run.label} on {task.split.name}: {step.text}")
        return self._shared.run(step.params)


@contextmanager
def open_worker(resources: Resources, plan: MemoryPlan) -> Iterator[Worker]:
    with MemoryMeter() as meter, resources.workspace(plan) as workspace:
        yield Worker(workspace, meter, Listener())


def run_fit(task: Task) -> Iterator[FitResult]:
    """A task by itself, from its search to a result for each fit."""
    with open_worker(task.resources, task.memory_plan) as worker:
        choice = choose(task.run, worker.validation(task))
        for number in range(len(task.fits)):
            result = worker.do(task, FitStep(number, choice))
            assert isinstance(result, FitResult)
            yield result
