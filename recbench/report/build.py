"""Write a study's report from its saved results."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from recbench.report.datasets import DatasetResults, datasets_of
from recbench.report.figures.block_map import block_map_pictures
from recbench.report.figures.cost import cost_pictures
from recbench.report.figures.files import picture_files
from recbench.report.figures.groups import group_pictures
from recbench.report.figures.item_errors import item_error_pictures
from recbench.report.figures.progress import convergence_pictures, error_pictures
from recbench.report.figures.sensitivity import sensitivity_pictures
from recbench.report.figures.style import Picture
from recbench.report.figures.trade_offs import trade_off_pictures
from recbench.report.figures.tuning import tuning_pictures
from recbench.report.formats import table_files
from recbench.report.latex import label_prefix
from recbench.report.page import Contents, render_joint_page, render_page
from recbench.report.paths import FIGURES_FOLDER, PAGE, TABLES_FOLDER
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


def write_report(output: Output) -> None:
    """Write `tables/`, `figures/` and `report.html`, and remove those that no longer apply."""
    results = open_results(output.path)
    datasets = datasets_of(results)
    if not isinstance(results, JointResults):
        _write_study(output, datasets[0])
        return
    contents = {}
    for data in datasets:
        with Output(data.results.path) as own:
            contents[data] = _write_study(own, DatasetResults(data.results))  # as if it were alone
        output.set_aside += [f"{data.name}/{path}" for path in own.set_aside]
    joint = _contents(output, joint_tables(datasets), list(cost_pictures(datasets)))
    page = render_joint_page(results.manifest, joint, contents)
    _write(output, joint, page, results.manifest.name, datasets)


def _write_study(output: Output, data: DatasetResults) -> Contents:
    contents = _contents(output, study_tables(data), list(study_pictures(data)))
    _write(output, contents, render_page(data, contents), data.manifest.name, [data])
    return contents


def _contents(output: Output, tables: Sequence[Table], pictures: Sequence[Picture]) -> Contents:
    return Contents(tables, pictures, picture_files(pictures, FIGURES_FOLDER, output.read))


def _write(
    output: Output, contents: Contents, page: str, name: str, datasets: Sequence[DatasetResults]
) -> None:
    files = {**contents.figure_files, PAGE: page.encode()}
    files |= _table_files(contents.tables, name, datasets)
    earlier = [*output.written(f"{TABLES_FOLDER}/"), *output.written(f"{FIGURES_FOLDER}/")]
    gone = dict.fromkeys(path for path in earlier if path not in files)
    output.change(gone | {path: data for path, data in files.items() if output.read(path) != data})


def tables_as_built(path: Path) -> dict[str, bytes]:
    """What a report puts in `tables/`, by its path within the folder. Nothing is written."""
    results, files = open_results(path), {}
    datasets = datasets_of(results)
    for data in datasets:
        alone = DatasetResults(data.results)
        own = _table_files(study_tables(alone), data.manifest.name, [alone])
        files |= {f"{data.name}/{name}".lstrip("/"): content for name, content in own.items()}
    if isinstance(results, JointResults):
        files |= _table_files(joint_tables(datasets), results.manifest.name, datasets)
    return files


def _table_files(
    tables: Sequence[Table], name: str, datasets: Sequence[DatasetResults]
) -> dict[str, bytes]:
    # A study that has no name of its own is told from others by its content.
    content = tuple(fact for d in datasets for fact in (d.manifest.study, d.manifest.data.hash))
    prefix = label_prefix(name, None if datasets[0].manifest.study.get("name") else content)
    raw = {label: code for data in datasets for label, code in data.latex_labels.items()}
    return dict(file for table in tables for file in table_files(table, TABLES_FOLDER, prefix, raw))


def study_pictures(data: DatasetResults) -> Iterator[Picture]:
    yield from group_pictures(data)
    yield from trade_off_pictures(data)
    yield from cost_pictures([data])
    yield from convergence_pictures(data.results, data.rows)
    yield from error_pictures(data.results, data.rows)
    yield from item_error_pictures(data.results, data.rows)
    yield from tuning_pictures(data.results)
    yield from sensitivity_pictures(data.results)
    yield from block_map_pictures(data.results)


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
        race_table(data.results, data.rows),
        blocks_table(data.manifest, data.rows),
        tuning_table(data.manifest, data.results.planned),
        *sensitivity_tables(data.results),
    ]
    return [table for table in tables if table]


def joint_tables(datasets: Sequence[DatasetResults]) -> list[Table]:
    makers = (main_table, joint_ablations_table, datasets_table, cost_table)
    return [table for make in makers if (table := make(datasets))]
