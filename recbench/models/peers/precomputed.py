"""Predictions or ranked lists that another tool made from the files of `recbench split`."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import model_validator
from scipy import sparse

from recbench.common.errors import InputError
from recbench.common.text import undefuse
from recbench.data.file_spec import FileSpec
from recbench.data.readers.headings import folded
from recbench.data.readers.tables import Reader, read_columns
from recbench.data.training import Training
from recbench.models.model import Context, Model
from recbench.models.peers.plausibility import looks_sampled, wrong_scale
from recbench.predictors.predictor import Predictor


class Precomputed(Model):
    """Scores another tool's predictions or ranked lists, read from files.

    Nothing is filled in. A test pair with no prediction is an error, and so are an unknown id, two
    different numbers for one pair, and a number that is not finite.

    Predictions on the wrong scale are refused, since clipping would hide them. That is when their
    mean lies outside the range of the training values by over a tenth of those values' standard
    deviation, or when clipping would cut off a root mean square of over one.

    Lists are taken for sampled ones if they hold 99% of the relevant test items, the typical list
    has at most half of its user's unseen items, and random lists of those lengths would do as well
    less than once in a hundred tries. Where the study samples negatives, a list must rank the
    exported candidates: the best of them alone, or all of them among other items.
    """

    seeded: ClassVar[bool] = False
    tunable: ClassVar[bool] = False
    folds_in: ClassVar[bool | None] = True  # the other tool has scored the held-out users
    file_fields: ClassVar[tuple[str, ...]] = ("predictions", "rankings")

    predictions: FileSpec | None = None
    """A table of user, item and prediction; `{split}` in the path stands for the split's name."""
    rankings: FileSpec | None = None
    """A table of user, item, and rank or score; `{split}` stands for the split's name."""
    order: Literal["rank", "score"] | None = None
    """Whether the lowest rank or the highest score is best; by default the header says."""

    @model_validator(mode="after")
    def _needs_a_file(self) -> Self:
        if self.predictions is None and self.rankings is None:
            raise ValueError("give a `predictions` file, a `rankings` file or both")
        if not all(isinstance(f.path, str) for f in (self.predictions, self.rankings) if f):
            raise ValueError("give files, since each split needs its own")
        return self

    def can_rate(self) -> bool:
        return self.predictions is not None

    def can_rank(self) -> bool:
        return self.rankings is not None

    def inputs(self, split: str) -> dict[str, Any]:
        return {
            key: (_content_hash(key, Path(file.path)), file.model_dump(exclude={"path"}))
            for key, file in self._files(split).items()
        }

    def fit(self, train: Training, context: Context) -> Predictor:
        files = self._files(train.split)
        predictions = rankings = None
        if file := files.get("predictions"):
            predictions = _read(file, _header(file, "predictions"), "prediction", train)
        if file := files.get("rankings"):
            header = _header(file, "rankings")
            named = [folded(str(file.columns[-1]))] if file.columns else header
            order = self.order or next((name for name in ("rank", "score") if name in named), None)
            if order is None:
                raise InputError(
                    f"{file.path} does not say which end of a list is best; name its column `rank` "
                    '(lowest first) or `score` (highest first), or set order = "rank" or "score"'
                )
            rankings = _read(file, header, order, train)
        return PrecomputedPredictor(train, predictions, rankings)

    def _files(self, split: str) -> dict[str, FileSpec]:
        given = {key: getattr(self, key) for key in self.file_fields}
        return {
            key: file.model_copy(
                update={"path": str(Path(file.path.replace("{split}", split)).expanduser())}
            )
            for key, file in given.items()
            if file is not None
        }


@dataclass(frozen=True, eq=False)
class _PairValues:
    path: Path
    keys: np.ndarray  # user × number of items + item, ascending
    values: np.ndarray  # higher is better

    def look_up(self, keys: np.ndarray) -> np.ndarray:
        """The values of these pairs; -inf for a pair that is not there."""
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[at] == keys, self.values[at], -np.inf)


class PrecomputedPredictor(Predictor):
    """Looks scores up. It never makes one up for a pair that the files leave out."""

    def __init__(
        self, train: Training, predictions: _PairValues | None, rankings: _PairValues | None
    ) -> None:
        self.n_items = len(train.items)
        self._train, self._ids = train, (train.users.ids, train.items.ids)
        self._predictions, self._rankings = predictions, rankings
        if rankings is not None:
            self.ranking = "given"
            self._is_seen = np.isin(
                rankings.keys, _keys(train.rows.user, train.rows.item, self.n_items)
            )
            if seen := np.count_nonzero(self._is_seen):
                listed = len(rankings.keys)
                self.notes = (
                    f"{seen:,} of {listed:,} listed pairs are training rows, which count only if "
                    "seen items are allowed",
                )

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        if (given := self._predictions) is None:
            raise InputError("ranked lists hold no predictions; give a `predictions` file too")
        wanted = _keys(users, items, self.n_items)
        predictions = given.look_up(wanted)
        if len(missing := wanted[predictions == -np.inf]):
            raise InputError(
                f"{given.path} has no prediction for {_pair(missing[0], *self._ids)}"
                f"{_and_more(len(missing))}; predict every row of the split's test file, "
                "cold users and items included"
            )
        if fault := wrong_scale(predictions, self._train.rows):
            raise InputError(f"{given.path}: {fault}")
        return predictions

    def check_lists(self, users: np.ndarray, items: np.ndarray) -> None:
        if self._rankings is None:
            return
        listed = self._rankings.keys[~self._is_seen]
        lengths = np.bincount(listed // self.n_items, minlength=len(self._train.users))[users]
        shares = lengths / np.maximum(self.n_items - self._train.user_counts[users], 1)
        is_listed = np.isin(_keys(users, items, self.n_items), listed)
        if looks_sampled(is_listed[lengths > 0], shares[lengths > 0]):
            self.ranking = "sampled"

    def score_candidates(
        self, users: np.ndarray, candidates: sparse.csr_array, memory_bytes: int
    ) -> np.ndarray:
        """Refuses a list that both holds other items and leaves out some of the candidates."""
        given = self._rankings
        assert given is not None
        rows = candidates.tocoo().row
        scores = given.look_up(_keys(users[rows], candidates.indices, self.n_items))
        found = np.bincount(rows[scores > -np.inf], minlength=len(users))
        firsts = users.astype(np.int64) * self.n_items
        lengths = np.diff(np.searchsorted(given.keys, [firsts, firsts + self.n_items]), axis=0)[0]
        if len(wrong := users[(found < lengths) & (found < np.diff(candidates.indptr))]):
            raise InputError(
                f"{given.path}: the list of user {self._ids[0][wrong[0]]!r} is a full ranking or "
                "ranks another sample, so it cannot be scored among this study's negatives; rank "
                "the pairs in the `candidates` file of `recbench split`, or say negatives = false "
                "under [evaluate]"
            )
        return scores

    def score_users(self, users: np.ndarray) -> np.ndarray:
        if (given := self._rankings) is None:
            raise InputError("predictions hold no ranked lists; give a `rankings` file too")
        scores = np.full((len(users), self.n_items), -np.inf)
        for row, first in zip(scores, users.astype(np.int64) * self.n_items, strict=True):
            listed = slice(*np.searchsorted(given.keys, [first, first + self.n_items]))
            row[given.keys[listed] - first] = given.values[listed]
        return scores


def _content_hash(key: str, path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{key}: {path} cannot be read ({error.strerror})") from None


def _header(file: FileSpec, key: str) -> list[str]:
    """A name for each column; empty ones where the file has no header."""
    table = Reader(Path()).open(file, key)
    return [folded(name) for name in table.header or [""] * table.width]


def _read(file: FileSpec, header: list[str], role: str, train: Training) -> _PairValues:
    path = Path(file.path)
    # In a test file with a column added, the third column is the truth.
    if file.columns is None and len(header) > 3 and header.count(role) != 1:
        raise InputError(
            f"{path} has {len(header)} columns; give it a header that names one of them `{role}`"
        )
    table = read_columns(file, Path(), {"user": "id", "item": "id", role: "number"})
    users = _numbers(path, table["user"], train.users.ids)
    items = _numbers(path, table["item"], train.items.ids)
    values = table[role].to_numpy(np.float64)
    keys, first, inverse = np.unique(
        _keys(users, items, len(train.items)), return_index=True, return_inverse=True
    )
    if len(conflicts := np.flatnonzero(values != values[first][inverse])):
        row = conflicts[0]
        pair = _pair(keys[inverse[row]], train.users.ids, train.items.ids)
        raise InputError(
            f"{path} gives {pair} two {role}s, {values[first[inverse[row]]]} and {values[row]}; "
            "keep one"
        )
    return _PairValues(path, keys, -values[first] if role == "rank" else values[first])


def _numbers(path: Path, column: pd.Series, ids: np.ndarray) -> np.ndarray:
    codes, given = pd.factorize(column)
    known = pd.Index(ids)
    numbers = known.get_indexer(given)
    if (numbers < 0).any():
        restored = known.get_indexer([undefuse(text) for text in given])
        numbers = max(numbers, restored, key=lambda found: np.count_nonzero(found >= 0))
    if len(unknown := given[numbers < 0]):
        raise InputError(
            f"{path} names the unknown {column.name} {unknown[0]!r}{_and_more(len(unknown))}; "
            "use the ids as `recbench split` wrote them"
        )
    return numbers[codes]


def _keys(users: np.ndarray, items: np.ndarray, n_items: int) -> np.ndarray:
    return users.astype(np.int64) * n_items + items


def _pair(key: int, user_ids: np.ndarray, item_ids: np.ndarray) -> str:
    user, item = divmod(key, len(item_ids))
    return f"user {user_ids[user]!r} and item {item_ids[item]!r}"


def _and_more(count: int) -> str:
    return f" (and {count - 1:,} more)" if count > 1 else ""
