"""SLIM, after Ning and Karypis, "SLIM: Sparse Linear Methods for Top-N Recommender Systems",
ICDM 2011."""

from dataclasses import replace
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from recbench.blocks.memory import MemoryPlan
from recbench.data.training import Training
from recbench.models.item_item.neighbor_lists import list_needs, neighbor_lists
from recbench.models.model import Context, Model, Needs
from recbench.neighbors.elastic_net import ElasticNets, similar_together
from recbench.neighbors.product import into_transpose
from recbench.neighbors.rule import item_rule
from recbench.predictors.item_item import ItemItemPredictor
from recbench.solvers.spectrum import top_singular_value

_TASK_BYTES = 100  # of an item or a user: its weights or residuals, and the kernel's lists
_ROW_BYTES = 24  # of a training row, while the users are put in order


class SLIM(Model):
    """A sparse, non-negative regression of each item on all the others. For ranking only.

    The scores are x·W. Column j of W minimises

        ½·‖x_j − X·w‖² + reg·(l1_ratio·‖w‖₁ + ½·(1 − l1_ratio)·‖w‖²)

    with w ≥ 0 and w_j = 0, and then keeps its `neighbors` largest weights. After Ning and Karypis,
    ICDM 2011.
    """

    reg: float | None = Field(None, ge=0, le=1e12)
    """Strength of the penalty. By default it is the largest singular value of X."""
    alpha: float | None = Field(None, ge=0, le=1e6)
    """`reg` divided by the number of users, as scikit-learn's `ElasticNet` and most papers state
    it. Give one of the two."""
    l1_ratio: float = Field(0.001, ge=0, le=1)
    """The share of the penalty that falls on ‖w‖₁. Two items get no weight unless they share more
    than `reg`·`l1_ratio` users."""
    neighbors: int = Field(300, ge=1)
    """How many weights each column of W keeps."""
    tolerance: float = Field(1e-4, ge=1e-6, le=1)
    """A column is solved once no weight would change by more than this share of its largest."""
    max_rounds: int = Field(100, ge=1, le=10**6)
    """The most passes over all of a column's weights. A fit that this cuts short says so."""

    predicts_ratings: ClassVar[bool] = False
    seeded: ClassVar[bool] = False
    streams: ClassVar[bool] = True
    search_space: ClassVar[dict[str, Any]] = {
        "reg": {"low": 10.0, "high": 1e4, "log": True},
        "l1_ratio": {"low": 1e-5, "high": 0.03, "log": True},
        "neighbors": {"low": 50, "high": 1000, "log": True},
    }
    cheap_parameters: ClassVar[tuple[str, ...]] = ("neighbors",)

    @model_validator(mode="after")
    def _has_one_penalty(self) -> Self:
        if self.reg is not None and self.alpha is not None:
            raise ValueError(
                "`reg` and `alpha` set the same penalty, so give or tune only one of them "
                "(`tune = true` searches `reg`)"
            )
        return self

    def fit(self, train: Training, context: Context) -> ItemItemPredictor:
        rule, reg = item_rule(train, "interactions"), self._penalty(train)
        order = context.shared("order", None, lambda: similar_together(rule, context.engine))
        settings = reg * self.l1_ratio, reg * (1 - self.l1_ratio), self.tolerance, self.max_rounds
        nets = ElasticNets(rule, order, *settings)
        context.progress("regressions")
        weights = into_transpose(neighbor_lists(nets, self.neighbors, context, "weights", settings))
        return ItemItemPredictor(train.shared_matrix(), weights, self._notes(nets, weights.nnz))

    def _notes(self, nets: ElasticNets, n_weights: int) -> tuple[str, ...]:
        if not n_weights:
            return (f"every weight is 0, since no two items share more than {nets.l1:g} users",)
        if unsettled := sum(nets.unsettled):
            return (f"up to {unsettled:,} items had not converged at max_rounds = {nets.rounds}",)
        return ()

    def _penalty(self, train: Training) -> float:
        if self.alpha is not None:
            return self.alpha * train.shape[0]
        return top_singular_value(train.shared_matrix()) if self.reg is None else self.reg

    def resolved(self, train: Training) -> dict[str, Any]:
        return {"reg": self._penalty(train)} if self.reg is self.alpha is None else {}

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        lists = list_needs(item_rule(train, "interactions"), self.neighbors, train, plan)
        tasks = plan.workers * _TASK_BYTES * sum(train.shape)
        return replace(lists, building=lists.building + tasks + _ROW_BYTES * len(train.rows))
