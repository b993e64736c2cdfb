"""What a kind of split is, and the plain kinds. A kind's fields are the keys of `[split]`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from recbench.common.bands import bands, is_in_sorted, positions_of, stored
from recbench.common.errors import InputError, unknown_name
from recbench.common.limits import MAX_SPLITS
from recbench.common.parameters import Parameters
from recbench.data.dataset import Dataset, Split
from recbench.data.spec import FoldSpec, Overlap
from recbench.data.splits.negatives import with_listed_negatives
from recbench.data.training import Training, has_positive

Splittable = Dataset | Training


def _checked_seeds(seeds: list[int]) -> list[int]:
    if not 1 <= len(seeds) <= MAX_SPLITS:
        raise ValueError(f"give from 1 to {MAX_SPLITS:,} seeds, not {len(seeds):,}")
    if len(set(seeds)) < len(seeds):
        raise ValueError("a seed is listed twice, which would count one split twice")
    return seeds


Share = Annotated[float, Field(gt=0, lt=1)]
Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], AfterValidator(_checked_seeds)]


class SplitKind(Parameters):
    """A way to divide rows. A new kind writes `splits` and `describe`."""

    draws_items: ClassVar[bool] = False
    """True if it picks whole items for the test at random, which a comparison must allow for."""
    reads_order: ClassVar[bool] = False
    """True if it goes by each event's place among its user's."""

    @property
    def by_time(self) -> bool:
        """Whether it divides events by their times. Other kinds keep a pair's events together."""
        return getattr(self, "pick", None) == "latest"

    def splits(self, source: Splittable) -> Iterator[Split]:
        """Divisions of `source.rows`."""
        raise NotImplementedError

    def describe(self) -> str:
        """A few words for a table's caption."""
        raise NotImplementedError

    def describe_tuning(self) -> str:
        """The same for the splits' own `tuning`, if they have one."""
        raise NotImplementedError

    def make(self, source: Splittable) -> list[Split]:
        """The splits, each with rows on both sides."""
        made = self._splits_of_events(source)
        for split in made:
            self._check(split, source)
        if isinstance(source, Dataset) and source.negatives is not None:
            return [with_listed_negatives(split, source) for split in made]
        return made

    def _check(self, split: Split, source: Splittable) -> None:
        if source.events is None:
            sizes, raw = (len(split.train), len(split.test)), source.rows.raw
            trained = (raw[rows] for rows in bands(split.train))
        else:
            train, test = source.take(split.train), source.take(split.test)
            sizes, raw = (len(train), len(test)), test.raw
            trained = (band for band in bands(train.raw))
        if not all(sizes):
            raise InputError(
                f"split {split.name!r} ({self.describe()}) has no "
                f"{'test' if sizes[0] else 'training'} rows among the {len(source.rows):,} "
                "ratings; change [split] or use more data"
            )
        if has_positive(raw) and not any(map(has_positive, trained)):
            raise InputError(
                f"split {split.name!r} holds out every row whose value is above 0, which leaves "
                "nothing to learn what users want from; change [split] or use more data"
            )
        doubt = source.tag_time_doubt if isinstance(source, Dataset) else ""
        if doubt and split.cut is not None and not source.keep_all_tags:
            raise InputError(
                f"a temporal split must drop the tag rows after its cut, but {doubt}. If the tags "
                "were known from the start, say `time = false` for their file"
            )

    def divisible(self, source: Splittable) -> Splittable:
        """What `splits` is given: the pairs, or a row for each time at which a pair has events."""
        if source.events is None or not self.by_time:
            return source
        return replace(source, rows=source.events.rows.take(source.events.moments), events=None)

    def _splits_of_events(self, source: Splittable) -> list[Split]:
        """The splits. Where events are kept, each row's position is replaced by its events'."""
        splits = list(self.splits(self.divisible(source)))
        if (events := source.events) is None:
            return splits
        sizes = np.diff(events.moments, append=np.int32(len(events.rows)))

        def events_of(part: np.ndarray) -> np.ndarray:
            if self.by_time:
                return positions_of(np.repeat(_mask_of(part, len(sizes)), sizes))
            return positions_of(is_in_sorted(events.rows.keys(), source.rows.take(part).keys()))

        return [split.mapped(events_of) for split in splits]

    def count(self, source: Splittable) -> int:
        """How many splits `make` gives. The built-in kinds answer without making them."""
        return len(self.make(source))

    def too_few_rows(self, source: Splittable) -> int:
        """How many users have rows, but too few for this kind ever to test them."""
        return 0

    def inner(
        self, train: Training, *, folds: int | None, holdout: float, seed: int
    ) -> list[Split]:
        """Splits of training rows for tuning: `folds` of them, or else one `holdout` share."""
        _, made = self._inner(train, folds, holdout, seed)
        return [replace(s, name=f"{train.split}-inner{n}") for n, s in enumerate(made, 1)]

    def describe_inner(
        self, train: Training, *, folds: int | None, holdout: float, seed: int
    ) -> str:
        kind, _ = self._inner(train, folds, holdout, seed)
        return f"{kind.describe()}, within the training rows"

    def mirror(self, folds: int | None, holdout: float, seed: int) -> "SplitKind":
        """The kind that divides training rows for tuning as this kind divided the data."""
        if folds is None:
            return Random(test=holdout, seeds=[seed])
        return KFold(folds=folds, seeds=[seed])

    def _inner(
        self, train: Training, folds: int | None, holdout: float, seed: int
    ) -> "tuple[SplitKind, list[Split]]":
        # The training rows may be too few for the same kind, as when each user has one left.
        for mirror in (type(self).mirror, SplitKind.mirror):
            kind = mirror(self, folds, holdout, seed)
            try:
                return kind, kind.make(train)
            except InputError:
                continue
        raise InputError(
            f"the {len(train.rows):,} training rows of split {train.split!r} are too few to tune "
            f"on ({kind.describe()}); give the parameters instead, or use more data"
        )


class Random(SplitKind):
    """Test rows drawn at random.

    With the n rows sorted by user and then by item, the test positions are:

        numpy.random.default_rng(seed).permutation(n)[:round(test * n)]
    """

    test: Share = 0.2
    """The share of rows held out."""
    seeds: Seeds = Field(default=[0])
    """One split per seed."""

    def splits(self, source: Splittable) -> Iterator[Split]:
        n = len(source.rows)
        for seed in self.seeds:
            yield holding_out(f"seed{seed}", shuffled(n, seed)[: round(self.test * n)], n)

    def count(self, source: Splittable) -> int:
        return len(self.seeds)

    def describe(self) -> str:
        shares = f"{100 * (1 - self.test):g}/{100 * self.test:g}"
        return f"random {shares} split, {describe_seeds(self.seeds)}"


class KFold(SplitKind):
    """Cross-validation: every row is tested once per seed.

    The permutation of `random` is cut into parts by `numpy.array_split`. The splits are named
    `fold1`, `fold2` and so on, or with several seeds like `seed0-fold1`.
    """

    folds: int = Field(default=5, ge=2, le=MAX_SPLITS)
    """How many parts the rows are dealt into."""
    seeds: Seeds = Field(default=[0])
    """One round of folds per seed."""

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if (count := self.folds * len(self.seeds)) > MAX_SPLITS:
            raise ValueError(f"folds × seeds makes {count:,} splits; the limit is {MAX_SPLITS:,}")
        return self

    def splits(self, source: Splittable) -> Iterator[Split]:
        n = len(source.rows)
        for seed in self.seeds:
            prefix = f"seed{seed}-" if len(self.seeds) > 1 else ""
            for number, part in enumerate(np.array_split(shuffled(n, seed), self.folds), 1):
                yield holding_out(f"{prefix}fold{number}", part, n)

    def count(self, source: Splittable) -> int:
        return self.folds * len(self.seeds)

    def describe(self) -> str:
        return f"{self.folds}-fold cross-validation, {describe_seeds(self.seeds)}"


class Given(SplitKind):
    """Folds that come as files, or a named data set's official ones.

    The data set is the union of the files. These mistakes are refused:

    - A pair is in two files of one fold, or has different values in two folds. With
      `seen = "allowed"` under `[evaluate]`, such a pair is a repeat.
    - Some files have a value column and others have none.
    - A held-out file shares neither users nor items with its train file, or shares them only when
      case and leading zeros are ignored.
    """

    folds: list[FoldSpec] = Field(default=[], max_length=MAX_SPLITS)
    """The files of each fold; none for a data set with official folds."""
    names: list[str] | None = Field(default=None, min_length=1)
    """Use only the folds with these names."""
    overlap: Overlap = "error"
    """With "drop", a pair in two files of a fold is left out of the held-out one."""

    def _splits_of_events(self, source: Splittable) -> list[Split]:
        return list(self.splits(source))  # the folds count events already

    def splits(self, source: Splittable) -> Iterator[Split]:
        folds = source.folds if isinstance(source, Dataset) else ()
        if not folds:
            raise InputError(
                'kind = "given" needs folds, and this data set has none of its own; add '
                'folds = [{ train = "...", test = "..." }] under [split]'
            )
        known = [fold.name for fold in folds]
        for name in self.names or ():
            if name not in known:
                raise unknown_name("fold", name, known)
        return (fold for fold in folds if self.names is None or fold.name in self.names)

    def describe(self) -> str:
        return self._which() + ", less held-out pairs also in training" * (self.overlap == "drop")

    def _which(self) -> str:
        if self.names:
            return f"given fold{'s' * (len(self.names) > 1)} {', '.join(self.names)}"
        if self.folds:
            return f"{len(self.folds)} given fold{'s' * (len(self.folds) > 1)}"
        return "the data set's own folds"


class NoSplit(SplitKind):
    """Train on every row and test on none."""

    def make(self, source: Splittable) -> list[Split]:
        if not len(source.rows):
            raise InputError("there are no ratings to train on; check the ratings file")
        return self._splits_of_events(source)

    def splits(self, source: Splittable) -> Iterator[Split]:
        yield Split(
            "all", stored(np.arange(len(source.rows), dtype=np.int32)), np.empty(0, np.int32)
        )

    def describe(self) -> str:
        return "trained on all rows, none held out"


def shuffled(n: int, seed: int) -> np.ndarray:
    order = np.arange(n, dtype=np.int32)
    np.random.default_rng(seed).shuffle(order)
    return order


def holding_out(name: str, test: np.ndarray, n: int) -> Split:
    held_out = _mask_of(test, n)
    return Split(name, positions_of(~held_out), positions_of(held_out))


def _mask_of(positions: np.ndarray, n: int) -> np.ndarray:
    mask = np.zeros(n, bool)
    for band in bands(positions):
        mask[band] = True
    return mask


def describe_seeds(seeds: list[int]) -> str:
    if len(seeds) > 10:
        return f"{len(seeds)} seeds"
    return f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
