"""Models that build on the baseline, and so take its parameters."""

from recbench.data.training import Training
from recbench.models.baseline import Base, Baseline, fit_base


class OnBase(Baseline):
    def fit_base(self, train: Training) -> Base:
        settings = {
            name.removeprefix("baseline_"): getattr(self, name) for name in Baseline.model_fields
        }
        return fit_base(train, **settings)
