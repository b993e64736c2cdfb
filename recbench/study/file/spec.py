"""The study file."""

from collections.abc import Mapping
from math import isclose
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, StrictFloat, field_validator, model_validator

from recbench.common.limits import MAX_SPLITS, MAX_TRIALS
from recbench.common.parameters import Parameters
from recbench.data.spec import DataSpec
from recbench.evaluation.spec import EvaluateSpec
from recbench.study.file.report_spec import ReportSpec


class Stop(Parameters):
    """When a fit by steps is stopped."""

    max_steps: int = Field(1000, ge=1)
    """The most steps. The fit then ends as `max-steps`."""
    seconds: float | None = Field(None, gt=0, allow_inf_nan=False)
    """The most training time. The fit then ends as `time-limit`.

    The clock runs only inside the steps, so it leaves out compilation, preparation and scoring.
    `loop` and `sgd` can stop within a pass.
    """
    loss: float | None = Field(None, ge=0, allow_inf_nan=False)
    """For solvers: a training mean squared error that is good enough. The fit ends as `target`."""
    tolerance: float = Field(1e-4, ge=0, lt=1)
    """For solvers: the fit has `converged` when each of the last `window` steps changed the
    objective by less than this share.

    The gains must also be shrinking so fast that all those to come add up to under 100 times this.
    A few exact steps from a copy of the factors, off the clock, must then gain under 1%, or ten
    times this if that is more. So that the penalty on a large mean cannot swamp these shares, the
    objective counts for at most twice the loss of the best constant, or twice the fit's own loss if
    that is greater.
    """
    window: int | None = Field(None, ge=1, le=10_000)
    """By default 2 for `als` and `svd`, 10 for `vectorized`, and 15 for `loop` and `sgd`."""
    metric: str | Literal[False] | None = None
    """Stop early, at the step where this score is best on validation rows.

    Give a score column such as `"ndcg@10"`, or `"auto"` for the score that tuning uses. `false`
    turns off a model's default.
    """
    every: int = Field(1, ge=1)
    """Steps between two looks at that score."""
    patience: int = Field(5, ge=1)
    """Looks without a gain after which the search for the best step ends."""

    @property
    def limits(self) -> set[str]:
        """The keys that are set and that hold for a model with no solver too."""
        given = self.model_fields_set & {"max_steps", "seconds", "metric"}
        return {key for key in given if getattr(self, key)}


class Tuning(Parameters):
    """How parameters are searched, inside each split's training rows."""

    folds: int | None = Field(None, ge=2, le=MAX_SPLITS)
    """Cross-validate in this many folds, in place of one hold-out."""
    holdout: float = Field(0.2, gt=0, lt=1)
    """The share of the training rows on which trials are scored, where the split has no validation
    rows.
    """
    users: int | None = Field(None, ge=1)
    """Score on a random sample of this many validation users, the same for every trial. That is
    faster, but the choice is less sure. By default all are scored.
    """
    trials: int = Field(20, ge=1, le=MAX_TRIALS)
    """The most trials. A grid that the study spells out is tried in full unless this is set."""
    random_trials: int | None = Field(None, ge=1, le=MAX_TRIALS)
    """The points with which a search of ranges begins: the defaults, and then random ones. By
    default a third of `trials`, from 2 to 10.

    Raising `trials` reuses every earlier trial only if this number stays the same. After a search
    of 20 trials, set it to 6.
    """
    prune: bool = True
    """In a search of ranges, drop a trial once it is clearly behind the best so far. It then has no
    score. Trials of a grid or under `folds` are never dropped.
    """
    once: bool = False
    """Search on the first split alone, and give its choice to every split."""
    metric: str | None = None
    """The score that decides, such as `mae` or `recall@20`. By default it is the stopping metric;
    else `rmse`, or for a model that only ranks, NDCG at the smallest `k`.
    """


class Range(Parameters):
    """The values between two numbers, for `tune`."""

    low: float = Field(allow_inf_nan=False)
    """The least value."""
    high: float = Field(allow_inf_nan=False)
    """The greatest value."""
    log: bool = False
    """Sample on a logarithmic scale."""
    step: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Take only `low`, `low + step` and so on, which must end at `high`. If the budget pays for
    every step, each is tried once.
    """

    @property
    def steps(self) -> int:
        """How many steps lead from `low` to `high`."""
        return round((self.high - self.low) / self.step) if self.step else 0

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.low >= self.high:
            raise ValueError("`low` must be less than `high`")
        if self.log and self.low <= 0:
            raise ValueError("a range with `log = true` must start above 0")
        if self.step and self.log:
            raise ValueError("`step` cannot go with `log = true`; list the values instead")
        if self.step and not (self.high - self.low) / self.step < 2**53:
            raise ValueError("`step` is too small for this range; leave it out")
        if self.step and not isclose(self.steps * self.step, self.high - self.low):
            below = self.low + (self.high - self.low) // self.step * self.step
            raise ValueError(
                f"steps of {self.step:g} from {self.low:g} do not end at {self.high:g}; make "
                f"`high` {below if below > self.low else below + self.step:g}"
            )
        return self


class Published(Parameters):
    """Someone else's figures: their source, and a number for each score column."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)
    __pydantic_extra__: dict[str, StrictFloat]

    source: str = Field(min_length=1, max_length=500)
    """Where the figures come from, as the tables should say it."""


class RunSpec(Parameters):
    """A model with its settings."""

    model: str | None = None
    """A name from `recbench list`. A run with only `label` and `published` has none."""
    label: str | None = Field(None, min_length=1, max_length=200)
    """The run's name in tables, which no other run may have. By default it is the model's name."""
    latex: str | None = Field(None, min_length=1, max_length=500)
    """Stands for the label in LaTeX tables, as it is."""
    solvers: list[dict[str, Any]] | None = Field(None, min_length=1)
    """For a factor model: a list of names, or of tables with a `name`, the solver's settings and
    optionally a `stop`. A solver that is listed twice is shown as `sgd#2`.
    """
    params: dict[str, Any] = Field(default={})
    """The model's parameters."""
    stop: Stop = Stop()
    """Overrides `[stop]`, key by key."""
    tune: Any = Field(default={})
    """What to search: true for the model's own search space, a list of names for a part of it, or a
    table that gives each parameter a list, a range or true.
    """
    tuning: Tuning = Tuning()
    """Overrides `[tuning]`, key by key."""
    sensitivity: Any = False
    """Which parameters to vary around their chosen values: true for the tuned ones, a list of
    names, or a table of their values.

    The first two are fitted in every combination, and each further one by itself. Where no values
    are given, the first of these rules that applies picks them:

    - the list over which the parameter is tuned;
    - an eighth and a quarter of its range to either side, and never outside it;
    - both of true and false;
    - a quarter, a half, twice and four times a number other than 0;
    - the model's own list, or five values across its own range.

    Every split tries the same points, which lie around the first split's choice.
    """
    ablation_of: str | None = None
    """The label of the run of which this is a reduced form. It takes that run's `params`,
    `solvers`, `stop` and tuned values. Another model takes the parameters that the two share.
    """
    retune: bool = False
    """Have an ablation search its parent's space afresh."""
    published: Published | None = None
    """Someone else's figures for this model, which tables show beside ours."""

    @property
    def name(self) -> str:
        return str(self.label or self.model)

    @property
    def where(self) -> str:
        """How a message names the run."""
        return f"run {self.name!r}"

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.model is None and self.model_fields_set != {"label", "published"}:
            raise ValueError(
                "`model` is required, except in a run of `label` and `published` alone"
            )
        if self.retune and self.ablation_of is None:
            raise ValueError("`retune` needs `ablation_of`; a run of its own has `tune`")
        return self

    @field_validator("tune", "sensitivity")
    @classmethod
    def _known_form(cls, tune: Any) -> Any:
        are_names = isinstance(tune, list | tuple) and all(isinstance(name, str) for name in tune)
        if not (are_names or isinstance(tune, bool | Mapping)):
            raise ValueError("give true, a list of parameters' names, or a table of their values")
        return tune

    @model_validator(mode="before")
    @classmethod
    def _parameters_in_their_place(cls, run: Any) -> Any:
        for key in ("rank", "reg"):
            if isinstance(run, Mapping) and key in run:
                raise ValueError(f"a model's parameters go in `params = {{ {key} = ... }}`")
        return run

    @field_validator("solvers", mode="before")
    @classmethod
    def _as_tables(cls, solvers: Any) -> Any:
        if isinstance(solvers, str | Mapping):
            solvers = [solvers]
        if not isinstance(solvers, list | tuple):
            return solvers
        return [{"name": solver} if isinstance(solver, str) else solver for solver in solvers]


class StudySpec(Parameters):
    """The top level of a study file. In TOML, plain keys must stand above the first table."""

    data: DataSpec = DataSpec()
    """The ratings, the side data and their preparation."""
    name: str | None = None
    """The report's title. By default it is the file's name."""
    seed: int = Field(0, ge=0)
    """Seeds the models, the tuning splits, sampled negatives and the order of ties."""
    model_seeds: list[Annotated[int, Field(ge=0, strict=True)]] | None = Field(
        None, min_length=1, max_length=MAX_SPLITS
    )
    """Every fit that draws random numbers is repeated with each of these. A study with `highlight`
    or an ablation, and fewer than three splits, gets three by default.
    """
    plugins: list[str] = Field(default=[])
    """Python files to load, relative to the study. They run with your rights."""
    block_size: int | None = Field(None, ge=1, le=8192)
    """Fixes the side of a store's blocks, which otherwise follows from `--memory`."""
    split: dict[str, Any] = Field(default={})
    """Which rows are held out: a `kind`, and that kind's keys."""
    evaluate: EvaluateSpec = EvaluateSpec()
    """What is measured, and against which reference."""
    stop: Stop = Stop()
    """When a fit by steps ends, for every run."""
    tuning: Tuning = Tuning()
    """How parameters are searched, for every run."""
    report: ReportSpec = ReportSpec()
    """What the main tables show."""
    runs: list[RunSpec] = Field(default=[])
    """One for each model. With none, recbench picks them as it does for a bare ratings file."""

    @field_validator("model_seeds")
    @classmethod
    def _distinct(cls, seeds: list[int] | None) -> list[int] | None:
        if seeds and len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice, which would count one fit twice")
        return seeds


def overlaid(general: Parameters, specific: Parameters) -> Any:
    """`general`, with the keys that `specific` sets itself."""
    return general.model_copy(update={k: getattr(specific, k) for k in specific.model_fields_set})
