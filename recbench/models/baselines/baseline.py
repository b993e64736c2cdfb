"""The baseline: mean + user effect + item effect, on which the residual models build."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from recbench.common.bands import extremes, map_bands, mean_of, standard_deviation
from recbench.data.design import standardised, unit_rows
from recbench.data.training import Training
from recbench.models.baselines.effects import EffectsProblem
from recbench.models.model import Context, Model
from recbench.predictors.factor import FactorPredictor
from recbench.predictors.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Base:
    predictor: FactorPredictor  # an item's offset includes its tag terms; factors hold any slopes
    ridges: dict[str, float]  # given or estimated, by name


class BaselineParameters(Model):
    """The parameters of a baseline, which stay flat in every model that holds one."""

    baseline_tags: bool = True
    """Give the item effect terms for the item's tags."""
    baseline_slopes: bool = False
    """Give each user a slope on the item's log tag count."""
    user_ridge: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Penalty on user effects, in ratings; estimated by default."""
    item_ridge: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Penalty on item effects, in ratings; estimated by default."""
    tag_ridge: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Penalty on tag terms, in ratings; estimated by default."""

    @property
    def baseline(self) -> "Baseline":
        return Baseline(**{name: getattr(self, name) for name in Baseline.model_fields})


class Baseline(BaselineParameters):
    """A ridge fit of mean + user effect + item effect, with terms for the item's tags."""

    seeded: ClassVar[bool] = False
    streams: ClassVar[bool] = True

    search_space: ClassVar[dict[str, Any]] = {
        "user_ridge": {"low": 0.1, "high": 100.0, "log": True},
        "item_ridge": {"low": 0.1, "high": 100.0, "log": True},
    }

    def fit(self, train: Training, context: Context) -> Predictor:
        return self.fit_base(train).predictor

    def fit_base(self, train: Training) -> Base:
        """Fit the baseline. A ridge left as None is estimated from the training rows.

        An item's effect may have terms for its unit-length tag vector (ridge "tag"), and for
        log(1 + its tag count) and "has no tags" (ridge "summary"). Users' slopes on the
        standardised log tag count (ridge "slope") give the predictor its only factor.
        """
        values, counts = train.rows.value, train.item_counts
        mean, scale = (
            mean_of(values),
            standard_deviation(values) if np.ptp(extremes(values)) else 0.0,
        )
        standard = map_bands(lambda band: (band - mean) / (scale or np.inf), values)

        ones = np.ones(len(counts))
        traits, groups = {"user": ones}, {}
        terms = sparse.csr_array(ones[:, None])
        if self.baseline_tags and (matrix := train.items.tag_matrix) is not None:
            tag_counts = np.diff(matrix.indptr)
            breadth, untagged = (
                standardised(x, counts) for x in (np.log1p(tag_counts), tag_counts == 0)
            )
            summary = sparse.csr_array(np.column_stack([breadth, untagged]))
            terms = sparse.hstack([terms, summary, unit_rows(matrix)], format="csr")
            groups = {"summary": slice(1, 3), "tag": slice(3, None)}
            if self.baseline_slopes and breadth.any():
                traits["slope"] = breadth

        given = {"user": self.user_ridge, "item": self.item_ridge, "tag": self.tag_ridge}
        ridges, effects = EffectsProblem(train, standard, traits, terms, groups).estimate(given)
        user, item = scale * effects.user, scale * (effects.item + terms @ effects.terms)
        user_factors, item_factors = user[1:].T.copy(), np.array([*traits.values()])[1:].T.copy()
        return Base(FactorPredictor(mean, user[0], item, user_factors, item_factors), ridges)
