"""How fits advanced on the first split: convergence, test error and learning curves."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recbench.report.datasets import DatasetResults
from recbench.report.figures.frames import LEAST_GAP, frame_errors, frame_gaps, whole_steps
from recbench.report.figures.looks import Look
from recbench.report.figures.panels import Panel, Series, panel_pictures
from recbench.report.figures.style import Picture
from recbench.report.machines import Machine, machine_of, timed_on
from recbench.report.metric_names import metric_title
from recbench.report.prose.words import join, sentence
from recbench.report.tables.race import CLOSE, best_objectives
from recbench.saved.records import FitRecord

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 200
# In a race the lines are solvers, so their colours are no model's.
_SOLVER_LOOKS = [
    {"color": colour, "dashes": dashes, "marker": "o", "markersize": 3}
    for colour, dashes in zip(
        ("#AA0000", "#33BBEE", "#EE3377", "#117733", "#663300", "#444444"),
        ((), (4, 1.5), (1, 1), (5, 1, 1, 1), (8, 2), (2, 2)),
        strict=True,
    )
]


def solver_pictures(data: DatasetResults, looks: Mapping[str, Look]) -> Iterator[Picture]:
    best = best_objectives(data.results.fits)

    def gaps(fit: FitRecord, trace: pd.DataFrame) -> np.ndarray:
        objective = trace["objective"].to_numpy(float)
        lowest = best.get((fit.label, fit.split), np.nan)
        # An exact fit has no relative gap, so the starting objective gives the scale.
        scale = abs(lowest) or abs(objective[0]) or 1.0
        return np.maximum((objective - lowest) / scale, LEAST_GAP)

    def errors(fit: FitRecord, trace: pd.DataFrame) -> np.ndarray:
        return trace["test_rmse"].to_numpy(float)

    frame = partial(frame_gaps, CLOSE)
    panels, machines = _timed_panels(data, looks, gaps, "Relative gap to best", "xy", frame)
    subject = (
        f"The objective's excess on {data.title} over the lowest that any of the model's solvers"
        " reached, with a grey line at 1% and a marker where a fit ended."
    )
    caution = sentence(timed_on(machines), _which(data), "smaller gaps are drawn at a millionth")
    yield from panel_pictures("convergence", join(subject, caution), panels)
    panels, machines = _timed_panels(data, looks, errors, "Test RMSE", "x", frame_errors)
    subject = f"Test error on {data.title} while solving, which plays no part in stopping."
    caution = sentence(timed_on(machines), _which(data), "early steps may lie above the frame")
    yield from panel_pictures("test-error", join(subject, caution), panels)


def learning_pictures(data: DatasetResults, looks: Mapping[str, Look]) -> Iterator[Picture]:
    """Validation scores share a panel. Each loss has its own, since losses do not compare."""
    scores: dict[str, list[Series]] = {}
    losses = []
    for fit, trace in _traces(data):
        name = next(r.name for r in data.rows if r.key == (fit.label, fit.solver))
        for column in trace.columns.intersection(["validation", "loss"]):
            known = trace[np.isfinite(trace[column])]
            steps, values = known["step"].to_numpy(float), known[column].to_numpy(float)
            if len(steps) < 2:
                continue
            kept = np.flatnonzero(steps <= (fit.steps or 0))[-1:].tolist()
            series = Series(name, looks[fit.label] | {"markevery": kept or None}, steps, values)
            if column == "loss":
                losses.append(_by_step(name, "Training loss", [series]))
            else:
                scores.setdefault(fit.validation_metric, []).append(series)
    panels = [_by_step("Validation", metric_title(m) or "Score", own) for m, own in scores.items()]
    subject = f"Learning curves on {data.title}, with a marker at the step that was kept."
    caption = join(subject, sentence(_which(data)))
    yield from panel_pictures("learning-curves", caption, panels + losses)


def _by_step(title: str, y_label: str, series: list[Series]) -> Panel:
    return Panel(title, "Training step", y_label, series, finish=whole_steps)


def _traces(data: DatasetResults) -> Iterator[tuple[FitRecord, pd.DataFrame]]:
    for fit in (row.fits[0] for row in data.drawn):
        trace = data.results.table(fit.run, "trace")
        if fit.split == data.manifest.splits[0].name and trace is not None and len(trace):
            yield fit, trace


def _which(data: DatasetResults) -> str:
    return "each curve is a model's first fit" * any(len(row.fits) > 1 for row in data.drawn)


def _timed_panels(
    data: DatasetResults,
    looks: Mapping[str, Look],
    measure: Callable[[FitRecord, pd.DataFrame], np.ndarray],
    y_label: str,
    log: str,
    frame: Callable[[list[np.ndarray], "Axes"], None],
) -> tuple[list[Panel], list[Machine]]:
    """For each machine, a panel per model that has several solvers, and one for the others."""
    raced = {row.key: row.solver for row in data.rows if row.name != row.label}
    styles = dict(zip(dict.fromkeys(raced.values()), cycle(_SOLVER_LOOKS)))
    groups: dict[tuple[Machine, str], list[tuple[FitRecord, Series]]] = {}
    for fit, trace in _traces(data):
        trace = trace.reindex(columns=["seconds", "objective", "test_rmse"])  # NaN if absent
        seconds, values = _thinned(trace["seconds"].to_numpy(float), measure(fit, trace))
        if fit.solver and len(values):
            title = fit.label * ((fit.label, fit.solver) in raced)
            is_cut_short = fit.status in ("diverged", "failed", "time-limit", "early-stop")
            name = (fit.solver if title else fit.label) + f" ({fit.status})" * is_cut_short
            look = (styles[fit.solver] if title else looks[fit.label]) | {"markevery": [-1]}
            series = Series(name, look, seconds, np.minimum(values, 1e30))
            groups.setdefault((machine_of(fit), title), []).append((fit, series))
    machines, panels = list(dict.fromkeys(machine for machine, _ in groups)), []
    for (machine, title), curves in sorted(groups.items(), key=lambda group: not group[0][1]):
        # A diverging curve leaves the frame instead of flattening the others.
        sound = [series.y for fit, series in curves if fit.status != "diverged"]
        title = join(f"M{machines.index(machine) + 1}" * (len(machines) > 1), title)
        lines = [series for _, series in curves]
        finish = partial(frame, sound)
        panels.append(Panel(title, "Solving time (s)", y_label, lines, log, finish=finish))
    return panels, machines


def _thinned(seconds: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points that log axes can show, spaced as they would be on one."""
    shown = np.flatnonzero(np.isfinite(values) & (seconds > 0))
    if len(shown) > _MOST_POINTS:
        shown = shown[np.unique(np.geomspace(1, len(shown), _MOST_POINTS).round().astype(int)) - 1]
    return seconds[shown], values[shown]
