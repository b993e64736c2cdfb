"""Each full model above its ablations, with a group of columns per data set."""

from collections.abc import Sequence
from dataclasses import replace

from recbench.evaluation.significance import LEVEL
from recbench.report import captions
from recbench.report.paired_tests import compare_rows, method, why_untested
from recbench.report.parts import Part, protocols
from recbench.report.rows import Row
from recbench.report.table import BETTER, WORSE, Column, Table, text_column
from recbench.report.tables.differences import ablation_families
from recbench.report.tables.grid import (
    Line,
    details,
    in_study_order,
    line_of,
    main_metrics,
    name_cell,
    score_column,
)
from recbench.report.tables.scores import score_cells


def joint_ablations_table(parts: Sequence[Part]) -> Table | None:
    families = {part: ablation_families(part.rows) for part in parts}
    if not (parts := [part for part in parts if families[part]]):
        return None
    blocks: dict[Line, list[Row]] = {}
    for parent, children in (family for part in parts for family in families[part].items()):
        blocks.setdefault(line_of(parent), [parent]).extend(children)
    lines = {
        head: {head: parent, **in_study_order(parts, children)}
        for head, (parent, *children) in blocks.items()
    }
    shown = [row for block in lines.values() for row in block.values()]
    columns = [
        Column("label", "Model", list(map(name_cell, shown)), numeric=False, repeated=True),
        replace(text_column("solver", "Solver", (row.solver for row in shown)), csv_only=True),
    ]
    metrics = {part: main_metrics(part) for part in parts}
    all_tests = []
    for part in parts:
        pairs = [(parent, row) for parent, children in families[part].items() for row in children]
        known = [metric for metric in metrics[part] if metric in part.manifest.metrics]
        tests = compare_rows(part.results, pairs, known)
        all_tests.append(tests)
        members = {line_of(parent): [parent, *rest] for parent, rest in families[part].items()}
        for metric in metrics[part]:
            pieces = []
            for head, block in lines.items():
                family = members.get(head, [])
                # A full model that is itself an ablation is tested in its own parent's group.
                own = {row: t for row, t in tests.get(metric, {}).items() if row in family[1:]}
                cells = dict(
                    zip(family, score_cells(part.manifest, family, metric, own), strict=True)
                )
                pieces.append(score_column(part, metric, list(block), cells))
            columns.append(replace(pieces[0], cells=[c for piece in pieces for c in piece.cells]))

    def members_of(part: Part) -> list[Row]:
        return [row for parent, children in families[part].items() for row in (parent, *children)]

    caption = captions.join(
        "Each group starts with a full model, and its best is bold.", protocols(parts)
    )
    note = captions.join(
        f"{BETTER} better and {WORSE} worse than the full model at p < {LEVEL}"
        f" ({method(part.manifest for part in parts)}, Holm-corrected within a column).",
        why_untested(all_tests),
        details(metrics, members_of),
    )
    groups = [head for head, block in lines.items() for _ in block]
    return Table("ablations", "Ablations", caption, columns, groups, note, for_paper=True)
