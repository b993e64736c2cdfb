"""The baseline: mean + user effect + item effect, on which the residual models build."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field
from scipy import sparse

from recbench.data.training import Training
from recbench.models.effects import EffectsProblem
from recbench.models.model import Context, Model
from recbench.models.predictor import FactorPredictor


@dataclass(frozen=True, eq=False)
class Base:
    predictor: FactorPredictor  # offsets only; an item's offset includes its tag terms
    ridges: dict[str, float]  # given or estimated, by name


def fit_base(
    train: Training,
    *,
    tags: bool = True,
    user_ridge: float | None = None,
    item_ridge: float | None = None,
    tag_ridge: float | None = None,
) -> Base:
    """Fit the baseline. A ridge left as None is estimated from the training rows."""
    values = train.rows.value
    mean = float(values.mean())
    scale = float(values.std()) if np.ptp(values) else 0.0
    standard = (values - mean) / scale if scale else np.zeros(len(values))
    terms, groups = _item_terms(train, tags)
    problem = EffectsProblem(train.user_counts, train.rows.item, standard, terms, groups)
    ridges, effects = problem.estimate({"user": user_ridge, "item": item_ridge, "tag": tag_ridge})
    item_offset = effects.item + terms @ effects.terms
    predictor = FactorPredictor.of_offsets(mean, scale * effects.user, scale * item_offset)
    return Base(predictor, ridges)


def _item_terms(train: Training, tags: bool) -> tuple[sparse.csr_array, dict[str, slice]]:
    constant = sparse.csr_array(np.ones((len(train.items), 1)))
    matrix = train.items.tag_matrix if tags else None
    if matrix is None:
        return constant, {}
    counts = np.diff(matrix.indptr)
    unit = sparse.diags_array(1 / np.sqrt(np.maximum(counts, 1))) @ matrix
    summary = np.column_stack([np.log1p(counts), counts == 0])
    summary -= np.average(summary, axis=0, weights=train.item_counts)
    terms = sparse.hstack([constant, sparse.csr_array(summary), unit], format="csr")
    return terms, {"summary": slice(1, 3), "tag": slice(3, None)}


class Baseline(Model):
    """A ridge fit of mean + user effect + item effect, with terms for the item's tags."""

    baseline_tags: bool = True
    """Give the item effect terms for the item's tags."""
    user_ridge: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Penalty on user effects, in ratings; estimated by default."""
    item_ridge: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Penalty on item effects, in ratings; estimated by default."""
    tag_ridge: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Penalty on tag terms, in ratings; estimated by default."""

    def fit(self, train: Training, context: Context) -> FactorPredictor:
        return fit_base(
            train,
            tags=self.baseline_tags,
            user_ridge=self.user_ridge,
            item_ridge=self.item_ridge,
            tag_ridge=self.tag_ridge,
        ).predictor
