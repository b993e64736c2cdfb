"""Chooses a run's parameters from the scores of its trials."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import isnan

import numpy as np
import pandas as pd

from recbench.common.errors import InputError
from recbench.data.dataset import Split
from recbench.saved.records import TuningRecord
from recbench.study.file.spec import Range
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.space import Params
from recbench.study.training.validation import BestStep, Criterion
from recbench.study.tuning.search import on_edge
from recbench.study.tuning.trials import Trial, trials_table


@dataclass(frozen=True, eq=False)
class Choice:
    """A run's parameters on one split, and how they were found."""

    inherited: Params = field(default_factory=dict)
    best: Params = field(default_factory=dict)
    record: TuningRecord | None = None
    trials: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    failure: str = ""  # why nothing could be chosen
    best_step: BestStep | None = None  # of the best trial, where trials stop early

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


def choose(
    run: RunPlan,
    inherited: Params,
    criterion: Criterion,
    points: Sequence[Params],
    trials: Sequence[Trial],
) -> Choice:
    """The best of the `points` that a search has tried. Among equals, the earliest wins."""
    fallback = run.model.fallback() if run.own_grid else None
    if trials[-1].cannot_fold_in:  # scoring will say that the run is skipped
        return Choice(inherited)
    if all(trial.refusal for trial in trials):
        if trials[0].method or set(run.space) != set(run.own_grid) or not fallback:
            raise InputError(trials[0].refusal)
        note = "predicts the baseline: there are too few rows to search on"
        return Choice(inherited, fallback[1], notes=(note,))
    table = trials_table(points, trials)
    if not (scored := [number for number, trial in enumerate(trials) if not isnan(trial.score)]):
        failure = f"every tuning trial failed, the first with {trials[0].error or 'no score'}"
        return Choice(inherited, trials=table, failure=failure)
    number = min(scored, key=lambda number: criterion.cost(trials[number].score))
    chosen, best = points[number], trials[number]
    edges, notes = on_edge(run.space, chosen), []
    if failed := [trial.error for trial in trials if trial.error]:
        notes += [f"{len(failed)} of {len(trials)} trials failed, the first with {failed[0]}"]
    if fallback and not best.beats_fallback:
        chosen, edges = chosen | fallback[1], []
        notes.append("predicts the baseline: no trial beat it by one standard error")
    notes += [f"the best {n}, {chosen[n]:.3g}, is at an end of its search" for n in edges]
    record = TuningRecord(
        metric=criterion.column,
        higher_is_better=criterion.higher_is_better,
        method=best.method,
        trials=len(trials),
        seconds=sum(trial.seconds for trial in trials),
        pruned=sum(bool(trial.pruned) for trial in trials),
        best=chosen,
        steps=best.steps,
        on_edge=edges,
        space={
            name: values.model_dump(exclude_defaults=True) if type(values) is Range else values
            for name, values in run.space.items()
        },
        is_exhaustive=not run.has_range and len(trials) >= run.grid_trials,
    )
    step = BestStep(best.steps, best.ran_out) if best.steps else None
    return Choice(inherited, chosen, record, table, tuple(notes), best_step=step)
