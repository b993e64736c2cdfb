"""What a model is: its parameters, and a way from training data to a predictor."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from recbench.blocks.engine import Engine
from recbench.data.training import Training
from recbench.models.predictor import Predictor
from recbench.parameters import Parameters

if TYPE_CHECKING:
    from recbench.blocks.workspace import Workspace
    from recbench.neighbors.rule import SimilarityRule


@dataclass(frozen=True)
class Context:
    """What the runner lends to a fit."""

    seed: int = 0
    engine: Engine = field(default_factory=Engine)
    workspace: "Workspace | None" = None  # the cache and the memory plan, for models with stores

    @property
    def workers(self) -> int:
        """The most threads that a fit may keep busy."""
        return self.engine.workers


class Model(Parameters):
    """A model with no solver. Its fields are its parameters."""

    predicts_ratings: ClassVar[bool] = True
    """False for a model whose scores only rank."""
    requires: ClassVar[tuple[str, ...]] = ()
    """Modules that must be installed; without them the model is skipped."""
    tunable: ClassVar[bool] = True
    needs_values: ClassVar[bool] = False
    """True if on implicit data it would score all items alike, but for rounding."""
    builds_stores: ClassVar[bool] = False
    """True for a model that smooths, so that memory and disk are estimated for it."""
    file_fields: ClassVar[tuple[str, ...]] = ()
    """Parameters that name files, which a study gives relative to itself."""

    def fit(self, train: Training, context: Context) -> Predictor:
        raise NotImplementedError

    def can_rate(self) -> bool:
        return self.predicts_ratings

    def can_rank(self) -> bool:
        return True

    def extra_bytes(self, train: Training) -> int:
        """Memory that a fit needs beyond the data and two sets of factors, for the estimate."""
        return 0

    def inputs(self, split: str) -> Any:
        """Content besides the data and parameters on which a fit depends, for its resume key."""
        return None

    def similarity_rules(self, train: Training) -> "tuple[SimilarityRule, SimilarityRule]":
        """How users, and items, are compared when the saved model is asked for neighbours."""
        from recbench.neighbors.rule import item_rule, user_rule

        return user_rule(train), item_rule(train)
