"""The sentences that captions share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from recbench.report.datasets import DatasetResults
from recbench.report.metric_names import metric_title, parse_name
from recbench.report.model_rows import ModelRow, has_cold_users, mean_count, repeats
from recbench.report.table import GIVEN, SAMPLED, TIMED_OUT
from recbench.saved.records import Manifest

_MERGED = {
    "first": "the first of repeated pairs kept",
    "last": "the last of repeated pairs kept",
    "mean": "repeated pairs averaged",
    "sum": "repeated pairs summed",
}
_ZEROS = {"unrated": "zeros taken as unrated", "value": "zeros taken as ratings"}


def setting(manifest: Manifest) -> str:
    """The data, how it was prepared, and the split."""
    return join(prepared_data(manifest), split(manifest))


def prepared_data(manifest: Manifest) -> str:
    data = manifest.data
    steps = list(_preparation(data.preparation | manifest.study.get("data", {})))
    if data.transform != "none" and not data.implicit:
        steps.append(f"{data.transform} values")
    prepared = f" ({'; '.join(steps)})" if steps else ""
    return f"Data: {data.name}{prepared}."


def split(manifest: Manifest) -> str:
    sentence = f"Split: {manifest.split_description}."
    if manifest.data.tag_rows == "all":
        sentence += (
            " All tag rows were kept (tag_rows = all), those of held-out pairs too,"
            " so tags can leak test pairs."
        )
    return sentence


def protocol(manifest: Manifest) -> str:
    return f"Protocol: {manifest.protocol}." if manifest.protocol else ""


def scoring(manifest: Manifest, rows: Sequence[ModelRow]) -> str:
    """How a caption of test scores begins: the setting, the protocol and what was repeated."""
    return join(setting(manifest), protocol(manifest), repeats(manifest, rows))


def _preparation(data: Mapping[str, Any]) -> Iterator[str]:
    """What the keys of `[data]` did to the rows, in the order in which it is done."""
    yield from (f"{key} = {value}" for key, value in data.get("options", {}).items())
    if data.get("row_order"):
        yield "row order taken as time"
    if data.get("duplicates") in _MERGED:
        yield _MERGED[data["duplicates"]]
    if data.get("zeros") in _ZEROS:
        yield _ZEROS[data["zeros"]]
    if (least := data.get("binarize", False)) is True:
        yield "binarize: every value made 1"
    elif least is not False:
        yield f"binarize: values of {least:g} or more kept, and made 1"
    if core := data.get("k_core"):
        users, items = core.get("users", 1), core.get("items", 1)
        yield f"k_core: at least {users} rows per user and {items} per item"
    if size := data.get("subsample"):
        yield f"subsample: at most {size['users']:,} users and {size['items']:,} items"
    if data.get("include_unrated"):
        yield "users and items with only side data included"
    for key, value in data.items():
        if value is False and key.endswith(("_links", "_tags", "_features")):
            yield f"without {key.replace('_', ' ')}"


def variants(manifest: Manifest, columns: Sequence[str], rows: Sequence[ModelRow] = ()) -> str:
    """Which definition of each metric is shown, and which way is better, with no clause twice."""
    if not (columns := [column for column in columns if column in manifest.metrics]):
        return ""
    clauses = {column: manifest.metrics[column].variant.split("; ") for column in columns}
    shared = [
        clause
        for clause in clauses[columns[0]]
        if len(columns) > 1 and all(clause in others for others in clauses.values())
    ]
    directions = {True: " (higher is better)", False: " (lower is better)", None: ""}
    sentences = []
    for column in columns:
        whole = column.removesuffix(parse_name(column).subset)
        said = clauses[whole] if whole != column and whole in clauses else shared
        direction = directions[
            manifest.metrics[column].higher_is_better if said is shared else None
        ]
        own = "; ".join(clause for clause in clauses[column] if clause not in said)
        sentences.append(f"{metric_title(column)}{direction}{': ' if own else ''}{own}.")
    scope = "Unless marked" if any(row.ranking != "full" for row in rows) else "Throughout"
    return join(*sentences, f"{scope}: {'; '.join(shared)}." if any(shared) else "")


def count_text(count: float) -> str:
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"


def ranked_users(manifest: Manifest, rows: Sequence[ModelRow]) -> str:
    """On how many users the ranking metrics rest, unless that is all test users and all warm."""
    tested, ranked, warm, cold = (
        mean_count(rows, f"n_{name}") or 0
        for name in ("test_users", "ranked_users", "ranked_warm", "ranked_cold_user")
    )
    only_warm = manifest.study.get("evaluate", {}).get("users") == "warm"
    each = " per split, on average" if len(manifest.splits) > 1 else ""
    return join(
        f"Ranked: {count_text(ranked)} of {count_text(tested)} test users{each};"
        f" the others {'are cold or ' * only_warm}have no relevant test item."
        if ranked < tested
        else "",
        f"Of the ranked users{each}{',' if each else ''} {count_text(warm)} are warm and"
        f" {count_text(cold)} are cold, with no training row."
        if has_cold_users(rows)
        else "",
    )


def given_lists(rows: Sequence[ModelRow]) -> str:
    """What the marks of other tools' ranked lists mean, and whom those lists leave out."""
    kinds = {row.ranking for row in rows}
    sentences = [
        f"{GIVEN} Lists taken as given: which items the tool chose them from is not known."
        if "given" in kinds
        else "",
        f"{SAMPLED} Lists taken as given that look sampled, since they are short and miss almost no"
        " test item. They do not compare with full rankings, and are neither bold nor tested."
        if "sampled" in kinds
        else "",
    ]
    for row in dict.fromkeys(rows):
        if any(fit.users_without_list for fit in row.fits):
            without = count_text(fmean(fit.users_without_list for fit in row.fits))
            ranked = count_text(mean_count([row], "n_ranked_users") or 0)
            sentences.append(
                f"{row.name} has no list for {without} of {ranked} ranked users, who get no hit."
            )
    return join(*sentences)


def some_splits(manifest: Manifest, rows: Sequence[ModelRow], metric: str) -> str:
    """For a metric of warm or cold rows whose mean leaves splits out."""
    count = max(len(row.scores(metric)) for row in rows)
    if not 0 < count < len(manifest.splits):
        return ""
    return f"{metric_title(metric)}: only {count} of {len(manifest.splits)} splits have such rows."


def statuses(rows: Sequence[ModelRow]) -> str:
    """What the marks of fits that did not end well mean."""
    limits = {
        fit.time_limit
        for row in rows
        for fit in row.fits
        if fit.status == "time-limit" and fit.time_limit is not None
    }
    seconds = " or ".join(f"{limit:g}" for limit in sorted(limits))
    return join(
        f"{TIMED_OUT} Stopped by the time limit{f' ({seconds} s)' if seconds else ''}."
        if any(row.timed_out for row in rows)
        else "",
        "A row with a split that diverged, failed or was not run has no score."
        if any(row.problem for row in rows)
        else "",
        "Missing: not yet fitted under the study's settings; run the study again."
        * any(row.has_missing_fits for row in rows),
    )


def per_dataset(
    datasets: Sequence[DatasetResults], *topics: Callable[[DatasetResults], str]
) -> str:
    """Each topic's sentences. What all data sets share comes first, and the rest by name."""
    said = [[topic(data) for data in datasets] for topic in topics]
    shared = [texts[0] for texts in said if len(set(texts)) == 1]
    names: dict[str, list[str]] = {}
    for number, data in enumerate(datasets):
        own = join(*(texts[number] for texts in said if len(set(texts)) > 1))
        names.setdefault(own, []).append(data.name)
    return join(*shared, *(f"{listed(of)} – {own}" for own, of in names.items() if own))


def settings(datasets: Sequence[DatasetResults], *more: Callable[[DatasetResults], str]) -> str:
    """The data and the split of each data set."""
    return per_dataset(
        datasets, lambda data: prepared_data(data.manifest), lambda d: split(d.manifest), *more
    )


def protocols(datasets: Sequence[DatasetResults]) -> str:
    """With the clauses that all data sets share said once."""
    clauses = {data: data.manifest.protocol.split("; ") for data in datasets}
    shared = [c for c in clauses[datasets[0]] if c and all(c in each for each in clauses.values())]

    def own(data: DatasetResults) -> str:
        text = "; ".join(clause for clause in clauses[data] if clause not in shared)
        return text and f"{'' if shared else 'Protocol: '}{text}."

    return join(f"Protocol: {'; '.join(shared)}." * bool(shared), per_dataset(datasets, own))


def listed(words: Sequence[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def join(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
