"""Write a study's report from its saved results."""

from collections.abc import Iterator

from recbench.report.blocks import blocks_table
from recbench.report.differences import ablations_table, differences_table
from recbench.report.entries import Entry, entries_of, first_with_label
from recbench.report.figures.block_map import block_map_pictures
from recbench.report.figures.popularity import popularity_pictures
from recbench.report.figures.progress import convergence_pictures, error_pictures
from recbench.report.figures.style import Picture
from recbench.report.figures.tuning import tuning_pictures
from recbench.report.formats import table_files
from recbench.report.page import render_page
from recbench.report.paired import Comparisons, compare_rows
from recbench.report.race import race_table
from recbench.report.scores import accuracy_table, scored_columns, topk_table
from recbench.report.table import Table
from recbench.report.tuning import tuning_table
from recbench.saved.output import Output
from recbench.saved.results import Results, load_results


def write_report(output: Output) -> None:
    """Write `tables/`, `figures/` and `report.html`, and remove those that no longer apply."""
    results = load_results(output.path)
    entries = entries_of(results)
    tables = study_tables(results, entries)
    pictures = list(study_pictures(results, entries))
    files: dict[str, bytes | str | None] = dict.fromkeys(
        [*output.written("tables/"), *output.written("figures/")]
    )
    for table in tables:
        files.update(table_files(table, "tables"))
    for picture in pictures:
        files.update(picture.files("figures"))
    files["report.html"] = render_page(results, tables, pictures)
    output.change(files)


def study_pictures(results: Results, entries: list[Entry]) -> Iterator[Picture]:
    yield from convergence_pictures(results, entries)
    yield from error_pictures(results, entries)
    yield from popularity_pictures(results, entries)
    yield from tuning_pictures(results)
    yield from block_map_pictures(results)


def study_tables(results: Results, entries: list[Entry]) -> list[Table]:
    """Those that apply to the study."""
    manifest = results.manifest
    reference = first_with_label(entries, manifest.reference)
    for_ranking = first_with_label(entries, manifest.ranking_reference) or reference
    tests: Comparisons = {}
    for base, ranks in ((reference, False), (for_ranking, True)):
        pairs = [(base, entry) for entry in entries if base and entry is not base]
        columns = [c for c in scored_columns(manifest, entries) if ("@" in c) == ranks]
        tests |= compare_rows(results, pairs, columns)
    tables = [
        accuracy_table(manifest, entries, tests, reference),
        topk_table(manifest, entries, tests, for_ranking),
        differences_table(manifest, entries, tests),
        ablations_table(results, entries),
        race_table(results, entries),
        blocks_table(manifest, entries),
        tuning_table(manifest, results.fits),
    ]
    return [table for table in tables if table]
