"""A study's `[evaluate]` table."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator, field_validator

from recbench.common.limits import MAX_K, MAX_NEGATIVES
from recbench.common.parameters import Parameters
from recbench.data.dataset import Split
from recbench.data.file_spec import FileSpec
from recbench.data.splits.negatives import usual_count


def _checked_negatives(count: Any, parse: ValidatorFunctionWrapHandler) -> int | FileSpec:
    if isinstance(count, Mapping | FileSpec):
        return FileSpec.parse(count, "the file")  # type: ignore[arg-type]
    if count is False:
        return count
    if count is True or not (isinstance(count, Integral) and 1 <= int(count) <= MAX_NEGATIVES):
        raise ValueError(
            f"give a whole number from 1 to {MAX_NEGATIVES:,}, or false to rank all unseen items, "
            f'not {count!r:.60}. A file is given as {{ path = "..." }}'
        )
    return int(count)


Negatives = Annotated[bool | int | FileSpec, WrapValidator(_checked_negatives)]


class EvaluateSpec(Parameters):
    """How fits are scored and compared."""

    k: list[Annotated[int, Field(ge=1, le=MAX_K)]] = Field(default=[], max_length=100)
    """The lengths of the ranked lists. It is [10] for implicit data, held-out users, `next-item`
    and negatives. In other studies nothing is ranked unless it is set.
    """
    clip: bool = True
    """Clip predictions to the range of the training values before taking errors."""
    min_relevant: float | None = Field(default=None, allow_inf_nan=False)
    """The least raw value that makes a test item relevant; by default all positive ones are."""
    users: Literal["all", "warm"] = "all"
    """Who is ranked: every user with a relevant test item, or those with a training row."""
    items: Literal["all", "cold"] = "all"
    """The candidates: all unseen items, or those with no training row."""
    seen: Literal["masked", "allowed"] = "masked"
    """Whether an item that the user already has may be listed, and be a hit.

    With "masked", a test event that repeats such an item is left out. With "allowed", a pair may
    also stand in two files of a given fold.
    """
    gain: Literal["binary", "value"] = "binary"
    """What a hit is worth in NDCG: 1, or the test row's value before `transform` and `binarize`.

    An unrated row is then worth 1. The other built-in metrics count every hit as 1.
    """
    negatives: Negatives | None = None
    """Rank each user's test items among so many sampled items. With false, among all items.

    With `{ path = ... }`, among the items that a file lists for the user, in the forms of a fold's
    `negatives`. The split must then test one row a user, and tuning samples as many negatives.
    Unset, a fold's own negatives are used if it has any.
    """
    metrics: list[str] = Field(default=[])
    """More metrics to report, such as "novelty" or a plug-in."""
    reference: str | None = None
    """The label from which differences are taken; by default the first `baseline`."""
    ranking_reference: str | None = None
    """The same for ranking metrics; by default `reference`, or else the first `popularity`."""

    # Facts about the splits, which `on` fills in.
    _folds_in: bool = False
    _new_users: bool = False
    _given_negatives: int = 0

    def on(self, splits: Sequence[Split]) -> Self:
        """These settings for the splits of one study."""
        spec, given = self.model_copy(), splits[0].negatives
        spec._folds_in = splits[0].history is not None
        spec._new_users = spec._folds_in and not splits[0].continues
        spec._given_negatives = 0 if given is None else usual_count(given)
        return spec

    @property
    def folds_in(self) -> bool:
        """The test users bring a history. It says which items they have, so no error is taken."""
        return self._folds_in

    @property
    def new_users(self) -> bool:
        """The test users have no training row, so a model that cannot fold in is skipped."""
        return self._new_users

    @property
    def n_negatives(self) -> int:
        """Per user, sampled or given; 0 where all unseen items are ranked."""
        return int(self.negatives) if isinstance(self.negatives, int) else self._given_negatives

    @property
    def negatives_are_given(self) -> bool:
        """Any negatives come from a file, and are not sampled."""
        return not isinstance(self.negatives, int)

    def scoring_settings(self) -> dict[str, Any]:
        """Those that decide a fit's scores. A file of negatives is part of the split's hash."""
        settings = self.model_dump(exclude={"reference", "ranking_reference"})
        return settings | {"negatives": None} if self.negatives_are_given else settings

    @property
    def negatives_text(self) -> str:
        """Such as "99 sampled negatives"; empty where all unseen items are ranked."""
        count, how = self.n_negatives, "given" if self.negatives_are_given else "sampled"
        return f"{count:,} {how} negative{'s' * (count > 1)}" if count else ""

    @field_validator("k", mode="before")
    @classmethod
    def _one_or_several(cls, k: Any) -> Any:
        return [k] if isinstance(k, int) else k

    @field_validator("k")
    @classmethod
    def _ascending(cls, k: list[int]) -> list[int]:
        return sorted(set(k))
