"""Validation scores along one parameter, or over two, with the others at their chosen values."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from recbench.report.datasets import DatasetResults
from recbench.saved.records import FitRecord
from recbench.saved.results import Results

NOT_PARAMETERS = ("trial", "score", "seconds", "best_step", "error", "pruned")  # trials' columns

Level = float | str  # a parameter's value, alike whether it was read from CSV or from JSON


@dataclass(frozen=True, eq=False)
class Sweep:
    """A run's validation scores as one or two of its parameters vary."""

    label: str
    metric: str
    higher_is_better: bool
    names: tuple[str, ...]  # of one parameter, or of two
    axes: tuple[list[Level], ...]
    centre: tuple[int, ...]  # where the chosen values lie on the axes
    scores: np.ndarray  # by split, then along the axes; NaN where a fit failed

    @property
    def mean(self) -> np.ndarray:
        return self.scores.mean(axis=0)


@dataclass(frozen=True, eq=False)
class _Trials:
    """What one run scored on each split."""

    fit: FitRecord
    metric: str
    higher_is_better: bool
    centre: dict[str, Level]
    splits: list[dict[tuple[Level, ...], float]]

    def sweep(self, *names: str) -> Sweep | None:
        """The trials that vary only these parameters. None unless they fill a grid.

        The grid is the first split's, and a split that lacks a point of it is left out.
        """
        places = [list(self.centre).index(name) for name in names]
        fixed = [(n, v) for n, v in enumerate(self.centre.values()) if n not in places]
        found = [
            {
                tuple(point[place] for place in places): score
                for point, score in scores.items()
                if all(point[place] == value for place, value in fixed)
            }
            for scores in self.splits
        ]
        axes = tuple(ordered([point[n] for point in found[0]]) for n in range(len(names)))
        grid, chosen = list(product(*axes)), tuple(self.centre[name] for name in names)
        if min(map(len, axes)) < 2 or len(grid) > len(found[0]) or chosen not in found[0]:
            return None
        scores = [[own[point] for point in grid] for own in found if own.keys() >= set(grid)]
        centre = tuple(axis.index(value) for axis, value in zip(axes, chosen, strict=True))
        shaped = np.reshape(scores, (-1, *map(len, axes)))
        return Sweep(
            self.fit.label, self.metric, self.higher_is_better, names, axes, centre, shaped
        )


@lru_cache(1)  # tables and figures both show them
def sweeps(data: DatasetResults) -> tuple[list[Sweep], list[Sweep]]:
    """A line for each run and parameter, and for each run the pair that moves its score most.

    Values that a run's `sensitivity` names are preferred to those of its tuning grid.
    """
    by_label: dict[str, list[FitRecord]] = {}
    for fit in data.complete_fits:
        by_label.setdefault(fit.label, []).append(fit)
    lines: list[Sweep] = []
    best_pairs: list[Sweep] = []
    for fits in by_label.values():
        own: dict[str, Sweep] = {}
        pair = None
        for trials in _trials_of(data.results, fits):
            for name in trials.centre:
                if name not in own and (line := trials.sweep(name)):
                    own[name] = line
            pairs = (trials.sweep(*names) for names in combinations(trials.centre, 2))
            pair = pair or max(filter(None, pairs), key=_score_range, default=None)
        lines += own.values()
        best_pairs += [pair] if pair else []
    return lines, best_pairs


def _trials_of(results: Results, fits: Sequence[FitRecord]) -> Iterator[_Trials]:
    if varied := [fit for fit in fits if fit.sensitivity]:
        record = varied[0].sensitivity
        assert record is not None
        tables = (results.table(fit.run, "sensitivity") for fit in varied)
        yield from _read(varied[0], record, record.centre, tables)
    searched = list({fit.split: fit for fit in fits if fit.tuning}.values())
    tuning = searched[0].tuning if searched else None
    if tuning and not any(isinstance(values, dict) for values in tuning.space.values()):
        tables = (results.table(fit.run, "trials") for fit in searched)
        yield from _read(searched[0], tuning, tuning.best, tables)


def _read(
    fit: FitRecord, record: Any, chosen: dict[str, Any], tables: Iterator[pd.DataFrame | None]
) -> Iterator[_Trials]:
    if (first := next(tables)) is None:
        return
    names = [name for name in chosen if name in first and name not in NOT_PARAMETERS]
    splits = [
        {
            tuple(map(as_level, point)): score
            for *point, score in table[[*names, "score"]].itertuples(index=False)
        }
        for table in (first, *tables)
        if table is not None
    ]
    centre = {name: as_level(chosen[name]) for name in names}
    yield _Trials(fit, record.metric, record.higher_is_better, centre, splits)


def as_level(value: Any) -> Level:
    if value is None:
        return "default"
    with suppress(ValueError):
        return "default" if isnan(number := float(str(value))) else number
    return {"True": "true", "False": "false"}.get(str(value), str(value))


def ordered(levels: list[Level]) -> list[Level]:
    """Numbers from the least up, then words."""
    return sorted(set(levels), key=lambda level: (isinstance(level, str), level))


def _score_range(pair: Sweep) -> float:
    scored = pair.mean[np.isfinite(pair.mean)]
    return float(np.ptp(scored)) if len(scored) else 0.0
