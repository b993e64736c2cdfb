"""The names of metrics, and the sentences that captions share."""

from collections.abc import Sequence

from recbench.report.entries import Entry
from recbench.report.table import TIMED_OUT
from recbench.saved.records import Manifest

SUBSETS = {"_warm": "warm", "_cold_item": "cold items", "_cold_user": "cold users"}
_ACRONYMS = ("rmse", "mae", "mse", "ndcg", "map", "mrr", "auc")


def subset_of(column: str) -> str:
    """The suffix that restricts a score to some test rows, or ""."""
    return next((suffix for suffix in SUBSETS if column.endswith(suffix)), "")


def metric_title(column: str) -> str:
    """Such as "RMSE, cold items" for `rmse_cold_item`."""
    subset = subset_of(column)
    name, at, k = column.removesuffix(subset).partition("@")
    words = name.upper() if name in _ACRONYMS else name[:1].upper() + name[1:].replace("_", " ")
    return words + at + k + (f", {SUBSETS[subset]}" if subset else "")


def setting(manifest: Manifest) -> str:
    """The data and the split."""
    data = manifest.data
    values = "" if data.transform == "none" or data.implicit else f" ({data.transform} values)"
    sentence = f"Data: {data.name}{values}. Split: {manifest.split_description}."
    if data.tag_rows == "all":
        sentence += (
            " All tag rows were kept (tag_rows = all), those of held-out pairs too,"
            " so tags can leak test pairs."
        )
    return sentence


def variants(manifest: Manifest, columns: Sequence[str]) -> str:
    """Which definition of each metric is shown, and which way is better, with no clause twice."""
    clauses = {column: manifest.metrics[column].variant.split("; ") for column in columns}
    shared = [
        clause
        for clause in clauses[columns[0]]
        if len(columns) > 1 and all(clause in others for others in clauses.values())
    ]
    directions = {True: " (higher is better)", False: " (lower is better)", None: ""}
    sentences = []
    for column in columns:
        whole = column.removesuffix(subset_of(column))
        said = clauses[whole] if whole != column and whole in clauses else shared
        direction = directions[
            manifest.metrics[column].higher_is_better if said is shared else None
        ]
        own = "; ".join(clause for clause in clauses[column] if clause not in said)
        sentences.append(f"{metric_title(column)}{direction}{': ' if own else ''}{own}.")
    return join(*sentences, f"Throughout: {'; '.join(shared)}." if any(shared) else "")


def spread(manifest: Manifest) -> str:
    count = len(manifest.splits)
    return f"Mean ± standard deviation over {count} splits." if count > 1 else ""


def statuses(entries: Sequence[Entry]) -> str:
    """What the marks of fits that did not end well mean."""
    limits = {
        fit.time_limit
        for entry in entries
        for fit in entry.fits
        if fit.status == "time-limit" and fit.time_limit is not None
    }
    seconds = " or ".join(f"{limit:g}" for limit in sorted(limits))
    return join(
        f"{TIMED_OUT} Stopped by the time limit{f' ({seconds} s)' if seconds else ''}."
        if any(entry.timed_out for entry in entries)
        else "",
        "A row with a split that diverged, failed or was not run has no score."
        if any(entry.problem for entry in entries)
        else "",
    )


def join(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
