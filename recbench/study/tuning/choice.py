"""Chooses a model's parameters from the scores of its trials."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from recbench.common.errors import InputError
from recbench.data.dataset import Split
from recbench.evaluation.protocol import CannotFoldIn
from recbench.saved.records import TuningRecord
from recbench.study.file.spec import Range
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.space import Params, grid_size
from recbench.study.training.fitting import SolverPlan
from recbench.study.training.validation import Criterion, Validation, fit_on_fold, mean_steps
from recbench.study.tuning.search import on_edge, proposals
from recbench.study.tuning.trials import Trial, Trials, stopping_criterion, tuning_criterion


@dataclass(frozen=True, eq=False)
class Choice:
    """A run's parameters on one split, and how they were found."""

    inherited: Params = field(default_factory=dict)
    best: Params = field(default_factory=dict)
    record: TuningRecord | None = None
    trials: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    failure: str = ""  # why nothing could be chosen

    @property
    def params(self) -> Params:
        return self.inherited | self.best

    def applied(self, searched: Split, split: Split) -> "Choice":
        """What a search on one split gives to any split, under `tuning.once`."""
        if self.record is None:
            return self
        seen = np.isin(split.test, searched.train)
        if searched.validation is not None:
            seen |= np.isin(split.test, searched.validation)
        facts = {"searched_on": searched.name, "test_rows_seen": int(seen.sum())}
        trials = self.trials if split is searched else None
        return replace(self, record=self.record.model_copy(update=facts), trials=trials)


class Tuner:
    """One search. Its caller runs each batch, wherever it likes, and tells the results."""

    def __init__(self, run: RunPlan, inherited: Params, criterion: Criterion, seed: int) -> None:
        self._run, self._inherited, self._criterion, self._seed = run, inherited, criterion, seed
        self._points: list[Params] = []
        self._costs: list[float] = []
        self.trials: list[Trial] = []

    def batches(self) -> Iterator[list[Params]]:
        """Parameters whose trials do not depend on each other."""
        for points in proposals(self._run, self._costs, self._seed):
            self._points += points
            yield [self._inherited | point for point in points]
            if self.trials[-1].cannot_fold_in:
                return

    def tell(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            self.trials.append(trial)
            self._costs.append(self._criterion.cost(trial.score))

    def choice(self) -> Choice:
        run, trials, costs = self._run, self.trials, self._costs
        fallback = run.model.fallback() if run.own_grid else None
        if trials[-1].cannot_fold_in:  # scoring will say that the run is skipped
            return Choice(self._inherited)
        if all(trial.refusal for trial in trials):
            if trials[0].method or set(run.space) != set(run.own_grid) or not fallback:
                raise InputError(trials[0].refusal)
            note = "predicts the baseline: there are too few rows to search on"
            return Choice(self._inherited, fallback[1], notes=(note,))
        table = trials_table(self._points, trials)
        if not (scored := [number for number, cost in enumerate(costs) if not isnan(cost)]):
            failure = f"every tuning trial failed, the first with {trials[0].error or 'no score'}"
            return Choice(self._inherited, trials=table, failure=failure)
        best = min(scored, key=costs.__getitem__)
        chosen = self._points[best]
        edges, notes = on_edge(run.space, chosen), []
        if failed := [trial.error for trial in trials if trial.error]:
            notes += [f"{len(failed)} of {len(trials)} trials failed, the first with {failed[0]}"]
        if fallback and not trials[best].beats_fallback:
            chosen, edges = chosen | fallback[1], []
            notes.append("predicts the baseline: no trial beat it by one standard error")
        notes += [f"the best {n}, {chosen[n]:.3g}, is at an end of its search" for n in edges]
        record = TuningRecord(
            metric=self._criterion.column,
            higher_is_better=self._criterion.higher_is_better,
            method=trials[best].method,
            trials=len(trials),
            seconds=sum(trial.seconds for trial in trials),
            best=chosen,
            steps=trials[best].steps,
            on_edge=edges,
            space={
                name: values.model_dump(exclude_defaults=True) if type(values) is Range else values
                for name, values in run.space.items()
            },
            is_exhaustive=len(trials) == grid_size(run.space),
        )
        return Choice(self._inherited, chosen, record, table, tuple(notes))


def trials_table(points: Sequence[Params], trials: Sequence[Trial]) -> pd.DataFrame:
    rows = []
    for number, (point, trial) in enumerate(zip(points, trials, strict=True), 1):
        extras: dict[str, Any] = {"best_step": trial.steps, "error": trial.error}
        row = {"trial": number, **point, "score": trial.score, "seconds": trial.seconds}
        rows.append(row | {name: value for name, value in extras.items() if value})
    return pd.DataFrame(rows)


def choose(run: RunPlan, validation: Validation) -> Choice:
    """A search on one split by itself: in this process, and with no earlier trial."""
    parent = choose(run.parent, validation) if run.parent and run.inherited else Choice()
    inherited = run.inherit(parent.params)
    if parent.failure or not run.space:
        return Choice(inherited, failure=parent.failure)
    criterion = tuning_criterion(run, validation.evaluate, validation.train.implicit)
    tuner = Tuner(run, inherited, criterion, validation.context.seed)
    trials = Trials(run, validation, run.largest())
    assert validation.context.workspace is not None
    with validation.context.workspace.temporary(run.tuning.folds or 1):
        for batch in tuner.batches():
            tuner.tell(map(trials.run, batch))
    return tuner.choice()


def choose_steps(
    run: RunPlan, solver: SolverPlan, choice: Choice, validation: Validation
) -> int | None:
    """Where to stop a fit early, or None if it should run its course."""
    criterion = stopping_criterion(run, solver, validation.evaluate, validation.train.implicit)
    if criterion is None:
        return None
    if choice.record and solver == run.trial_solver:
        return choice.record.steps
    model, (folds, _) = run.with_params(choice.params), validation.folds(run.tuning)
    assert validation.context.workspace is not None
    with validation.context.workspace.temporary(1), suppress(CannotFoldIn):
        return mean_steps([fit_on_fold(model, solver, fold, criterion)[1] for fold in folds])
    return None
