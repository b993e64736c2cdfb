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
    seconds: float | None = Field(None, gt=0, allow_inf_nan=False)
    loss: float | None = Field(None, ge=0, allow_inf_nan=False)
    """A training mean squared error that is good enough."""
    tolerance: float = Field(1e-4, ge=0, lt=1)
    """Converged means that the objective changed by less than this share in each step..."""
    window: int | None = Field(None, ge=1, le=10_000)
    """...for this many steps in a row. By default, as many as the solver asks for."""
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
    holdout: float = Field(0.2, gt=0, lt=1)
    trials: int = Field(20, ge=1, le=MAX_TRIALS)
    """The most trials. A grid that the study spells out is tried in full unless this is set."""
    random_trials: int | None = Field(None, ge=1, le=MAX_TRIALS)
    """The random points with which a search of ranges begins. By default they follow `trials`."""
    once: bool = False
    """Search on the first split alone, and give its choice to every split."""
    metric: str | None = None


class Range(Parameters):
    low: float = Field(allow_inf_nan=False)
    high: float = Field(allow_inf_nan=False)
    log: bool = False
    step: float | None = Field(None, gt=0, allow_inf_nan=False)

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


class RunSpec(Parameters):
    model: str | None = None
    label: str | None = Field(None, min_length=1, max_length=200)
    latex: str | None = Field(None, min_length=1, max_length=500)
    """Stands for the label in LaTeX tables, as it is."""
    solvers: list[dict[str, Any]] | None = Field(None, min_length=1)
    params: dict[str, Any] = Field(default={})
    stop: Stop = Stop()
    tune: Any = Field(default={})
    tuning: Tuning = Tuning()
    sensitivity: Any = False
    ablation_of: str | None = None
    retune: bool = False
    published: Published | None = None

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
    data: DataSpec = DataSpec()
    name: str | None = None
    seed: int = Field(0, ge=0)
    model_seeds: list[Annotated[int, Field(ge=0, strict=True)]] | None = Field(
        None, min_length=1, max_length=MAX_SPLITS
    )
    """Every fit that draws random numbers is repeated with each of these."""
    plugins: list[str] = Field(default=[])
    block_size: int | None = Field(None, ge=1, le=8192)
    split: dict[str, Any] = Field(default={})
    evaluate: EvaluateSpec = EvaluateSpec()
    stop: Stop = Stop()
    tuning: Tuning = Tuning()
    report: ReportSpec = ReportSpec()
    runs: list[RunSpec] = Field(default=[])

    @field_validator("model_seeds")
    @classmethod
    def _distinct(cls, seeds: list[int] | None) -> list[int] | None:
        if seeds and len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice, which would count one fit twice")
        return seeds


def overlaid(general: Parameters, specific: Parameters) -> Any:
    """`general`, with the keys that `specific` sets itself."""
    return general.model_copy(update={k: getattr(specific, k) for k in specific.model_fields_set})
