"""What every table of test scores says: what could mislead, and what its marks mean."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from recbench.evaluation.significance import LEVEL
from recbench.report.datasets import DatasetResults
from recbench.report.metric_names import is_ranking, metric_title, parse_name
from recbench.report.model_rows import ModelRow, extra_side_data, has_cold_users, mean_count
from recbench.report.paired_tests import Comparisons
from recbench.report.prose.words import count_text, listed, spaced
from recbench.report.table import BETTER, GIVEN, SAMPLED, SIDE_DATA, TIMED_OUT, WORSE, Table
from recbench.saved.records import FitRecord, Manifest

Rows = Mapping[DatasetResults, Sequence[ModelRow]]
Clauses = Callable[[DatasetResults], Iterable[str]]

_UNTESTED = {
    "one fit": "a seeded model with only one fit gets no mark",
    "few users": "a score that rests on under ten users gets no mark",
    "by item": "the split draws items, so a score that has no value by item gets no mark",
}


def explained(table: Table, rows: Rows, metrics: Iterable[str]) -> Table:
    """The table, with what holds for the scores of these rows added to its caption and note."""
    metrics = list(dict.fromkeys(metrics))
    cautions = by_dataset(list(rows), lambda data: _cautions(data, rows[data], metrics))
    cells = [cell for column in table.shown for cell in column.cells]
    marks = [
        "Bold: best." * any(cell.bold for cell in cells),
        "Underlined: second." * any(cell.underline for cell in cells),
        _spread_mark(rows) * any(cell.spread for cell in cells),
        *table.marks,
        *row_marks([row for own in rows.values() for row in own], any(map(is_ranking, metrics))),
    ]
    return replace(table, cautions=[*cautions, *table.cautions], marks=list(filter(None, marks)))


def titles(datasets: Iterable[DatasetResults]) -> str:
    return listed(data.title for data in datasets)


def by_dataset(datasets: Sequence[DatasetResults], clauses: Clauses) -> list[str]:
    """The clauses that hold for all data sets, and then the others, joined under their names."""
    where: dict[str, list[DatasetResults]] = {}
    for data in datasets:
        for clause in dict.fromkeys(filter(None, clauses(data))):
            where.setdefault(clause, []).append(data)
    groups: dict[str, list[str]] = {"": []}
    for clause, own in where.items():
        groups.setdefault(titles(own) * (len(own) < len(datasets)), []).append(clause)
    return [*groups.pop(""), *(f"on {names}, {'; '.join(own)}" for names, own in groups.items())]


def _cautions(data: DatasetResults, rows: Sequence[ModelRow], metrics: list[str]) -> Iterator[str]:
    manifest = data.manifest
    yield from leaks(manifest, [fit for row in rows for fit in row.fits])
    if any(map(is_ranking, metrics)):
        yield from ranked_users(manifest, rows)
        # Users with too few rows are a detail, which the protocol's paragraph has.
        yield from (c for c in manifest.protocol.split("; ") if "too few rows" not in c)
    for metric in metrics:
        count = max((len(row.scores(metric)) for row in rows), default=0)
        if 0 < count < len(manifest.splits):
            yield f"“{metric_title(metric)}” rests on only {count} of {len(manifest.splits)} splits"
    yield event_values(manifest)
    kind, *details = manifest.split_description.split("; ")
    yield from (kind if "split" in kind else f"split: {kind}", *details)


def preparation(manifest: Manifest) -> dict:
    """The keys of `[data]` that changed the rows, a named data set's own included."""
    return manifest.data.preparation | manifest.study.get("data", {})


def event_values(manifest: Manifest) -> str:
    values = preparation(manifest).get("values") or {}
    kept = [f"{value:g} for “{word}”" for word, value in values.items() if value is not False]
    dropped = [f"“{word}”" for word, value in values.items() if value is False]
    without = f", and {listed(dropped)} is left out" * bool(dropped)
    return f"an event's value is {listed(kept)}{without}" * bool(kept)


def ranked_users(manifest: Manifest, rows: Sequence[ModelRow]) -> Iterator[str]:
    """On whom the ranking metrics rest, unless that is all test users and all are warm."""
    tested, ranked, cold = (
        mean_count(rows, f"n_{name}") or 0
        for name in ("test_users", "ranked_users", "ranked_cold_user")
    )
    each = " per split" * (len(manifest.splits) > 1)
    if has_cold_users(rows):
        some = "all" if cold == ranked else f"{count_text(cold)} of the"
        yield f"{some} {count_text(ranked)} ranked users{each} are cold, with no training row"
    if ranked < tested:
        only_warm = manifest.study.get("evaluate", {}).get("users") == "warm"
        yield (
            f"{count_text(ranked)} of {count_text(tested)} test users{each} are ranked, since the"
            f" others {'are cold or ' * only_warm}have no relevant test item"
        )
    for row in dict.fromkeys(rows):
        if without := fmean([fit.users_without_list for fit in row.fits] or [0]):
            yield f"the {count_text(without)} users with no list from {row.name} get no hit"


def leaks(manifest: Manifest, fits: Sequence[FitRecord]) -> Iterator[str]:
    """How test rows may have reached these fits."""
    if manifest.data.tag_rows == "all":
        yield "the tags of held-out pairs were kept, so they can leak test pairs"
    once = {fit.split: fit.tuning for fit in fits if fit.tuning and fit.tuning.searched_on}
    seen = {split: s.test_rows_seen for split, s in once.items() if split != s.searched_on}
    if any(seen.values()):
        tested = sum(split.n_test for split in manifest.splits if split.name in seen)
        yield (
            f"tuning on one split saw {max(0.01, sum(seen.values()) / tested):.0%} of the other"
            " splits' test rows, so their scores may be optimistic"
        )


def _spread_mark(rows: Rows) -> str:
    repeats = (
        f"{len(data.manifest.splits)} splits" if data.manifest.splits[1:] else f"{row.seeds} seeds"
        for data, own in rows.items()
        for row in own
        if len(row.fits) > 1
    )
    return f"±: s.d. over {listed(repeats, 'or')}."


def side_readers(rows: Sequence[ModelRow]) -> str:
    """A clause for figures, which have no marks."""
    labels = listed(label for label, _ in extra_side_data(rows))
    return labels and f"side data is read by {labels}"


def row_marks(rows: Sequence[ModelRow], ranked: bool = False) -> Iterator[str]:
    if kinds := sorted(set().union(*extra_side_data(rows).values())):
        yield f"{SIDE_DATA} Reads {listed(map(spaced, kinds), 'or')}, unlike other rows."
    if any(row.timed_out for row in rows):
        limits = {f.time_limit for row in rows for f in row.fits if f.status == "time-limit"}
        seconds = listed((f"{limit:g}" for limit in sorted(filter(None, limits))), "or")
        yield f"{TIMED_OUT} Stopped by the time limit{f' ({seconds} s)' * bool(seconds)}."
    if ranked and any(row.ranking == "given" for row in rows):
        yield f"{GIVEN} Another tool's lists, taken as given."
    if ranked and any(row.ranking == "sampled" for row in rows):
        yield f"{SAMPLED} Given lists that look sampled, and so do not compete."


def with_tests(
    table: Table, tests: Sequence[Comparisons], against: str = "", better: str = BETTER
) -> Table:
    """The table, saying what the marks of these tests mean and where there can be none.

    The tests are against the models that they name, unless `against` describes those.
    """
    found = [(m, test) for each in tests for m, own in each.items() for test in own.values()]
    cautions = dict.fromkeys(_UNTESTED.get(test.difference.untested, "") for _, test in found)
    made = {metric: test for metric, test in found if not test.difference.untested}
    marks = []
    if made:
        against = against or listed((t.base.name for m, t in found if m in made), "or")
        marks.append(f"{better} Better, {WORSE} worse than {against} (p < {LEVEL}).")
        names = {parse_name(metric).metric for metric in made}
        others = (parse_name(metric).metric for each in tests for metric in each)
        if untested := listed(metric_title(name) for name in others if name not in names):
            marks.append(f"Not tested: {untested}.")
    return replace(
        table, cautions=[*table.cautions, *filter(None, cautions)], marks=[*marks, *table.marks]
    )
