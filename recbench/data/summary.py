"""One line on a loaded data set, for its notes."""

import numpy as np

from recbench.common.bands import count_where, extremes, occurrences
from recbench.data.dataset import Dataset
from recbench.data.spec import DataSpec


def summarise(dataset: Dataset, spec: DataSpec) -> str:
    rows, users, items = dataset.rows, dataset.users, dataset.items
    facts = [f"{len(rows):,} ratings by {len(users):,} users of {len(items):,} items"]
    facts += _value_facts(dataset)
    if rows.time is not None:
        span = np.array(extremes(rows.time))
        dated = 1e8 < span[1] < 1e11 and span[0] > -1e10
        ends = span.astype("datetime64[s]").astype("datetime64[D]") if dated else span
        facts.append(f"times {ends[0]} to {ends[1]}")
    if dataset.events is not None:
        facts.append(f"{len(dataset.events.rows):,} events, merged on each side of a split")
    if spec.include_unrated:
        counts = occurrences(rows.user, len(users)), occurrences(rows.item, len(items))
        unrated = [np.count_nonzero(count == 0) for count in counts]
        facts.append(f"{unrated[0]:,} users and {unrated[1]:,} items come from side data alone")
    return "; ".join(facts)


def _value_facts(dataset: Dataset) -> list[str]:
    rows = dataset.rows
    rated = rows.where(dataset.is_rated(rows))
    raw, value = rated.raw, rated.value
    if dataset.implicit:
        facts = ["implicit feedback, every value is 1"]
    else:
        facts = ["values {:g} to {:g}".format(*extremes(raw))]
    if dataset.transform != "none":
        facts[0] += ", after {} {:.4g} to {:.4g}".format(dataset.transform, *extremes(value))
    if dataset.unrated_code is not None:
        facts.append(f"{len(rows) - len(raw):,} rows are unrated")
    if 0 < (unwanted := count_where(lambda band: band <= 0, raw)) < len(raw):
        facts.append(f"{unwanted:,} rows of 0 or less are no positives for ranking")
    return facts
