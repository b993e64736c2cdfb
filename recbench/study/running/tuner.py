"""Settles each run's parameters on each split, by having its trials made."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from itertools import count
from threading import Lock

import numpy as np
import pandas as pd

from recbench.common.hashing import digest
from recbench.data.dataset import Split
from recbench.saved.records import SensitivityRecord
from recbench.study.file.spec import Stop
from recbench.study.planning.keys import Fit
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.space import Params
from recbench.study.planning.study_plan import StudyPlan
from recbench.study.planning.task import Task
from recbench.study.running.saved_work import SavedWork
from recbench.study.running.worker import Executor, Worker
from recbench.study.training.validation import Criterion
from recbench.study.tuning.choice import Choice, choose
from recbench.study.tuning.pruning import Rival
from recbench.study.tuning.search import proposals
from recbench.study.tuning.sensitivity import centre_of, points_around
from recbench.study.tuning.trials import Trial, Trials, trials_table


@dataclass(frozen=True, eq=False)
class TrialJob:
    key: str
    params: Params
    largest: Params  # the greatest values that its search may try
    stage: str  # for the progress line
    rival: Rival | None = None

    def run(self, task: Task, worker: Worker) -> Trial:
        def begin(until_released: ExitStack) -> Trials:
            until_released.enter_context(worker.workspace.temporary(task.run.tuning.folds or 1))
            return Trials(task.run, task.validation, worker.context(task, task.seed), self.largest)

        trials = worker.shared((task.name, "trials", self.largest), begin)
        worker.stage = f"{self.stage}: "
        worker.listener.working(f"{task.name}: {self.stage}")
        return trials.run(self.params, self.rival, worker.checkpoints(self.key))

    def failure(self, task: Task, cause: str) -> Trial:
        return Trial(error=cause)


class Tuner:
    """Each search is made once, by the first thread that needs it. So is each trial."""

    def __init__(self, planned: StudyPlan, saved: SavedWork | None = None) -> None:
        self._planned, self._saved = planned, saved
        self._choices: dict[tuple[RunPlan, Split], Choice] = {}
        self._locks: dict[tuple[RunPlan, Split], Lock] = defaultdict(Lock)
        self._trials: dict[str, Trial] = {}
        self.reused = 0  # trials of earlier runs

    def choice(self, task: Task, executor: Executor) -> Choice:
        run, split, planned = task.run, task.split, self._planned
        parent = Choice()
        if run.parent and run.inherited:
            parent = self._values(planned.task(run.parent, split), executor)
        inherited = run.inherit(parent.params)
        if parent.failure or not run.space:
            return Choice(inherited, failure=parent.failure)
        first = planned.splits[0]
        if run.tuning.once and split is not first:
            found = self.choice(planned.task(run, first), executor)
            return replace(found.applied(first, split), inherited=inherited)
        with self._locks[run, split]:
            if (run, split) not in self._choices:
                self._choices[run, split] = self._search(task, inherited, executor)
        own = self._choices[run, split]
        return own.applied(first, first) if run.tuning.once and len(planned.splits) > 1 else own

    def sensitivity(
        self, task: Task, fit: Fit, executor: Executor
    ) -> tuple[SensitivityRecord, pd.DataFrame] | None:
        """Every split tries the same points, so that a report can average them."""
        run, criterion = task.run, _criterion(task)
        choice = self._values(self._planned.task(run, self._planned.splits[0]), executor)
        if choice.failure:
            return None
        centre = centre_of(run, choice.params)
        points = points_around(run, centre)
        stages = (f"sensitivity, fit {number} of {len(points)}" for number in count(1))
        trials = self._tried(task, points, run.largest(run.sensitivity), stages, executor)
        record = SensitivityRecord(
            key=fit.sensitivity_key,
            metric=criterion.column,
            higher_is_better=criterion.higher_is_better,
            centre={name: centre[name] for name in run.sensitivity},
        )
        varied = [{name: point[name] for name in run.sensitivity} for point in points]
        return record, trials_table(varied, trials)

    def _values(self, task: Task, executor: Executor) -> Choice:
        """A choice of which only the parameters are needed. A saved fit has them too."""
        for fit in self._planned.fits_of(task.run, task.split):
            record = self._saved and self._saved.records.get(fit.run)
            if record and (record.tuning or (record.status != "failed" and not task.run.space)):
                return Choice(record.inherited, record.tuning.best if record.tuning else {})
        return self.choice(task, executor)

    def _search(self, task: Task, inherited: Params, executor: Executor) -> Choice:
        run, criterion = task.run, _criterion(task)
        points: list[Params] = []
        trials: list[Trial] = []
        scored: list[float] = []  # the trials' costs
        costs: list[float] = []  # the same, with a guess for each that was pruned
        stages = (f"tuning, trial {number} of {run.trials}" for number in count(1))
        for batch in proposals(run, costs, task.seed):
            whole = [inherited | point for point in batch]
            rival = Rival.among(scored, [trial.sample for trial in trials]) if run.prunes else None
            points += batch
            trials += self._tried(task, whole, run.largest(), stages, executor, rival)
            scored = [criterion.cost(trial.score) for trial in trials]
            costs[:] = np.fmin(scored, [trial.guessed_cost for trial in trials]).tolist()
            if trials[-1].cannot_fold_in:
                break
        return choose(run, inherited, criterion, points, trials)

    def _tried(
        self,
        task: Task,
        points: Sequence[Params],
        largest: Params,
        stages: Iterator[str],
        executor: Executor,
        rival: Rival | None = None,
    ) -> list[Trial]:
        """Only those are fitted that neither this run nor an earlier one has tried."""
        of_task = self._planned.fits_of(task.run, task.split)[0].trials_key
        keys = [digest(of_task, largest, point) for point in points]
        stop = task.run.trial_solver.stop
        found = {key: self._known(key, rival, stop) for key in keys}
        jobs = {
            key: TrialJob(key, point, largest, stage, rival)
            for key, point, stage in zip(keys, points, stages, strict=False)
            if not found[key]
        }
        for job, trial in executor.map(task, list(jobs.values())):
            self._trials[job.key] = found[job.key] = trial
            if self._saved and not trial.error:  # like a fit, a trial that failed is tried again
                self._saved.add_trial(job.key, asdict(trial))
        return [trial for key in keys if (trial := found[key])]

    def _known(self, key: str, rival: Rival | None, stop: Stop) -> Trial | None:
        """A trial that was made beside another rival is judged again, as a new one would be."""
        if key in self._trials:
            return self._trials[key].against(rival, stop)
        if not (self._saved and (earlier := self._saved.trial(key))):
            return None
        self._trials[key] = Trial(**earlier)
        trial = self._trials[key].against(rival, stop)
        self.reused += trial is not None
        return trial


def _criterion(task: Task) -> Criterion:
    return task.run.tuning_criterion(task.evaluate, task.dataset.implicit)
