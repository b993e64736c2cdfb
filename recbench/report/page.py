"""The report as one HTML file that needs nothing else."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from recbench.common.text import plain
from recbench.report.datasets import DatasetResults
from recbench.report.figures.style import Picture
from recbench.report.paths import FIGURES_FOLDER
from recbench.report.prose.notes import study_notes
from recbench.report.prose.protocol import Protocol
from recbench.report.prose.verdict import verdicts
from recbench.report.table import Column, Table
from recbench.report.tables.paper import main_table
from recbench.saved.joint import JointManifest
from recbench.saved.records import Manifest

_WIDEST, _DIGIT, _LETTER, _GAP = 1140, 9, 7.8, 24  # in pixels


def render_page(
    manifest: Manifest | JointManifest,
    datasets: Sequence[DatasetResults],
    tables: Sequence[Table],
    pictures: Sequence[Picture],
    figure_files: Mapping[str, bytes],
) -> str:
    if all(table.name != "main" for table in tables) and (main := main_table(datasets)):
        tables = [main, *tables]
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"plain": plain, "parts": _parts}
    template = files("recbench.report").joinpath("page.html").read_text("utf-8")
    return environment.from_string(template).render(
        manifest=manifest,
        datasets=[data.name for data in datasets if data.name],
        verdicts=list(verdicts(datasets)),
        tables=list(_saying_each_once(tables)),
        figures=[
            (picture, b64encode(figure_files[f"{FIGURES_FOLDER}/{picture.name}.png"]).decode())
            for picture in pictures
        ],
        protocol=Protocol(datasets),
        notes=[f"{d.name}: " * bool(d.name) + note for d in datasets for note in _notes(d)],
    )


def _parts(table: Table) -> list[tuple[Table, int]]:
    """Each with its width in pixels."""

    def width(column: Column) -> float:
        return _GAP + (_DIGIT if column.numeric else _LETTER) * column.letters(spread_size=0.8)

    parts = table.parts(_WIDEST, width)
    return [(part, round(min(sum(map(width, part.shown)), _WIDEST))) for part in parts]


def _saying_each_once(tables: Sequence[Table]) -> Iterator[Table]:
    said: set[str] = set()
    for table in tables:
        cautions, marks = (
            [t for t in own if t not in said] for own in (table.cautions, table.marks)
        )
        said.update(cautions, marks)
        yield replace(table, cautions=cautions, marks=marks)


def _notes(data: DatasetResults) -> Iterator[str]:
    yield from (f"{row.name}: {row.problem}" for row in data.rows if row.problem)
    if any(row.has_missing_fits for row in data.rows):
        yield "Missing fits were not made under the study's settings. Run the study again."
    if data.rows[1:] and any(row.lacks_seeds for row in data.rows):
        yield "Set model_seeds to test the seeded models, which have one fit each."
    yield from study_notes(data.results)
    yield from () if data.name else data.manifest.data.notes
