"""Write a study's report from its saved results."""

from collections.abc import Iterator, Mapping, Sequence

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
from recbench.report.options import raw_labels
from recbench.report.page import Contents, render_joint_page, render_page
from recbench.report.parts import Part, parts_of
from recbench.report.paths import FIGURES_FOLDER, PAGE, TABLES_FOLDER
from recbench.report.rows import Row, model_rows
from recbench.report.table import Table
from recbench.report.tables.accuracy import accuracy_table
from recbench.report.tables.cost import cost_table
from recbench.report.tables.datasets import datasets_table
from recbench.report.tables.differences import ablations_table, differences_table
from recbench.report.tables.groups import group_tables
from recbench.report.tables.joint_ablations import joint_ablations_table
from recbench.report.tables.main import main_table
from recbench.report.tables.race import race_table
from recbench.report.tables.scores import reference_row, reference_tests, scored_columns
from recbench.report.tables.sensitivity import sensitivity_tables
from recbench.report.tables.stores import blocks_table
from recbench.report.tables.topk import topk_table
from recbench.report.tables.tuning import tuning_table
from recbench.saved.joint import JointResults, open_results
from recbench.saved.output import Output
from recbench.saved.results import Results


def write_report(output: Output) -> None:
    """Write `tables/`, `figures/` and `report.html`, and remove those that no longer apply."""
    results = open_results(output.path)
    if isinstance(results, JointResults):
        _write_joint(output, results)
    else:
        _write_study(output, results, model_rows(results))


def _write_joint(output: Output, results: JointResults) -> None:
    parts, contents = parts_of(results), {}
    for part in parts:
        with Output(part.results.path) as own:
            contents[part] = _write_study(own, part.results, part.rows)
        output.set_aside += [f"{part.name}/{path}" for path in own.set_aside]
    joint = _contents(output, joint_tables(parts), list(cost_pictures(parts)))
    page = render_joint_page(results.manifest, joint, contents)
    raw = {label: text for part in parts for label, text in raw_labels(part.manifest).items()}
    _write(output, joint, page, _prefix(results.manifest.name, list(results.values())), raw)


def _write_study(output: Output, results: Results, rows: list[Row]) -> Contents:
    contents = _contents(output, study_tables(results, rows), list(study_pictures(results, rows)))
    prefix = _prefix(results.manifest.name, [results])
    _write(output, contents, render_page(results, contents), prefix, raw_labels(results.manifest))
    return contents


def _contents(output: Output, tables: Sequence[Table], pictures: Sequence[Picture]) -> Contents:
    return Contents(tables, pictures, picture_files(pictures, FIGURES_FOLDER, output.read))


def _prefix(name: str, results: Sequence[Results]) -> str:
    """A study that has no name of its own is told from others by its content."""
    manifests = [each.manifest for each in results]
    content = tuple(fact for each in manifests for fact in (each.study, each.data.hash))
    return label_prefix(name, None if manifests[0].study.get("name") else content)


def _write(
    output: Output, contents: Contents, page: str, prefix: str, raw: Mapping[str, str]
) -> None:
    files = {**contents.figure_files, PAGE: page.encode()}
    for table in contents.tables:
        files.update(table_files(table, TABLES_FOLDER, prefix, raw))
    earlier = [*output.written(f"{TABLES_FOLDER}/"), *output.written(f"{FIGURES_FOLDER}/")]
    gone = dict.fromkeys(path for path in earlier if path not in files)
    output.change(gone | {path: data for path, data in files.items() if output.read(path) != data})


def study_pictures(results: Results, rows: list[Row]) -> Iterator[Picture]:
    yield from group_pictures(results, rows)
    yield from trade_off_pictures(results, rows)
    yield from cost_pictures([Part("", results, rows)])
    yield from convergence_pictures(results, rows)
    yield from error_pictures(results, rows)
    yield from item_error_pictures(results, rows)
    yield from tuning_pictures(results)
    yield from sensitivity_pictures(results)
    yield from block_map_pictures(results)


def study_tables(results: Results, rows: list[Row]) -> list[Table]:
    """Those that apply to the study."""
    manifest, parts = results.manifest, [Part("", results, rows)]
    tests = reference_tests(results, rows, scored_columns(manifest, rows))
    tables = [
        *([main_table(parts), datasets_table(parts)] if "report" in manifest.study else []),
        accuracy_table(manifest, rows, tests, reference_row(manifest, rows, ranking=False)),
        topk_table(manifest, rows, tests, reference_row(manifest, rows, ranking=True)),
        differences_table(manifest, rows, tests),
        ablations_table(results, rows),
        *group_tables(results, rows),
        cost_table(parts),
        race_table(results, rows),
        blocks_table(manifest, rows),
        tuning_table(manifest, results.planned),
        *sensitivity_tables(results),
    ]
    return [table for table in tables if table]


def joint_tables(parts: Sequence[Part]) -> list[Table]:
    makers = (main_table, joint_ablations_table, datasets_table, cost_table)
    return [table for make in makers if (table := make(parts))]
