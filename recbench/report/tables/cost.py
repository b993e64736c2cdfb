"""What each model costs: time to tune, fit and rank, memory and size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from recbench.report.datasets import DatasetResults
from recbench.report.machines import (
    Machine,
    by_machine,
    machine_column,
    machine_of,
    timed_on,
)
from recbench.report.model_rows import UNSCORED, ModelRow, name_columns
from recbench.report.prose import captions
from recbench.report.table import Cell, Column, Table, heading_column, named_cells, number_column
from recbench.saved.records import FitRecord

MIB = 2**20


@dataclass(frozen=True)
class Cost:
    """Seconds and MiB. None where any of the row's fits has no such figure."""

    row: ModelRow
    machine: Machine
    trials: float | None
    tuning: float | None
    fit: float | None
    ranking: float | None
    memory: float | None
    size: float | None


def costs(rows: Sequence[ModelRow]) -> list[Cost]:
    """A row whose fits ran on several machines has a cost on each."""
    return [
        Cost(
            row,
            machine_of(row.fits[0]),
            _over(row, lambda fit: fit.tuning.trials if fit.tuning else None),
            _over(row, lambda fit: fit.tuning.seconds if fit.tuning else None),
            _over(row, _fit_seconds),
            _over(row, lambda fit: fit.score_seconds),
            _over(row, lambda fit: fit.peak_mib, max),
            _over(row, lambda fit: None if fit.model_bytes is None else fit.model_bytes / MIB),
        )
        for whole in rows
        for row in by_machine(whole)
    ]


def _over(
    row: ModelRow,
    measure: Callable[[FitRecord], float | None],
    pool: Callable[[list[float]], float] = fmean,
) -> float | None:
    """A fit that broke off has cost less than the model does, so its row gets no figure."""
    values = [None if fit.status in UNSCORED else measure(fit) for fit in row.fits]
    known = [value for value in values if value is not None]
    return pool(known) if len(known) == len(values) else None


def _fit_seconds(fit: FitRecord) -> float | None:
    times = [seconds for seconds in (fit.prepare_seconds, fit.fit_seconds) if seconds is not None]
    first_cost_is_unknown = fit.prepare_reused and fit.solver and fit.prepare_seconds is None
    return None if first_cost_is_unknown or not times else sum(times)


def cost_table(datasets: Sequence[DatasetResults]) -> Table | None:
    lines = [(data, cost) for data in datasets for cost in costs(data.rows)]
    shown = [cost for _, cost in lines]
    if all(cost.fit is None for cost in shown):
        return None
    rows = [cost.row for cost in shown]
    machines = list(dict.fromkeys(c.machine for c in shown if not c.row.has_missing_fits))
    where = heading_column("dataset", "Data set", named_cells(data.name for data, _ in lines))
    columns = [where] if datasets[0].name else []
    columns += [*name_columns(rows), machine_column(rows, machines)]
    untuned = all(cost.tuning is None for cost in shown)
    trials = number_column("trials", "Trials", (cost.trials for cost in shown), ".4g")
    fit = _measured("fit_seconds", "Fit", "s", [cost.fit for cost in shown])
    fit_cells = [
        replace(cell, text=row.problem) if row.problem and cell.data[""] is None else cell
        for row, cell in zip(rows, fit.cells, strict=True)
    ]
    tuning = _measured("tuning_seconds", "Tuning", "s", [cost.tuning for cost in shown])
    memory = number_column("peak_mib", "Memory", (cost.memory for cost in shown), ",.0f")
    columns += [
        replace(trials, csv_only=len({cost.trials for cost in shown} - {None}) < 2),
        replace(tuning, csv_only=untuned),
        replace(fit, cells=fit_cells),
        _measured("score_seconds", "Scoring", "s", [cost.ranking for cost in shown]),
        replace(memory, subtitle="MiB"),
        _measured("model_mib", "Size", "MiB", [cost.size for cost in shown]),
    ]
    subject = (
        f"Time for {'one whole search, ' * (not untuned)}one fit and scoring all test users on"
        f" {captions.titles(datasets)}, with the fit's peak memory and the model's size."
    )
    fits = [fit for row in rows for fit in row.fits]
    cautions = [
        timed_on(machines),
        "fits ran side by side, so their times are rough" * any(fit.shared for fit in fits),
        "reused work counts at its first cost" * any(fit.prepare_reused for fit in fits),
        "memory includes the data",
    ]
    groups = [data.name for data, _ in lines]
    return Table("cost", "Cost", subject, columns, groups, cautions, [*captions.row_marks(rows)])


def _measured(key: str, title: str, unit: str, values: Sequence[float | None]) -> Column:
    """More digits than these would be the clock's noise."""

    def text(value: float) -> str:
        return "<0.01" if value < 0.005 else f"{value:,.{2 if value < 10 else int(value < 100)}f}"

    cells = [Cell("–" if value is None else text(value), {"": value}) for value in values]
    return Column(key, title, cells, subtitle=unit)
