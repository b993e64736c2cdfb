"""Ridge regression on a user effect, an item effect and terms that describe the item.

    minimise  Σ (y_ui − a_u − b_i − x_i·w)²  +  λ_user ‖a‖²  +  λ_item ‖b‖²  +  Σ_j λ_j w_j²

Given a and w, each b_i has a closed form, so conjugate gradients run on (a, w) alone. A step
costs two passes over the rows and allocates nothing of their length.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from recbench.compiled import kernel, reads, writes

_FIRST_RIDGE = 10.0
_PRIOR_WEIGHT = 0.1  # in effects: keeps an estimate finite where the data says nothing
_MAX_ROUNDS = 20
_SETTLED = 0.03  # change in log ridge; predictions are flat around the best ridge
_MAX_STEPS = 500


@dataclass(frozen=True, eq=False)
class Effects:
    user: np.ndarray
    item: np.ndarray
    terms: np.ndarray


class EffectsProblem:
    """Rows sorted by user, and `terms` with a row per item.

    `groups` maps a ridge's name to its columns of `terms`; other columns are not penalised.
    """

    def __init__(
        self,
        user_counts: np.ndarray,
        items: np.ndarray,
        values: np.ndarray,
        terms: sparse.csr_array,
        groups: Mapping[str, slice],
    ) -> None:
        self._starts = np.concatenate([[0], np.cumsum(user_counts)]).astype(np.int64)
        self._items = np.ascontiguousarray(items, np.int32)
        self._values = np.ascontiguousarray(values, np.float64)
        self._terms, self._terms_t, self._squares_t = terms, terms.T, terms.power(2).T
        self._groups = groups
        self._user_counts = user_counts.astype(np.float64)
        self._item_counts = self._by_item(np.ones(len(user_counts)))
        self._user_sums, self._item_sums = np.zeros(len(user_counts)), np.zeros(terms.shape[0])
        _sum_values(self._starts, self._items, self._values, self._user_sums, self._item_sums)

    def solve(
        self, ridges: Mapping[str, float], start: Effects | None = None, tolerance: float = 1e-8
    ) -> Effects:
        n_users, counts = len(self._user_counts), self._item_counts
        # The share of an item's summed residual that its own effect takes.
        absorbed = 1 / (counts + ridges["item"])
        term_ridges = np.zeros(self._terms.shape[1])
        for name, columns in self._groups.items():
            term_ridges[columns] = ridges[name]
        user_diagonal = self._user_counts + ridges["user"]

        def multiply(unknowns: np.ndarray) -> np.ndarray:
            user, weights = unknowns[:n_users], unknowns[n_users:]
            raters = self._by_item(user)
            item = (ridges["item"] * (self._terms @ weights) - raters) * absorbed
            by_term = self._terms_t @ (raters + counts * item) + term_ridges * weights
            return np.concatenate([user_diagonal * user + self._by_user(item), by_term])

        shrunk = self._item_sums * absorbed
        right = np.concatenate(
            [self._user_sums - self._by_user(shrunk), self._terms_t @ (ridges["item"] * shrunk)]
        )
        diagonal = np.concatenate([user_diagonal, self._term_precisions(ridges) + term_ridges])
        shape = len(right), len(right)
        unknowns, _ = cg(
            LinearOperator(shape, multiply, dtype=np.float64),
            right,
            None if start is None else np.concatenate([start.user, start.terms]),
            rtol=tolerance,
            maxiter=_MAX_STEPS,
            M=LinearOperator(shape, lambda residual: residual / diagonal, dtype=np.float64),
        )
        user, weights = unknowns[:n_users], unknowns[n_users:]
        unexplained = self._item_sums - self._by_item(user) - counts * (self._terms @ weights)
        return Effects(user, unexplained * absorbed, weights)

    def estimate(self, given: Mapping[str, float | None]) -> tuple[dict[str, float], Effects]:
        """The fit, with each ridge that is not given set to noise variance / effect variance.

        Variances come from MacKay's evidence updates. They need each group's effective number
        of parameters, which is taken from the diagonal of the normal equations.
        """
        names = ["user", "item", *self._groups]
        ridges = {name: given.get(name) or _FIRST_RIDGE for name in names}
        free = [name for name in names if given.get(name) is None]
        effects = None
        for _ in range(_MAX_ROUNDS if free else 0):
            effects = self.solve(ridges, effects, tolerance=1e-3)
            better = self._evidence_update(ridges, effects)
            change = max(abs(np.log(better[name] / ridges[name])) for name in free)
            ridges |= {name: better[name] for name in free}
            if change < _SETTLED:
                break
        return ridges, self.solve(ridges, effects)

    def _evidence_update(self, ridges: Mapping[str, float], effects: Effects) -> dict[str, float]:
        precisions = self._term_precisions(ridges)
        groups = {name: (effects.terms[at], precisions[at]) for name, at in self._groups.items()}
        groups["user"] = effects.user, self._user_counts
        groups["item"] = effects.item, self._item_counts
        used = {name: np.sum(seen / (seen + ridges[name])) for name, (_, seen) in groups.items()}
        item = effects.item + self._terms @ effects.terms
        error = _squared_error(self._starts, self._items, self._values, effects.user, item)
        left = max(len(self._values) - sum(used.values()), 0.0)
        noise = (error + _PRIOR_WEIGHT) / (left + _PRIOR_WEIGHT)
        prior = _PRIOR_WEIGHT / _FIRST_RIDGE
        return {
            name: float((used[name] + _PRIOR_WEIGHT) / (effect @ effect / noise + prior))
            for name, (effect, _) in groups.items()
        }

    def _term_precisions(self, ridges: Mapping[str, float]) -> np.ndarray:
        # An item's own effect hides its terms: it counts for at most λ_item rows.
        counts = self._item_counts
        return self._squares_t @ (counts * ridges["item"] / (counts + ridges["item"]))

    def _by_item(self, user: np.ndarray) -> np.ndarray:
        sums = np.zeros(self._terms.shape[0])
        _sum_by_item(self._starts, self._items, user, sums)
        return sums

    def _by_user(self, item: np.ndarray) -> np.ndarray:
        sums = np.empty(len(self._starts) - 1)
        _sum_by_user(self._starts, self._items, item, sums)
        return sums


# Unsigned indices spare each access Numba's test for a negative one.
_ROWS = reads("int64"), reads("int32")
_IN, _OUT = reads("float64"), writes("float64")


@kernel(*_ROWS, _IN, _OUT)
def _sum_by_item(starts: np.ndarray, items: np.ndarray, user: np.ndarray, sums: np.ndarray) -> None:
    for u in range(len(user)):
        effect = user[u]
        for i in items[starts[u] : starts[u + 1]]:
            sums[np.uint32(i)] += effect


@kernel(*_ROWS, _IN, _OUT)
def _sum_by_user(starts: np.ndarray, items: np.ndarray, item: np.ndarray, sums: np.ndarray) -> None:
    for u in range(len(sums)):
        rated = items[starts[u] : starts[u + 1]]
        total = 0.0
        for k in range(len(rated)):
            total += item[np.uint32(rated[k])]
        sums[u] = total


@kernel(*_ROWS, _IN, _OUT, _OUT)
def _sum_values(
    starts: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    by_user: np.ndarray,
    by_item: np.ndarray,
) -> None:
    for u in range(len(by_user)):
        for row in range(starts[u], starts[u + 1]):
            by_user[u] += values[row]
            by_item[items[row]] += values[row]


@kernel(*_ROWS, _IN, _IN, _IN)
def _squared_error(
    starts: np.ndarray, items: np.ndarray, values: np.ndarray, user: np.ndarray, item: np.ndarray
) -> float:
    total = 0.0
    for u in range(len(user)):
        rated, given = items[starts[u] : starts[u + 1]], values[starts[u] : starts[u + 1]]
        for k in range(len(rated)):
            total += (given[k] - user[u] - item[np.uint32(rated[k])]) ** 2
    return total
