"""What a model is shown when held-out rows are ranked, and among which items they are ranked."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from recbench.common.bands import take
from recbench.common.hashing import digest
from recbench.data.dataset import Dataset, Rows, Split
from recbench.data.sequences import Sequences
from recbench.data.splits.negatives import sample_negatives
from recbench.data.training import Training, training_of
from recbench.evaluation.spec import EvaluateSpec


class CannotFoldIn(Exception):
    def __init__(self, text: str = "it cannot score a new user from a history") -> None:
        super().__init__(text)


@dataclass(frozen=True, eq=False)
class Protocol:
    """By default, the users that the model was fitted on are ranked among all unseen items."""

    validation: Rows | None = None  # masked, as training rows are
    history: Rows | None = None  # folded in, and masked
    candidates: sparse.csr_array | None = None  # users × items: held-out items and negatives
    history_events: Rows | None = None  # those behind `history`, where pairs repeat
    continues: bool = False  # the histories go on from training; else their users are new
    allows_seen: bool = False  # nothing is masked after all

    @classmethod
    def of_split(
        cls,
        source: Dataset | Training,
        split: Split,
        train: Training,
        spec: EvaluateSpec,
        seed: int,
        purpose: str = "test",
    ) -> Self:
        """`seed` is the study's, so that every model on this split gets the same negatives."""
        parts = split.validation, split.history
        validation, history = (None if part is None else source.take(part) for part in parts)
        own = cls(validation, history, allows_seen=spec.seen == "allowed")
        if split.history is not None:
            events = source.in_order(split.history)
            own = replace(own, history_events=events, continues=split.continues)
        if not spec.n_negatives:
            return own
        given = split.negatives if spec.negatives_are_given else None
        return own.with_candidates(train, source.take(split.test), spec, seed, purpose, given)

    def with_candidates(
        self,
        train: Training,
        held_out: Rows,
        spec: EvaluateSpec,
        seed: int,
        purpose: str,
        negatives: sparse.csr_array | None = None,
    ) -> Self:
        """Unless `negatives` are given, they are drawn by the seed, the split and the purpose."""
        if not spec.n_negatives:
            return self
        own, allowed = held_out.pattern(train.shape), is_candidate(train, spec)
        if negatives is None:
            negatives = sample_negatives(
                self.masked(train) + own, np.unique(held_out.user), np.flatnonzero(allowed),
                spec.n_negatives, int(digest(seed, train.split, purpose), 16),
            )  # fmt: skip
        candidates = own + negatives
        candidates.data = allowed[candidates.indices]
        candidates.eliminate_zeros()
        return replace(self, candidates=candidates)

    def masked(self, train: Training) -> sparse.csr_array:
        """Not zero on the pairs that no list may hold."""
        nothing = sparse.csr_array(train.shape, dtype=np.float32)
        return nothing if self.allows_seen else self.seen(train)

    def seen(self, train: Training) -> sparse.csr_array:
        """Not zero on the pairs that the users already have."""
        return train.matrix_with(self.validation, self.history)

    @property
    def folds_in(self) -> bool:
        """Whether there is anything to tell a fitted model."""
        return self.history is not None and len(self.history) > 0

    def histories(self, train: Training, ordered: bool) -> sparse.csr_array | Sequences:
        """What `fold_in` is given, with a row for every user. `ordered` is its `reads_order`."""
        assert self.history is not None
        later = self.history.where(train.is_positive(self.history))
        if not (ordered or self.continues):
            return later.pattern(train.shape)
        positives = train.for_model(rates=False)
        is_known = positives.item_counts > 0
        later = later.where(take(is_known, later.item))
        if not ordered:
            return positives.matrix_with(later)
        events = later if self.history_events is None else self.history_events.of_pairs(later)
        sequences = Sequences.of(events, train.shape)
        return positives.sequences.followed_by(sequences) if self.continues else sequences

    def user_counts(self, train: Training) -> np.ndarray:
        """The rows of each user that a model can go by, in training or in the history."""
        if self.history is None:
            return train.user_counts
        return train.user_counts + np.bincount(self.history.user, minlength=len(train.users))


FULL_RANKING = Protocol()


def is_candidate(train: Training, spec: EvaluateSpec) -> np.ndarray:
    """The items that `[evaluate] items` allows."""
    return (train.item_counts == 0) | (spec.items == "all")


def is_relevant(train: Training, test: Rows, spec: EvaluateSpec, protocol: Protocol) -> np.ndarray:
    """Which held-out rows a list can hit. A repeat of a pair that is masked is not among them."""
    wanted = train.is_positive(test, spec.min_relevant) & take(is_candidate(train, spec), test.item)
    if not protocol.allows_seen:
        wanted &= train.is_new(test, protocol.validation, protocol.history)
    if spec.users == "warm":
        wanted &= take(protocol.user_counts(train) > 0, test.user)
    return wanted


def candidates_of(
    dataset: Dataset, spec: EvaluateSpec, seed: int, split: Split
) -> sparse.csr_array | None:
    """The items among which a study ranks each user's test items; None for all unseen."""
    train = training_of(dataset, split)
    return Protocol.of_split(dataset, split, train, spec.on([split]), seed).candidates
