"""Ridge regression on user effects, an item effect and terms that describe the item.

    Σ (y_ui − Σ_k a_ku·z_ki − b_i − x_i·w)²  +  Σ_k λ_k ‖a_k‖²  +  λ_item ‖b‖²  +  Σ_j λ_j w_j²

Each z_k is a trait of items to which every user responds in their own way; the trait that is 1
everywhere gives the plain user effect. Given a and w, each b_i has a closed form, so conjugate
gradients run on (a, w) alone, at two passes over the rows per trait and step.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from recbench.common.bands import spans, sums_by
from recbench.data.training import Training
from recbench.models.baselines.row_sums import RowSums

_FIRST_RIDGE = 10.0
_PRIOR_WEIGHT = 0.1  # in effects: keeps an estimate finite where the data says nothing
_MAX_ROUNDS = 20
_SETTLED = 0.05  # change in log ridge; predictions are flat around the best ridge
_MAX_STEPS = 500


@dataclass(frozen=True, eq=False)
class Effects:
    user: np.ndarray  # a row per trait
    item: np.ndarray
    terms: np.ndarray


class EffectsProblem:
    """The regression of `values`, one for each training row.

    `traits` gives each z, and `groups` each range of columns of `terms`, by the name of its ridge.
    `terms` has a row per item. Its columns that are in no group are not penalised.
    """

    def __init__(
        self,
        train: Training,
        values: np.ndarray,
        traits: Mapping[str, np.ndarray],
        terms: sparse.csr_array,
        groups: Mapping[str, slice],
    ) -> None:
        (n_users, n_items), users, items = train.shape, train.rows.user, train.rows.item
        self._rows, self._groups = RowSums(train.user_counts, items, n_items), groups
        self._trait_names, self._traits = list(traits), np.array(list(traits.values()))
        self._terms, self._terms_t, self._squares_t = terms, terms.T, terms.power(2).T
        self._counts = train.item_counts.astype(np.float64)
        self._grams = np.array([self._by_user(trait) for trait in self._traits])
        self._item_sums = sums_by(items, values, n_items)
        self._user_sums = np.zeros((len(traits), n_users))
        for span in spans(len(values)):
            for sums, trait in zip(self._user_sums, self._traits, strict=True):
                sums += np.bincount(users[span], values[span] * trait[items[span]], n_users)
        self._sum_of_squares = float(values @ values)

    def solve(
        self, ridges: Mapping[str, float], start: Effects | None = None, tolerance: float = 1e-8
    ) -> Effects:
        counts, shape, cut = self._counts, self._user_sums.shape, self._user_sums.size
        # The share of an item's summed residual that its own effect takes.
        absorbed = 1 / (counts + ridges["item"])
        user_ridges, term_ridges = self._spread(ridges)

        def multiply(unknowns: np.ndarray) -> np.ndarray:
            user, weights = unknowns[:cut].reshape(shape), unknowns[cut:]
            raters = self._by_item(user)
            item = (ridges["item"] * (self._terms @ weights) - raters) * absorbed
            by_user = (self._grams * user).sum(axis=1) + user_ridges * user + self._by_user(item)
            by_term = self._terms_t @ (raters + counts * item) + term_ridges * weights
            return np.append(by_user, by_term)

        shrunk = self._item_sums * absorbed
        right = np.append(
            self._user_sums - self._by_user(shrunk), self._terms_t @ (ridges["item"] * shrunk)
        )
        on_users, on_terms = self._evidence(ridges)
        diagonal = np.append(on_users + user_ridges, on_terms + term_ridges)
        square = len(right), len(right)
        unknowns, _ = cg(
            LinearOperator(square, multiply, dtype=np.float64),
            right,
            None if start is None else np.append(start.user, start.terms),
            rtol=tolerance,
            maxiter=_MAX_STEPS,
            M=LinearOperator(square, lambda residual: residual / diagonal, dtype=np.float64),
        )
        user, weights = unknowns[:cut].reshape(shape), unknowns[cut:]
        unexplained = self._item_sums - self._by_item(user) - counts * (self._terms @ weights)
        return Effects(user, unexplained * absorbed, weights)

    def estimate(self, given: Mapping[str, float | None]) -> tuple[dict[str, float], Effects]:
        """The fit, with each ridge that is not given set to noise variance / effect variance.

        The variances come from MacKay's evidence updates. Values should have about unit variance.
        """
        names = [*self._trait_names, "item", *self._groups]
        ridges = {name: given.get(name) or _FIRST_RIDGE for name in names}
        free = [name for name in names if given.get(name) is None]
        effects = None
        for _ in range(_MAX_ROUNDS if free else 0):
            effects = self.solve(ridges, effects, tolerance=1e-3)
            better = self._better_ridges(ridges, effects)
            change = max(abs(np.log(better[name] / ridges[name])) for name in free)
            ridges |= {name: better[name] for name in free}
            if change < _SETTLED:
                break
        return ridges, self.solve(ridges, effects)

    def _better_ridges(self, ridges: Mapping[str, float], effects: Effects) -> dict[str, float]:
        fitted = dict(zip(self._trait_names, effects.user, strict=True), item=effects.item)
        fitted |= {name: effects.terms[columns] for name, columns in self._groups.items()}
        used = self._degrees_of_freedom(ridges)
        left = max(self._counts.sum() - sum(used.values()), 0.0)
        noise = (self._squared_error(effects) + _PRIOR_WEIGHT) / (left + _PRIOR_WEIGHT)
        prior = _PRIOR_WEIGHT / _FIRST_RIDGE
        return {
            name: float((used[name] + _PRIOR_WEIGHT) / (effect @ effect / noise + prior))
            for name, effect in fitted.items()
        }

    def _degrees_of_freedom(self, ridges: Mapping[str, float]) -> dict[str, float]:
        """Each group's effective number of parameters, were the system in (a, w) diagonal."""
        on_users, on_terms = self._evidence(ridges)
        user_ridges, term_ridges = self._spread(ridges)
        user_variance, term_variance = 1 / (on_users + user_ridges), 1 / (on_terms + term_ridges)
        used = dict(zip(self._trait_names, (on_users * user_variance).sum(axis=1), strict=True))
        used |= {name: (on_terms * term_variance)[at].sum() for name, at in self._groups.items()}
        # What users and terms can explain says nothing of an item's own effect. Most items have
        # few ratings, and without this their estimated ridge runs away.
        counts, ridge = self._counts, ridges["item"]
        shared = self._by_item(user_variance, power=2)
        shared += counts**2 * (self._squares_t.T @ term_variance)
        own = counts / (counts + ridge) - ridge * shared / (counts + ridge) ** 2
        return used | {"item": np.maximum(own, 0).sum()}

    def _evidence(self, ridges: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
        """The diagonal of the system in (a, w), without the ridges."""
        absorbed = 1 / (self._counts + ridges["item"])
        on_users = self._by_user(1 - absorbed, power=2)
        return on_users, self._squares_t @ (self._counts * ridges["item"] * absorbed)

    def _spread(self, ridges: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
        on_terms = np.zeros(self._terms.shape[1])
        for name, columns in self._groups.items():
            on_terms[columns] = ridges[name]
        return np.array([[ridges[name]] for name in self._trait_names]), on_terms

    def _squared_error(self, effects: Effects) -> float:
        user, item = effects.user, effects.item + self._terms @ effects.terms
        by_users = np.sum(user * ((self._grams * user).sum(axis=1) - 2 * self._user_sums))
        by_items = item @ (self._counts * item + 2 * (self._by_item(user) - self._item_sums))
        return max(self._sum_of_squares + by_users + by_items, 0.0)

    def _by_item(self, user: np.ndarray, power: int = 1) -> np.ndarray:
        pairs = zip(self._traits, user, strict=True)
        return np.sum([z**power * self._rows.by_item(effect) for z, effect in pairs], axis=0)

    def _by_user(self, item: np.ndarray, power: int = 1) -> np.ndarray:
        return np.array([self._rows.by_user(z**power * item) for z in self._traits])
