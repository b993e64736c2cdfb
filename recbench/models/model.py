"""What a model is: its parameters, and a way from training data to a predictor."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from recbench.blocks.engine import Engine
from recbench.blocks.memory import MemoryPlan
from recbench.common.hashing import digest
from recbench.common.parameters import Parameters
from recbench.data.training import Training
from recbench.neighbors.rule import SimilarityRule, item_rule, user_rule
from recbench.predictors.predictor import Predictor

if TYPE_CHECKING:
    from recbench.blocks.workspace import Workspace

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Search:
    """What the tuning trials on one fold have in common."""

    largest: Mapping[str, float]  # the greatest value that each searched number may take
    kept: dict[str, tuple[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Context:
    """What a fit is given besides its data.

    Attributes
    ----------
    seed : int
        The seed for all that the fit draws. The global generators are seeded with it too.
    workspace : Workspace
        Builds and caches stores, within the memory budget.
    progress : callable
        Takes a few words on what a long fit is doing, and shows them.
    state : dict
        For `iterate`. What it keeps here is saved in checkpoints, and is here again when an
        interrupted fit goes on.
    device : str
        Where PyTorch should compute: "cpu", "cuda" or "mps". It follows `--device` for a model
        whose `requires` holds "torch".
    """

    seed: int = 0
    engine: Engine = field(default_factory=Engine)
    workspace: "Workspace | None" = None
    search: Search | None = None  # in a tuning trial
    progress: Callable[[str], None] = lambda text: None
    state: dict[str, Any] = field(default_factory=dict)
    logged: dict[str, float] = field(default_factory=dict)  # since the last step
    device: str = "cpu"

    def log(self, **values: float) -> None:
        """Put numbers, such as `loss=0.3`, into this step's row of `trace.csv`."""
        if taken := values.keys() & {"step", "seconds", "validation"}:
            raise ValueError(f"the trace has a column {taken.pop()!r} of its own; use another name")
        self.logged.update({name: float(value) for name, value in values.items()})

    @property
    def workers(self) -> int:
        """The most threads that a fit may keep busy."""
        return self.engine.workers

    def largest(self, parameter: str, own: T) -> T:
        """The greatest value of a parameter in this search; `own` where it is not searched."""
        return own if self.search is None else self.search.largest.get(parameter, own)  # type: ignore[return-value]

    def shared(self, name: str, settings: Any, compute: Callable[[], T]) -> T:
        """`compute()`, kept under `name` for the next trials whose `settings` are equal."""
        if self.search is None:
            return compute()
        kept, wanted = self.search.kept, digest(settings)
        if name not in kept or kept[name][0] != wanted:
            kept.pop(name, None)  # before its successor takes memory
            kept[name] = wanted, compute()
        return kept[name][1]


@dataclass(frozen=True)
class Needs:
    """The bytes that a fit takes besides the data, and besides a solver's factors.

    Attributes
    ----------
    building : int
        Memory at the peak of the work that comes before solving and scoring.
    held : int
        Memory that stays in use while it solves and is scored.
    working : int
        Further memory that those take for a while, if it is more than the plan gives to ranking.
    disk : dict
        The size of each store, by its name.
    advice : str
        Which parameters would make the fit smaller. A refusal shows it.
    """

    building: int = 0
    held: int = 0
    working: int = 0
    disk: Mapping[str, float] = field(default_factory=dict)
    advice: str = ""


class Model(Parameters):
    """A recommender. Its fields are its parameters, which a study can set and tune.

    A subclass implements `fit`, or `iterate` if it learns step by step.
    """

    predicts_ratings: ClassVar[bool] = True
    """False for a model whose scores only rank."""
    seeded: ClassVar[bool] = True
    """False if the fit draws nothing from `context.seed`, so `model_seeds` need not repeat it."""
    requires: ClassVar[tuple[str, ...]] = ()
    """Modules that must be installed; without them the model is skipped."""
    needs_values: ClassVar[bool] = False
    """True if on implicit data it would score all items alike, but for rounding."""
    folds_in: ClassVar[bool | None] = None
    """Whether its predictor scores a new user from a history. See `can_fold_in`."""
    reads_order: ClassVar[bool] = False
    """True if it reads `train.sequences`, so data with no order is refused."""
    streams: ClassVar[bool] = False
    """True if it copies none of the ratings into memory beyond what its `needs` say."""
    file_fields: ClassVar[tuple[str, ...]] = ()
    """Parameters that name files, which a study gives relative to itself."""

    default_stop: ClassVar[dict[str, Any]] = {}
    """Keys of `[stop]` that hold for this model unless the study or the run sets them."""

    tunable: ClassVar[bool] = True
    search_space: ClassVar[dict[str, Any]] = {}
    """What `tune = true` searches: lists and ranges, written as in a study's `tune`."""
    cheap_parameters: ClassVar[tuple[str, ...]] = ()
    """Those that change no store and no shared work. A grid varies them fastest, the last most."""

    def fit(self, train: Training, context: Context) -> Predictor:
        """Learn from the training rows.

        Parameters
        ----------
        train : Training
            The training rows and the side data.
        context : Context
            The seed, the threads and the cache.

        Returns
        -------
        Predictor
            Scores items for users.
        """
        raise NotImplementedError

    def iterate(self, train: Training, context: Context) -> Iterator[Callable[[], Predictor]]:
        """Learn step by step. The training loop keeps the time, and stops it.

        Parameters
        ----------
        train : Training
            The training rows and the side data.
        context : Context
            As for `fit`, with `log` for the loss and `state` for checkpoints.

        Yields
        ------
        callable
            After each step, a function that returns the predictor so far.
        """
        raise NotImplementedError

    @property
    def is_built_in(self) -> bool:
        return type(self).__module__.startswith("recbench.")

    def has(self, method: str) -> bool:
        """Whether the model implements this method of `Model`."""
        return getattr(type(self), method) is not getattr(Model, method)

    def fit_trial(self, train: Training, context: Context) -> Predictor | None:
        """A tuning trial's predictor by a short cut, or None to be fitted in the usual way."""
        return None

    def default_grid(self, given: set[str]) -> dict[str, list[Any]]:
        """A grid to search unasked, for a run that sets or tunes the parameters in `given`."""
        return {}

    def fallback(self) -> "tuple[Model, dict[str, Any]] | None":
        """A simpler model that the default grid must beat, and the parameters that equal it."""
        return None

    def can_rate(self) -> bool:
        return self.predicts_ratings

    def can_rank(self) -> bool:
        return True

    def can_fold_in(self) -> bool:
        """Unless they say otherwise, built-in models do if they only rank. A plug-in is tried."""
        if self.folds_in is not None:
            return self.folds_in and self.can_rank()
        return not (self.predicts_ratings and self.is_built_in)

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        """An estimate, by which a fit that cannot finish is refused before it starts."""
        return Needs(held=factor_bytes(train, getattr(self, "rank", 0), copies=2))

    def resolved(self, train: Training) -> dict[str, Any]:
        """What the parameters that say "auto" mean on this data, for the record."""
        return {}

    def inputs(self, split: str) -> Any:
        """Content besides the data and parameters on which a fit depends, for its resume key."""
        return None

    def similarity_rules(self, train: Training) -> tuple[SimilarityRule, SimilarityRule]:
        """How users, and items, are compared when the saved model is asked for neighbours."""
        return user_rule(train), item_rule(train)


def factor_bytes(train: Training, rank: int, copies: float) -> int:
    """Of so many float64 sets of user and item factors."""
    return int(8 * sum(train.shape) * rank * copies)
