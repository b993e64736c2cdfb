"""The training loop. A model takes a step, and the loop owns everything else.

That is the clock, the limits, the trace, early stopping and checkpoints.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf, isfinite, nan
from pathlib import Path
from time import monotonic, perf_counter
from typing import Any, Protocol

from recbench.common.errors import NonFinitePredictions
from recbench.common.generators import generator_states, restore_generators
from recbench.predictors.predictor import Predictor
from recbench.saved.arrays import NotSavable
from recbench.saved.checkpoints import read_checkpoint, write_checkpoint
from recbench.saved.records import Status
from recbench.study.file.spec import Stop

CHECKPOINT_SECONDS = 120.0
_TESTED_STEP_GROWTH = 1.15  # the trace has a test error at each early step, then ever more rarely

Scorer = Callable[[Predictor], float]


class Steps(Protocol):
    """A fit that advances step by step: a solver on a problem, or a model's `iterate`."""

    @property
    def measures(self) -> dict[str, float]:
        """Of the latest step, for the trace."""

    def take(self) -> float | None:
        """Advance, and give the share of a step that is now done; None if no step is left.

        Only this is timed.
        """

    def review(self, step: int, done: float | None) -> Status | None:
        """Look at what `take` has left, and give a status if the fit ends of its own accord."""

    def snapshot(self, keep: bool = False) -> Any:
        """What has been learnt so far. With `keep`, later steps leave it as it is."""

    def predictor(self, snapshot: Any) -> Predictor: ...

    def state(self) -> dict[str, Any] | None:
        """All that `resume` needs; None if the fit can only start again."""

    def resume(self, state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Validator:
    """Scores a predictor on validation rows, for early stopping."""

    score: Scorer
    higher_is_better: bool
    # Is given the scores so far whenever the fit is about to go on from a look, and may raise.
    review: Callable[[list[float]], object] = lambda scores: None


@dataclass(frozen=True, eq=False)
class Trained:
    predictor: Predictor | None  # None if the fit diverged
    status: Status
    seconds: float
    steps: int | None = None  # behind the predictor; None for a model with no steps
    partial_pass: float = 0.0  # the share of a further step that the time limit cut short
    measures: dict[str, float] = field(default_factory=dict)  # at that step
    trace: list[dict[str, float]] = field(default_factory=list)
    notes: tuple[str, ...] = ()


@dataclass(eq=False)
class _History:
    """What the loop has seen so far. It is plain data, and part of a checkpoint."""

    steps: int = 0
    seconds: float = 0.0
    trace: list[dict[str, float]] = field(default_factory=list)
    next_tested: float = 0.0
    best_cost: float = inf
    best_step: int = 0
    best_snapshot: Any = None
    best_measures: dict[str, float] = field(default_factory=dict)


def run_steps(
    steps: Steps,
    stop: Stop,
    *,
    validator: Validator | None = None,
    test_error: Scorer | None = None,
    checkpoint: Path | None = None,
    progress: Callable[[str], None] = lambda text: None,
) -> Trained:
    """Take steps until a rule of `stop` holds. With a `validator`, the best step is the result.

    `test_error` feeds the trace and nothing else.
    """
    history, notes, partial_pass = _History(), [], 0.0

    def add_to_trace() -> None:
        step = history.steps + partial_pass
        history.trace.append({"step": step, "seconds": history.seconds, **steps.measures})

    def add_test_error() -> None:
        if test_error:
            history.trace[-1]["test_rmse"] = test_error(steps.predictor(steps.snapshot()))
            history.next_tested = history.steps * _TESTED_STEP_GROWTH

    if checkpoint and (saved := read_checkpoint(checkpoint)):
        history = _History(**saved["history"])
        steps.resume(saved["steps"])
        restore_generators(saved["generators"])
    elif steps.measures:  # of the starting point
        add_to_trace()
        add_test_error()

    status: Status | None = None
    saved_at = monotonic()
    while status is None:
        started = perf_counter()
        done = steps.take()
        history.seconds += perf_counter() - started
        is_out_of_time = stop.seconds is not None and history.seconds >= stop.seconds
        if done is None:
            status = steps.review(history.steps, done) or "max-steps"
        elif done >= 1 or is_out_of_time:
            history.steps += done >= 1
            partial_pass = 0.0 if done >= 1 else done
            status = steps.review(history.steps, done)
            status = status or ("max-steps" if history.steps >= stop.max_steps else None)
            status = status or ("time-limit" if is_out_of_time else None)
            add_to_trace()

        is_whole_step = done is not None and done >= 1
        is_due = status is not None or (is_whole_step and history.steps % stop.every == 0)
        if validator and is_due and status != "diverged" and "validation" not in history.trace[-1]:
            _validate(steps, validator, history)
            if history.steps - history.best_step >= stop.patience * stop.every:
                status = "early-stop"
            if status is None:
                validator.review(validation_scores(history.trace))
        is_due = status is not None or (is_whole_step and history.steps >= history.next_tested)
        if is_due and status != "diverged":
            add_test_error()

        if checkpoint and is_whole_step and not status and _has_waited(saved_at):
            try:
                _save(checkpoint, steps, history)
            except NotSavable as reason:
                cause = str(reason) or "its predictor cannot be saved"
                notes.append(f"it had no checkpoint: {cause}")
                checkpoint = None
            saved_at = monotonic()
        measures = (f"{name} {value:.6g}" for name, value in steps.measures.items())
        progress(", ".join([f"step {history.steps}", *measures][:2]))

    step, snapshot, measures_there = history.steps, None, steps.measures
    if validator is None:
        snapshot = None if status == "diverged" else steps.snapshot()
    elif history.best_snapshot is None or not isfinite(steps.measures.get("loss", 0.0)):
        status = "diverged"
    else:
        step, snapshot = history.best_step, history.best_snapshot
        measures_there = history.best_measures
        partial_pass = partial_pass if step == history.steps else 0.0
        if status == "diverged":
            notes.append(f"it diverged at step {history.steps}, after its best step")
            status = "early-stop"
    predictor = None if snapshot is None else steps.predictor(snapshot)
    return Trained(
        predictor, status, history.seconds, step, partial_pass, measures_there, history.trace,
        tuple(notes),
    )  # fmt: skip


def validation_scores(trace: list[dict[str, float]]) -> list[float]:
    return [row["validation"] for row in trace if "validation" in row]


def _validate(steps: Steps, validator: Validator, history: _History) -> None:
    score = nan
    with suppress(NonFinitePredictions):
        score = validator.score(steps.predictor(steps.snapshot()))
    history.trace[-1]["validation"] = score
    if (cost := -score if validator.higher_is_better else score) < history.best_cost:
        history.best_cost, history.best_step = cost, history.steps
        history.best_snapshot, history.best_measures = steps.snapshot(keep=True), steps.measures


def _has_waited(saved_at: float) -> bool:
    return monotonic() - saved_at >= CHECKPOINT_SECONDS


def _save(checkpoint: Path, steps: Steps, history: _History) -> None:
    if (state := steps.state()) is not None:
        content = {"history": vars(history), "steps": state, "generators": generator_states()}
        with suppress(OSError):  # a full disk need not end a fit that can do without it
            write_checkpoint(checkpoint, content)
