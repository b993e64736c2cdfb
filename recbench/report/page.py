"""The report as one HTML file that needs nothing else."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from recbench.common.text import plain
from recbench.report import captions
from recbench.report.datasets import DatasetResults
from recbench.report.figures.style import Picture
from recbench.report.notes import study_notes
from recbench.report.paths import FIGURES_FOLDER
from recbench.report.table import Table
from recbench.saved.joint import JointManifest


@dataclass(frozen=True)
class Contents:
    tables: Sequence[Table]
    pictures: Sequence[Picture]
    figure_files: Mapping[str, bytes]

    def png_text(self, picture: Picture) -> str:
        return b64encode(self.figure_files[f"{FIGURES_FOLDER}/{picture.name}.png"]).decode()


def render_page(data: DatasetResults, contents: Contents) -> str:
    manifest = data.manifest
    return _render(
        "study.html",
        manifest=manifest,
        setting=captions.setting(manifest),
        contents=contents,
        notes=[*_notes(data), *manifest.data.notes],
    )


def render_joint_page(
    manifest: JointManifest, contents: Contents, datasets: Mapping[DatasetResults, Contents]
) -> str:
    notes = [f"{data.name}: {note}" for data in datasets for note in _notes(data)]
    return _render(
        "joint.html", manifest=manifest, contents=contents, notes=notes, datasets=datasets
    )


def _notes(data: DatasetResults) -> list[str]:
    problems = [f"{row.name}: {row.problem}" for row in data.rows if row.problem]
    return [*problems, *study_notes(data.results)]


def _render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("recbench.report", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["plain"] = plain
    return environment
