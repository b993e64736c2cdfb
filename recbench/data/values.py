"""What the values mean: ratings, unrated zeros or implicit feedback, and their transform."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recbench.common.bands import (
    bands,
    cast,
    count_where,
    extremes,
    filled,
    map_bands,
    positions_of,
    take,
)
from recbench.common.errors import InputError
from recbench.data.pairs import Numbering, Pairs
from recbench.data.spec import DataSpec


@dataclass(frozen=True)
class Values:
    value: np.ndarray  # what models fit
    implicit: bool
    zeros_unrated: bool
    transform: str


def check_zeros_are_values(columns: Sequence[np.ndarray], label: str) -> None:
    """Stop where 0 is so common on a scale of ratings that it may mean "unrated"."""
    share = sum(count_where(np.logical_not, column) for column in columns) / sum(map(len, columns))
    some_values = (v for column in columns for band in bands(column) for v in np.unique(band)[:4])
    if share > 0.25 and len(set(some_values)) >= 4:
        raise InputError(
            f"{label}: {share:.0%} of the values are 0, which may stand for no rating; say "
            '`zeros = "unrated"` under [data] if it does, or `zeros = "value"` if 0 is a rating'
        )


def values_of(pairs: Pairs, spec: DataSpec, has_values: bool, numbering: Numbering) -> Values:
    if spec.transform != "none" and not (has_values or spec.duplicates == "sum"):
        raise InputError(
            f"{numbering.sources[0].label} has no value column for `transform` to work on; "
            'leave it out, or count repeated pairs with `duplicates = "sum"`'
        )
    zeros_unrated = spec.zeros == "unrated" and not pairs.value.all()
    ratings, origin = pairs.value, pairs.origin
    if zeros_unrated:
        rated = positions_of(cast(ratings, bool))
        ratings, origin = take(ratings, rated), take(origin, rated)
    if spec.binarize is not False or not len(ratings) or not np.ptp(extremes(ratings)):
        return Values(filled(len(pairs), np.float64(1)), True, zeros_unrated, "none")
    if spec.transform == "none":
        return Values(pairs.value, False, zeros_unrated, "none")
    _check_domain(ratings, origin, spec.transform, numbering)
    log = np.log if spec.transform == "log" else np.log1p
    value = map_bands(lambda raw: log(raw, out=np.zeros(len(raw)), where=raw != 0), pairs.value)
    return Values(value, False, zeros_unrated, spec.transform)


def _check_domain(
    ratings: np.ndarray, origin: np.ndarray, transform: str, numbering: Numbering
) -> None:
    floor = 0 if transform == "log" else -1
    bad = np.flatnonzero(ratings <= floor)
    if len(bad):
        row = bad[origin[bad].argmin()]
        fix = '"log1p"' if transform == "log" and ratings.min() > -1 else '"none"'
        raise InputError(
            f"{numbering.where(origin[row])}: {transform} needs values above {floor}, not "
            f"{ratings[row]:g}; remove such rows ({len(bad):,}) or use `transform = {fix}`"
        )
