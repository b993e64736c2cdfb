"""Where a report goes. This imports little, so that a run can check the places before it fits."""

from itertools import product
from pathlib import Path

PAGE = "report.html"
TABLES_FOLDER, FIGURES_FOLDER = "tables", "figures"

_TABLES = (
    *("accuracy", "topk", "differences", "ablations", "by-user-activity", "by-item-popularity"),
    *("cost", "race", "blocks", "tuning", "sensitivity", "sensitivity-pairs"),
)
_PROTOCOL = ("protocol.tex", "protocol.md", "references.bib")
_FOR_PAPER = ("main", "datasets")
_FIGURES = (
    *("by-group", "beyond-accuracy", "cost", "convergence", "test-error", "learning-curves"),
    *("error-by-item-ratings", "tuning", "sensitivity", "sensitivity-pairs", "block-map"),
)


def report_paths(out: Path, for_paper: bool = True) -> list[str]:
    """The files that a report may write, relative to the output folder `out`.

    Some continue in `<name>-2`, `<name>-3` and so on. Those are listed if they exist.
    Only a study with `[report]` or `[[datasets]]` is `for_paper`.
    """
    paths = [PAGE, *(f"{TABLES_FOLDER}/{name}" for name in _PROTOCOL)]
    for folder, names, kinds in (
        (TABLES_FOLDER, _TABLES + _FOR_PAPER * for_paper, ("md", "csv", "tex")),
        (FIGURES_FOLDER, _FIGURES, ("png", "pdf")),
    ):
        for name, kind in product(names, kinds):
            may_continue = folder == FIGURES_FOLDER or name == "sensitivity-pairs"
            others = sorted((out / folder).glob(f"{name}-*.{kind}")) if may_continue else []
            continued = [file.stem for file in others if file.stem[len(name) + 1 :].isdecimal()]
            paths += [f"{folder}/{stem}.{kind}" for stem in (name, *continued)]
    return paths
