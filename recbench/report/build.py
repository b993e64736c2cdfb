"""Write a study's report from its saved results."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from recbench.report.datasets import DatasetResults, datasets_of
from recbench.report.figures.block_map import block_map_pictures
from recbench.report.figures.files import begin_drawing, picture_files
from recbench.report.figures.groups import group_pictures
from recbench.report.figures.heat_maps import heat_map_pictures
from recbench.report.figures.item_errors import item_error_pictures
from recbench.report.figures.looks import Look, looks_of
from recbench.report.figures.parameters import sensitivity_pictures, tuning_pictures
from recbench.report.figures.progress import learning_pictures, solver_pictures
from recbench.report.figures.style import Picture
from recbench.report.figures.trade_offs import cost_pictures, trade_off_pictures
from recbench.report.formats import table_files
from recbench.report.latex import label_prefix
from recbench.report.page import render_page
from recbench.report.paths import FIGURES_FOLDER, PAGE, TABLES_FOLDER
from recbench.report.prose.protocol import Protocol
from recbench.report.table import Table
from recbench.report.tables.cost import cost_table
from recbench.report.tables.datasets import datasets_table
from recbench.report.tables.differences import ablations_table, differences_table
from recbench.report.tables.groups import group_tables
from recbench.report.tables.metrics import accuracy_table, topk_table
from recbench.report.tables.paper import joint_ablations_table, main_table
from recbench.report.tables.race import race_table
from recbench.report.tables.sensitivity import sensitivity_tables
from recbench.report.tables.stores import blocks_table
from recbench.report.tables.tuning import tuning_table
from recbench.saved.joint import JointResults, open_results
from recbench.saved.output import Output
from recbench.saved.results import Results


def write_report(output: Output) -> None:
    """Write `tables/`, `figures/` and `report.html`, and remove those that no longer apply."""
    results = open_results(output.path)
    looks = looks_of(datasets_of(results))
    for name, part in results.items() if isinstance(results, JointResults) else ():
        with Output(part.path) as own:
            _write(own, part, looks)
        output.set_aside += [f"{name}/{path}" for path in own.set_aside]
    _write(output, results, looks)


def tables_as_built(path: Path) -> dict[str, bytes]:
    """What a report puts in `tables/`, by its path within the folder. Nothing is written."""
    results = open_results(path)
    files = _tables(results, datasets_of(results))[1]
    for name, part in results.items() if isinstance(results, JointResults) else ():
        own = _tables(part, datasets_of(part))[1]
        files |= {f"{name}/{path}": content for path, content in own.items()}
    return files


def _write(output: Output, results: Results | JointResults, looks: Mapping[str, Look]) -> None:
    datasets = datasets_of(results)
    is_joint = isinstance(results, JointResults)
    to_come = cost_pictures(datasets, looks) if is_joint else study_pictures(datasets[0], looks)
    pictures = begin_drawing(to_come, FIGURES_FOLDER, output.read)
    tables, files = _tables(results, datasets)
    files |= picture_files(pictures, FIGURES_FOLDER, output.read)
    files[PAGE] = render_page(results.manifest, datasets, tables, pictures, files).encode()
    earlier = [*output.written(f"{TABLES_FOLDER}/"), *output.written(f"{FIGURES_FOLDER}/")]
    gone = dict.fromkeys(path for path in earlier if path not in files)
    output.change(gone | {path: data for path, data in files.items() if output.read(path) != data})


def _tables(
    results: Results | JointResults, datasets: Sequence[DatasetResults]
) -> tuple[list[Table], dict[str, bytes]]:
    """The tables that apply, and their files with those of the protocol."""
    is_joint = isinstance(results, JointResults)
    tables = joint_tables(datasets) if is_joint else study_tables(datasets[0])
    # A study that has no name of its own is told from others by its content.
    content = tuple(fact for d in datasets for fact in (d.manifest.study, d.manifest.data.hash))
    is_named = datasets[0].manifest.study.get("name")
    prefix = label_prefix(results.manifest.name, None if is_named else content)
    raw = {label: code for data in datasets for label, code in data.latex_labels.items()}
    files = Protocol(datasets).files(TABLES_FOLDER)
    for table in tables:
        files.update(table_files(table, TABLES_FOLDER, prefix, raw))
    return tables, files


def study_pictures(data: DatasetResults, looks: Mapping[str, Look]) -> Iterator[Picture]:
    yield from cost_pictures([data], looks)
    for make in (
        *(group_pictures, trade_off_pictures, learning_pictures, solver_pictures),
        *(item_error_pictures, tuning_pictures, sensitivity_pictures),
    ):
        yield from make(data, looks)
    yield from heat_map_pictures(data)
    yield from block_map_pictures(data)


def study_tables(data: DatasetResults) -> list[Table]:
    """Those that apply to the study."""
    tables = [
        *([main_table([data]), datasets_table([data])] if "report" in data.manifest.study else []),
        accuracy_table(data),
        topk_table(data),
        differences_table(data),
        ablations_table(data),
        *group_tables(data),
        cost_table([data]),
        race_table(data),
        blocks_table(data),
        tuning_table([data]),
        *sensitivity_tables(data),
    ]
    return [table for table in tables if table]


def joint_tables(datasets: Sequence[DatasetResults]) -> list[Table]:
    makers = (main_table, joint_ablations_table, datasets_table, cost_table, tuning_table)
    return [table for make in makers if (table := make(datasets))]
