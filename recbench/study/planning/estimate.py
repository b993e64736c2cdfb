"""Estimates memory and disk before long work, and refuses a run that cannot fit."""

from collections.abc import Sequence
from dataclasses import replace

from recbench.blocks.cache import Cache
from recbench.blocks.memory import MIB, RUNTIME_BYTES, MemoryPlan, format_bytes
from recbench.common.errors import InputError
from recbench.data.dataset import Dataset, Split
from recbench.data.training import Training
from recbench.models.factor.model import FactorModel
from recbench.models.model import Model, Needs, factor_bytes
from recbench.solvers.solver import Solver
from recbench.study.file.spec import Tuning
from recbench.study.planning.run_plan import RunPlan
from recbench.study.training.trainer import SolverPlan, input_of

# Measured, with the copies that a split, a problem and its transpose, and scoring make.
_BYTES_PER_RATING = 110
# Measured where the ratings stay on disk: the columns that are read at once, and short ones.
_BYTES_PER_STREAMED_RATING = 12
_BYTES_PER_HELD_OUT_RATING = 60
_STREAMING_BYTES = 100 * MIB
_BYTES_PER_SIDE_ROW = 40
_BYTES_PER_ID = 200
_SHORT_ID_BYTES = 100
_COPIES_OF_LONG_IDS = 8  # measured, through loading, scoring and saving
_BYTES_PER_EVENT = 100  # where a split by time divides repeats
_TORCH_BYTES = 300 * MIB  # measured for its CPU build, with an optimiser

_Fit = tuple[RunPlan, Model, Training]


def held_bytes(dataset: Dataset) -> int:
    """What the data takes in memory while it is being fitted."""
    events = _BYTES_PER_EVENT * _kept_events(dataset)
    return _BYTES_PER_RATING * len(dataset.rows) + events + _side_bytes(dataset)


def streamed_bytes(dataset: Dataset, splits: Sequence[Split]) -> int:
    """The same for runs that leave the ratings on disk. Fitting and scoring take turns."""
    n = _kept_events(dataset) or len(dataset.rows)
    held_out = max(len(dataset.log) - len(split.train) for split in splits)
    ratings = max(_BYTES_PER_STREAMED_RATING * n, _BYTES_PER_HELD_OUT_RATING * held_out)
    return _STREAMING_BYTES + ratings + _side_bytes(dataset)


def torch_bytes(runs: Sequence[RunPlan]) -> int:
    """Once a run has loaded PyTorch, every later fit has that much less."""
    return _TORCH_BYTES * any("torch" in run.model.requires for run in runs)


def _kept_events(dataset: Dataset) -> int:
    """For a split by time, or else for a model that reads their order."""
    return len(dataset.ordered or ()) if dataset.events is None else len(dataset.events.rows)


def _side_bytes(dataset: Dataset) -> int:
    held = 0
    for side in (dataset.users, dataset.items):
        rows = (0 if side.tags is None else len(side.tags.tag)) + (
            0 if side.links is None else side.links.nnz
        )
        held += _BYTES_PER_ID * len(side) + _BYTES_PER_SIDE_ROW * rows
        held += _COPIES_OF_LONG_IDS * max(0, side.text_bytes - _SHORT_ID_BYTES * len(side))
        held += 0 if side.features is None else 4 * side.features.nbytes
    return held


def check_memory(runs: Sequence[RunPlan], train: Training, plan: MemoryPlan) -> int:
    """The estimated peak in bytes."""
    fits = [(run, model, input_of(model, train)) for run in runs for model in run.extremes()]

    def peak(plan: MemoryPlan, among: Sequence[_Fit]) -> int:
        return RUNTIME_BYTES + plan.held + max(_working_bytes(*fit, plan) for fit in among)

    peaks = [peak(plan, [fit]) for fit in fits]
    if max(peaks) <= plan.budget:
        return max(peaks)
    too_large = [fit for fit, needed in zip(fits, peaks, strict=True) if needed > plan.budget]
    enough = plan.budget
    while (needed := peak(replace(plan, budget=enough), too_large)) > enough:
        # A larger budget makes larger blocks, so the need is found again at each step.
        enough = (max(int(enough * 1.02), needed) // (10 * MIB) + 1) * 10 * MIB
    fixes = [f"--memory {enough // MIB}M"]
    if peak(replace(plan, workers=1), too_large) <= plan.budget:
        fixes.append("--workers 1")
    run, model, rows = fits[peaks.index(max(peaks))]
    raise InputError(
        f"{format_bytes(plan.budget)} of memory is too little for {run.label!r} on this data; "
        f"it would fit with {' or with '.join(fixes)}{_advice(model.needs(rows, plan))}"
    )


def check_refit(name: str, model: Model, train: Training, plan: MemoryPlan) -> None:
    """For a saved model that is fitted again when it is opened."""
    solver = SolverPlan(solver=Solver())
    run = RunPlan(name, name, model, [solver], solver, {}, Tuning(), 0, (), None, {})
    check_memory([run], train, plan)


def _working_bytes(run: RunPlan, model: Model, train: Training, plan: MemoryPlan) -> int:
    needs, held = model.needs(train, plan), 0
    if isinstance(model, FactorModel):
        copies = max(s.solver.factor_copies for s in run.solvers if s.solver)
        if run.space:
            copies = max(copies, 3 + (run.tuning.folds or 1))
        copies += 2 * any(s.stop.metric for s in run.solvers)  # the best step's, and the latest
        held = factor_bytes(train, model.rank, copies) + plan.workers * 3 * 8 * model.rank**2
    peak = max(needs.building, held + needs.held + max(needs.working, plan.ranking_bytes))
    folds = run.tuning.folds if run.space else None
    return peak + needs.held * (folds or 0)  # each fold keeps what its trials share


def check_disk(runs: Sequence[RunPlan], train: Training, plan: MemoryPlan, cache: Cache) -> int:
    """The most bytes of stores that one run uses at once. Idle stores give way to it."""
    sizes = [
        (int(sum(needs.disk.values()) * (run.tuning.folds or 1 if run.space else 1)), run, needs)
        for run in runs
        for needs in (model.needs(input_of(model, train), plan) for model in run.extremes())
    ]
    needed, run, needs = max(sizes, key=lambda size: size[0])
    if needed and (room := cache.available_bytes()) is not None and needed > room:
        raise InputError(
            f"the stores of {run.label!r} need about {format_bytes(needed)}, and the disk of "
            f"{cache.root.url} has room for {format_bytes(room)}; use --cache on a disk with that "
            f"much room{_advice(needs)}"
        )
    return needed


def _advice(needs: Needs) -> str:
    return f"; or {needs.advice}" if needs.advice else ""
