"""What each run needs on each split, in order: a search, its fits, and their sensitivity."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict, replace
from typing import TypeVar
from weakref import WeakValueDictionary

from recbench.common.errors import RunError
from recbench.common.hashing import digest
from recbench.data.dataset import Split
from recbench.saved.fits import find_fit, save_fit, update_fit
from recbench.saved.output import Output
from recbench.saved.records import FitRecord, FitTables, SensitivityRecord
from recbench.saved.trial_log import TrialLog
from recbench.study.listener import Listener
from recbench.study.planning.keys import Fit
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.space import Params
from recbench.study.planning.study_plan import StudyPlan
from recbench.study.planning.task import Task
from recbench.study.running.final_fits import FitResult
from recbench.study.running.steps import Batch, Chain, FitStep, Step, TrialStep
from recbench.study.running.worker import Worker
from recbench.study.training.validation import Criterion
from recbench.study.tuning.choice import Choice, Tuner, trials_table
from recbench.study.tuning.sensitivity import centre_of, points_around
from recbench.study.tuning.trials import Trial, tuning_criterion

T = TypeVar("T")
Work = Generator[Batch | None, None, T]  # hands out batches until it has its result
_Place = tuple[RunPlan, Split]


class Searches:
    """Settles parameters. Each search is made once, by the first chain that needs it."""

    def __init__(self, planned: StudyPlan, log: TrialLog | None = None, fresh: bool = False):
        self._planned, self._log, self._fresh = planned, log, fresh
        self.fits: dict[_Place, list[Fit]] = {}
        for fit in planned.fits:
            self.fits.setdefault((fit.plan, fit.split), []).append(fit)
        self._tasks: WeakValueDictionary[_Place, Task] = WeakValueDictionary()
        self._searches: dict[_Place, Choice | None] = {}  # None while it is under way
        self._trials: dict[str, Trial] = {}
        self.reused = 0  # trials of earlier runs

    def task(self, run: RunPlan, split: Split) -> Task:
        """One object while it is in use, since a task keeps its training rows."""
        task = self._tasks.get((run, split)) or self._planned.task(self.fits[run, split])
        return self._tasks.setdefault((run, split), task)

    def criterion(self, run: RunPlan) -> Criterion:
        planned = self._planned
        return tuning_criterion(run, planned.study.spec.evaluate, planned.dataset.implicit)

    def values(self, run: RunPlan, split: Split) -> Work[Choice]:
        """A choice of which only the parameters are needed."""
        return self.choice(run, split)

    def choice(self, run: RunPlan, split: Split) -> Work[Choice]:
        parent = Choice()
        if run.parent and run.inherited:
            parent = yield from self.values(run.parent, split)
        inherited = run.inherit(parent.params)
        if parent.failure or not run.space:
            return Choice(inherited, failure=parent.failure)
        first = self._planned.splits[0]
        if run.tuning.once and split is not first:
            found = yield from self.choice(run, first)
            return replace(found.applied(first, split), inherited=inherited)
        if (run, split) not in self._searches:
            self._searches[run, split] = None
            self._searches[run, split] = yield from self._search(self.task(run, split), inherited)
        while (own := self._searches[run, split]) is None:
            yield None
        is_passed_on = run.tuning.once and len(self._planned.splits) > 1
        return own.applied(first, first) if is_passed_on else own

    def trials(
        self, task: Task, points: Sequence[Params], largest: Params, texts: Iterator[str]
    ) -> Work[list[Trial]]:
        """Only those are fitted that neither this run nor an earlier one has tried."""
        keys = [digest(task.fits[0].trials_key, largest, point) for point in points]
        steps = {
            key: TrialStep(key, point, largest, text)
            for key, point, text in zip(keys, points, texts, strict=False)
            if not self._is_known(key)
        }
        if steps:
            yield Batch(task, deque(steps.values()), self._keep_trial)
        return [self._trials[key] for key in keys]

    def _search(self, task: Task, inherited: Params) -> Work[Choice]:
        run = task.run
        tuner = Tuner(run, inherited, self.criterion(run), task.seed)
        texts = (f"tuning, trial {n + 1} of {run.trials}" for n in range(run.trials))
        for points in tuner.batches():
            tuner.tell((yield from self.trials(task, points, run.largest(), texts)))
        return tuner.choice()

    def _is_known(self, key: str) -> bool:
        is_wanted = key not in self._trials and not self._fresh
        if is_wanted and self._log and (earlier := self._log.get(key)):
            self._trials[key] = Trial(**earlier)
            self.reused += 1
        return key in self._trials

    def _keep_trial(self, step: TrialStep, trial: Trial) -> None:
        self._trials[step.key] = trial
        if self._log and not trial.error:  # like a fit, a trial that failed is tried again
            self._log.add(step.key, asdict(trial))


class Agenda(Searches):
    """Adds the fits, and saves each result in the output folder as it comes."""

    def __init__(
        self,
        planned: StudyPlan,
        output: Output,
        done: dict[str, FitRecord],
        pending: Sequence[Fit],
        fresh: bool,
        listener: Listener,
    ) -> None:
        super().__init__(planned, TrialLog(output), fresh)
        self._output, self._done, self._pending, self._listener = output, done, {*pending}, listener

    def chains(self, fits: Sequence[Fit]) -> list[Chain]:
        """One for each run and split among `fits`."""
        return [Chain(self._work(group)) for group in self._planned.by_task(fits)]

    def values(self, run: RunPlan, split: Split) -> Work[Choice]:
        """A saved fit has them, even where the folder has lost its trials."""
        for fit in self.fits[run, split]:
            record = fit not in self._pending and find_fit(self._output.path, fit.run, fit.key)
            if record and (record.tuning or (record.status != "failed" and not run.space)):
                return Choice(record.inherited, record.tuning.best if record.tuning else {})
        return (yield from self.choice(run, split))

    def _work(self, fits: Sequence[Fit]) -> Work[None]:
        run, split = fits[0].plan, fits[0].split
        task = self.task(run, split)
        if pending := [fit for fit in fits if fit in self._pending]:
            choice = yield from self.choice(run, split)
            # A seed's solvers stay together, since they share the prepared problem.
            pending.sort(key=lambda fit: run.seeds.index(fit.model_seed))
            steps = deque[Step](FitStep(task.fits.index(fit), choice) for fit in pending)
            yield Batch(task, steps, self._keep_fit)
        for fit in fits:
            if not fit.has_its_sensitivity(self._done[fit.run]):
                record, tables = self._done[fit.run], FitTables()
                record.sensitivity = None
                if fit.sensitivity_key:
                    yield from self._sensitivity(task, fit, record, tables)
                update_fit(self._output, record, tables, dropped=["sensitivity"])

    def _keep_fit(self, step: FitStep, result: FitResult) -> None:
        self._listener.working(f"{result.record.label} on {result.record.split}: saving")
        save_fit(self._output, result.record, result.tables, result.model)
        self._done[result.record.run] = result.record
        self._listener.finished(result.record)

    def _sensitivity(
        self, task: Task, fit: Fit, record: FitRecord, tables: FitTables
    ) -> Work[None]:
        """Every split tries the same points, so that a report can average them."""
        run = task.run
        choice = yield from self.values(run, self._planned.splits[0])
        if choice.failure:
            return
        centre = centre_of(run, choice.params)
        points = points_around(run, centre)
        texts = (f"sensitivity, fit {n + 1} of {len(points)}" for n in range(len(points)))
        trials = yield from self.trials(task, points, run.largest(run.sensitivity), texts)
        varied = [{name: point[name] for name in run.sensitivity} for point in points]
        tables.sensitivity, criterion = trials_table(varied, trials), self.criterion(run)
        record.sensitivity = SensitivityRecord(
            key=fit.sensitivity_key,
            metric=criterion.column,
            higher_is_better=criterion.higher_is_better,
            centre={name: centre[name] for name in run.sensitivity},
        )


def run_here(chains: Sequence[Chain], worker: Worker) -> None:
    """Finish the chains in this process, one after another."""
    unfinished = deque(chains)
    try:
        while unfinished:
            chain = unfinished.popleft()
            while batch := chain.current():
                step = batch.waiting.popleft()
                batch.keep(step, worker.do(batch.task, step))
            if not chain.has_ended:
                unfinished.append(chain)
    finally:
        worker.release()


def chosen_params(planned: StudyPlan, fit: Fit, worker: Worker) -> Params:
    """The values that a run of the study would choose for this fit."""
    found: list[Choice] = []

    def work() -> Work[None]:
        found.append((yield from Searches(planned).choice(fit.plan, fit.split)))

    run_here([Chain(work())], worker)
    if found[0].failure:
        raise RunError(f"run {fit.plan.label!r}: {found[0].failure}")
    return found[0].params
