"""The study file."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from recbench.data.spec import DataSpec
from recbench.evaluation.spec import EvaluateSpec
from recbench.limits import MAX_SPLITS, MAX_TRIALS
from recbench.parameters import Parameters


class Stop(Parameters):
    """When a solver is stopped."""

    max_steps: int = Field(1000, ge=1)
    seconds: float | None = Field(None, gt=0, allow_inf_nan=False)
    loss: float | None = Field(None, ge=0, allow_inf_nan=False)
    """A training mean squared error that is good enough."""
    tolerance: float = Field(1e-4, ge=0, lt=1)
    """Converged means that the objective changed by less than this share in each step..."""
    window: int | None = Field(None, ge=1, le=10_000)
    """...for this many steps in a row. By default, as many as the solver asks for."""


class Tuning(Parameters):
    """How parameters are searched, inside each split's training rows."""

    folds: int | None = Field(None, ge=2, le=MAX_SPLITS)
    holdout: float = Field(0.2, gt=0, lt=1)
    trials: int = Field(20, ge=1, le=MAX_TRIALS)
    """For a search with a range in it. A grid is tried in full."""
    metric: str | None = None


class Range(Parameters):
    low: float = Field(allow_inf_nan=False)
    high: float = Field(allow_inf_nan=False)
    log: bool = False

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.low >= self.high:
            raise ValueError("`low` must be less than `high`")
        if self.log and self.low <= 0:
            raise ValueError("a range with `log = true` must start above 0")
        return self


class RunSpec(Parameters):
    model: str
    label: str | None = Field(None, min_length=1, max_length=200)
    solvers: list[dict[str, Any]] | None = Field(None, min_length=1)
    params: dict[str, Any] = Field(default={})
    stop: Stop = Stop()
    tune: dict[str, Any] = Field(default={})
    tuning: Tuning = Tuning()
    ablation_of: str | None = None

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
    plugins: list[str] = Field(default=[])
    block_size: int | None = Field(None, ge=1, le=8192)
    split: dict[str, Any] = Field(default={})
    evaluate: EvaluateSpec = EvaluateSpec()
    stop: Stop = Stop()
    tuning: Tuning = Tuning()
    runs: list[RunSpec] = Field(default=[])


def overlaid(general: Parameters, specific: Parameters) -> Any:
    """`general`, with the keys that `specific` sets itself."""
    return general.model_copy(update={k: getattr(specific, k) for k in specific.model_fields_set})
