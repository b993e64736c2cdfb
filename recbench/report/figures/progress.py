"""Objective and test error against solving time, on the first split."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recbench.report import captions
from recbench.report.figures.style import (
    LINES_PER_PANEL,
    Panel,
    Picture,
    batches,
    line_style,
    log_ticks,
    stacked_pictures,
)
from recbench.report.machines import Machine, machine_of, machine_text
from recbench.report.model_rows import ModelRow
from recbench.report.tables.race import CLOSE, best_objectives
from recbench.saved.records import FitRecord
from recbench.saved.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FLOOR = 1e-6  # smaller gaps are float32 rounding
_MOST_POINTS = 200


@dataclass(frozen=True)
class _Curve:
    fit: FitRecord
    seconds: np.ndarray
    values: np.ndarray


def convergence_pictures(results: Results, rows: Sequence[ModelRow]) -> Iterator[Picture]:
    best = best_objectives(results.fits)

    def gaps(fit: FitRecord, trace: pd.DataFrame) -> np.ndarray:
        objective = trace["objective"].to_numpy(float)
        lowest = best.get((fit.label, fit.split), np.nan)
        # An exact fit has no relative gap, so the starting objective gives the scale.
        scale = abs(lowest) or abs(objective[0]) or 1.0
        return np.maximum((objective - lowest) / scale, _FLOOR)

    caption = (
        "The objective's relative excess over the lowest that any of the model's solvers reached."
        " The grey line is at 1%, and gaps under a millionth are drawn at a millionth."
    )
    yield from _pictures(results, rows, "convergence", caption, gaps, _finish_gaps)


def error_pictures(results: Results, rows: Sequence[ModelRow]) -> Iterator[Picture]:
    def errors(fit: FitRecord, trace: pd.DataFrame) -> np.ndarray:
        return trace["test_rmse"].to_numpy(float)

    if "rmse" in results.manifest.metrics and not results.manifest.data.implicit:
        caption = captions.join(
            "Test error while solving; it plays no part in stopping. Early steps may lie above"
            " the frame.",
            captions.variants(results.manifest, ["rmse"]),
        )
        yield from _pictures(results, rows, "test-error", caption, errors, _finish_errors)


def _pictures(
    results: Results,
    rows: Sequence[ModelRow],
    name: str,
    caption: str,
    measure: Callable[[FitRecord, pd.DataFrame], np.ndarray],
    finish: Callable[["Axes", Sequence[_Curve]], None],
) -> Iterator[Picture]:
    """A panel per model that has several solvers, then the other models together."""
    fits = [fit for row in rows for fit in row.fits if fit.solver and _is_first_seed(fit, row)]
    if not fits:
        return
    split = fits[0].split
    solvers = list(dict.fromkeys(fit.solver for fit in fits))
    # Times share an axis only if they come from one machine.
    groups: dict[tuple[Machine, str], list[_Curve]] = {}
    for fit in fits:
        trace = results.table(fit.run, "trace") if fit.split == split else None
        if trace is not None and len(trace):
            trace = trace.reindex(columns=["seconds", "objective", "test_rmse"])  # NaN if absent
            curve = _thinned(fit, trace["seconds"].to_numpy(float), measure(fit, trace))
            if len(curve.values) or fit.status == "diverged":
                groups.setdefault((machine_of(fit), fit.label), []).append(curve)
    machines = list(dict.fromkeys(machine for machine, _ in groups))
    panels = []
    for machine in machines:
        here = [curves for (other, _), curves in groups.items() if other == machine]
        alone = [curves[0] for curves in here if len(curves) == 1]
        tag = f"M{machines.index(machine) + 1} " if len(machines) > 1 else ""
        for family, race in [*((c, True) for c in here if len(c) > 1), (alone, False)]:
            for curves in batches(family, LINES_PER_PANEL):
                if not any(len(curve.values) for curve in curves):
                    continue
                # A solver keeps its colour from panel to panel, while colours last.
                keep = race and len(solvers) <= LINES_PER_PANEL
                styles = [solvers.index(c.fit.solver) if keep else n for n, c in enumerate(curves)]
                names = [_name(curve.fit, race) for curve in curves]
                title = tag + (curves[0].fit.label if race else "")
                panels.append(Panel(title, names, partial(_draw, curves, styles, finish)))
    caption = captions.join(
        caption,
        captions.setting(results.manifest),
        f"Shown: split {split}." if len(results.manifest.splits) > 1 else "",
        "Seeded models: the first model seed." if any(row.seeds > 1 for row in rows) else "",
        "A marker shows where a fit ended.",
        *(
            f"{f'M{number}:' if len(machines) > 1 else 'Timed on'} {machine_text(machine)}."
            for number, machine in enumerate(machines, 1)
        ),
    )
    yield from stacked_pictures(name, caption, panels)


def _is_first_seed(fit: FitRecord, row: ModelRow) -> bool:
    return fit.model_seed == row.fits[0].model_seed


def _name(fit: FitRecord, race: bool) -> str:
    name = fit.solver if race else f"{fit.label}, {fit.solver}"
    cut_short = fit.status in ("diverged", "failed", "time-limit", "early-stop")
    return f"{name} ({fit.status})" if cut_short else name


def _thinned(fit: FitRecord, seconds: np.ndarray, values: np.ndarray) -> _Curve:
    """The points that log axes can show, spaced as they would be on one."""
    shown = np.flatnonzero(np.isfinite(values) & (seconds > 0))
    if len(shown) > _MOST_POINTS:
        shown = shown[np.unique(np.geomspace(1, len(shown), _MOST_POINTS).round().astype(int)) - 1]
    return _Curve(fit, seconds[shown], values[shown])


def _draw(
    curves: Sequence[_Curve],
    styles: Sequence[int],
    finish: Callable[["Axes", Sequence[_Curve]], None],
    axes: "Axes",
) -> None:
    sound = [curve for curve in curves if curve.fit.status != "diverged" and len(curve.values)]
    # A diverging curve leaves the frame instead of flattening the others.
    ceiling = 1e3 * max((curve.values.max() for curve in sound), default=1e9)
    for curve, style in zip(curves, styles, strict=True):
        last = [-1] if len(curve.values) else None
        values = np.minimum(curve.values, ceiling)
        axes.plot(curve.seconds, values, markevery=last, markersize=4, **line_style(style))
    axes.set(xscale="log", xlabel="Solving time (s)")
    finish(axes, sound)
    log_ticks(axes.xaxis)


def _finish_gaps(axes: "Axes", sound: Sequence[_Curve]) -> None:
    highest = max((curve.values.max() for curve in sound), default=1.0)
    axes.set(yscale="log", ylim=(_FLOOR / 2, 3 * max(highest, 0.1)), ylabel="Relative gap to best")
    axes.axhline(CLOSE, color="0.6", linewidth=0.7, zorder=1.8)
    log_ticks(axes.yaxis)


def _finish_errors(axes: "Axes", sound: Sequence[_Curve]) -> None:
    axes.set_ylabel("Test RMSE")
    if not sound:
        return
    # The first steps are far off, and would squash the part that matters.
    values = np.concatenate([curve.values for curve in sound])
    low = values.min()
    high = min(values.max(), max(1.5 * low, *(curve.values[-1] for curve in sound)))
    margin = 0.08 * max(high - low, 0.002 * high) or 1
    axes.set_ylim(low - margin, high + margin)
