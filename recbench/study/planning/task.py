"""A run on a split, as plain data that any process can turn into trials and fits."""

from dataclasses import dataclass
from functools import cached_property, partial

from recbench.blocks.memory import MemoryPlan
from recbench.common.hashing import digest
from recbench.data.dataset import Dataset, Rows, Split
from recbench.data.splits.kinds import SplitKind
from recbench.data.training import Training, training_of, with_sides_of
from recbench.evaluation.protocol import Protocol
from recbench.evaluation.spec import EvaluateSpec
from recbench.study.planning.keys import Fit
from recbench.study.planning.run_plan import RunPlan
from recbench.study.training.validation import Fold, Validation


@dataclass(frozen=True, eq=False)
class Task:
    """Its rows are cut out of the data when they are first used."""

    run: RunPlan
    split: Split
    dataset: Dataset
    split_kind: SplitKind  # that sets tuning its task
    evaluate: EvaluateSpec
    study_seed: int
    scoring_key: str
    memory_plan: MemoryPlan

    @property
    def name(self) -> str:
        return f"{self.run.label} on {self.split.name}"

    @property
    def seed(self) -> int:
        """The same for every model and solver on a split, wherever they stand in the study."""
        return int(digest(self.study_seed, self.split.name)[:7], 16)

    def seed_of(self, fit: Fit) -> int:
        """What the model and its solver draw from. Tuning and the order of ties keep `seed`."""
        if fit.model_seed is None:
            return self.seed
        return int(digest(self.seed, fit.model_seed)[:7], 16)

    @cached_property
    def train(self) -> Training:
        return training_of(self.dataset, self.split)

    @cached_property
    def test(self) -> Rows:
        return self.dataset.take(self.split.test)

    @cached_property
    def validation(self) -> Validation:
        part = self.split.validation
        given = None if part is None else self.dataset.take(part)
        own = None if self.split.tuning is None else partial(self._fold_of, self.split.tuning)
        return Validation(
            self.train, given, self.split_kind, self.evaluate, self.study_seed, self.seed, own
        )

    def _fold_of(self, tuning: Split) -> Fold:
        source = with_sides_of(self.dataset, self.train)
        train = self.train if self.split.validation is not None else training_of(source, tuning)
        protocol = Protocol.of_split(
            source, tuning, train, self.evaluate, self.study_seed, "validation"
        )
        return Fold(train, source.take(tuning.test), self.seed, protocol)
