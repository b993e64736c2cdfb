"""Which machine timed a fit. Times from different machines are never averaged or ranked."""

from collections.abc import Sequence
from dataclasses import replace

from recbench.report.model_rows import ModelRow
from recbench.report.prose.words import count_of, listed
from recbench.report.table import Cell, Column, Value
from recbench.saved.records import FitRecord

Machine = tuple[str, int, str]  # the CPU, the threads and the device


def machine_of(fit: FitRecord) -> Machine:
    return fit.cpu, fit.threads, fit.device


def machine_of_row(row: ModelRow) -> Machine | None:
    """That of its first fit; None if all are missing."""
    return next((machine_of(fit) for fit in row.fits if fit.status != "missing"), None)


def machine_text(machine: Machine) -> str:
    cpu, threads, device = machine
    host = f"{count_of(threads, 'thread')} of {cpu or 'an unknown CPU'}"
    return host if device == "cpu" else f"{device} with {host}"


def by_machine(row: ModelRow) -> list[ModelRow]:
    """A row for each machine that its fits ran on, since their times do not average."""
    by_cpu: dict[Machine, list[FitRecord]] = {}
    for fit in row.fits:
        by_cpu.setdefault(machine_of(fit), []).append(fit)
    if len(by_cpu) == 1 or row.has_missing_fits:
        return [row]
    return [replace(row, fits=fits, expected_fits=len(fits)) for fits in by_cpu.values()]


def machine_column(rows: Sequence[ModelRow], machines: list[Machine]) -> Column:
    cells = []
    for row in rows:
        if row.has_missing_fits:
            cells.append(Cell())
            continue
        cpu, threads, device = machine = machine_of(row.fits[0])
        splits = " ".join(fit.split for fit in row.fits)
        data: dict[str, Value] = {
            "cpu": cpu,
            "threads": threads,
            "device": device,
            "splits": splits,
        }
        cells.append(Cell(f"M{machines.index(machine) + 1}", data))
    return Column("", "Machine", cells, numeric=False, repeated=True, csv_only=len(machines) < 2)


def timed_on(machines: Sequence[Machine]) -> str:
    """A clause for captions."""
    if len(machines) == 1:
        return f"times are from {machine_text(machines[0])}"
    each = [f"M{n} ({machine_text(machine)})" for n, machine in enumerate(machines, 1)]
    return f"times from {listed(each)} do not compare" if machines else ""
