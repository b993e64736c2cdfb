"""The fits of a study, each under a key of all that decides its result.

Scoring has a key of its own, so that a change to it costs no refit.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from recbench import registry
from recbench.common.hashing import digest
from recbench.common.source_code import code_digest
from recbench.data.dataset import Dataset, Split
from recbench.evaluation.spec import EvaluateSpec
from recbench.saved.fits import run_names
from recbench.saved.records import FitRecord
from recbench.saved.results import ManifestEntry
from recbench.study.file.plugins import class_digest
from recbench.study.file.source import Study
from recbench.study.planning.run_plan import RunPlan
from recbench.study.training.trainer import SolverPlan

# A fit saves its predictions and its top lists, so the code that takes them is the fit's.
_FITTING = (
    "recbench.study.training.trainer",
    "recbench.evaluation.predictions",
    "recbench.evaluation.ranking",
)
_VALIDATING = ("recbench.study.tuning.choice", "recbench.study.training.early_stopping")
_SENSITIVITY = "recbench.study.tuning.sensitivity"


@dataclass(frozen=True, eq=False)
class Fit:
    """One run with one solver and one model seed on one split: a row of `runs.csv`."""

    run: str
    key: str
    plan: RunPlan
    solver: SolverPlan
    split: Split
    model_seed: int | None = None
    trials_key: str = ""  # with a trial's values, it finds the trial's result
    sensitivity_key: str = ""  # empty unless this fit is to hold a sensitivity table
    needless_if_equal: tuple[str, ...] = ()  # for a third default seed: the other seeds' folders

    def is_needed(self, records: Mapping[str, FitRecord]) -> bool:
        """A model whose second fit equals its first needs no third."""
        scores = [records[run].scores for run in self.needless_if_equal if run in records]
        return not (len(scores) == 2 and scores[0] and scores[0] == scores[1])

    def entry(self, scoring_key: str) -> ManifestEntry:
        run = self.plan
        return ManifestEntry(
            run=self.run, key=self.key, scoring_hash=scoring_key,
            sensitivity_key=self.sensitivity_key, label=run.label, model=run.model_name,
            solver=self.solver.name, split=self.split.name, model_seed=self.model_seed,
            seeded=run.model.seeded, ablation_of=run.ablation_of,
        )  # fmt: skip

    def has_its_sensitivity(self, record: FitRecord) -> bool:
        return (record.sensitivity.key if record.sensitivity else "") == self.sensitivity_key


def scoring_key(study: Study) -> str:
    evaluate = study.spec.evaluate
    return digest(
        code_digest("recbench.evaluation.scoring"),
        study.spec.seed,
        evaluate.scoring_settings(),
        _metrics_code(evaluate),
    )


def list_fits(
    study: Study, dataset: Dataset, splits: Sequence[Split], runs: Sequence[RunPlan]
) -> list[Fit]:
    """In the order of the tables: by run, then solver, then split, then model seed."""
    spec = study.spec
    shared = code_digest(*_FITTING), dataset.digest, spec.block_size, spec.seed, spec.evaluate.clip
    parts = [part for run in runs for part in _fits_of(study, dataset, splits, run, shared)]
    names = run_names([(fit.plan.label, fit.solver.name, _repeat_name(fit)) for fit in parts])
    fits = []
    for number, fit in enumerate(parts):
        is_third = not spec.model_seeds and fit.model_seed in fit.plan.seeds[2:]
        others = tuple(names[number - 2 : number]) if is_third else ()
        fits.append(replace(fit, run=names[number], needless_if_equal=others))
    return fits


def _repeat_name(fit: Fit) -> str:
    return fit.split.name + ("" if fit.model_seed is None else f"-model{fit.model_seed}")


def _fits_of(
    study: Study, dataset: Dataset, splits: Sequence[Split], run: RunPlan, shared: Any
) -> Iterator[Fit]:
    """As yet without their names."""
    of_split = {
        split: digest(split.name, split.digest, run.model.inputs(split.name)) for split in splits
    }
    first = of_split[splits[0]]
    of_run = digest(shared, run.label, run.ablation_of, _of_model(study, dataset, run))
    of_run = digest(of_run, first) if run.uses_first_split else of_run
    of_trials = (
        digest(shared, _of_trials(study, dataset, run)) if run.space or run.sensitivity else ""
    )
    of_points = digest(of_run, first, [*run.sensitivity.items()], code_digest(_SENSITIVITY))
    for solver in run.solvers:
        of_solver = digest(_of_solver(study, dataset, run, solver))
        for split, seed in product(splits, run.seeds):
            key, trials_key = (
                digest(of_run, of_solver, of_split[split], seed),
                digest(of_trials, of_split[split]),
            )
            # A run's first fit on a split holds the sensitivity, wherever a search would be made.
            is_first = solver is run.solvers[0] and seed == run.seeds[0]
            holds = run.sensitivity and is_first and (split is splits[0] or not run.tuning.once)
            sensitivity_key = digest(trials_key, of_points) if holds else ""
            yield Fit("", key, run, solver, split, seed, trials_key, sensitivity_key)


def _of_model(study: Study, dataset: Dataset, run: RunPlan) -> list[Any]:
    """The model, and all that decides the values chosen for it."""
    parts = _of_settings(dataset, run)
    if run.space:
        parts += [run.space, run.defaults, run.trials, run.tuning.random_trials, run.tuning.once]
        parts += _of_trials(study, dataset, run)
    if run.parent and run.inherited:
        parts += [sorted(run.inherited), _of_model(study, dataset, run.parent)]
    return parts


def _of_settings(dataset: Dataset, run: RunPlan) -> list[Any]:
    settings = run.model.model_dump_json(exclude=set(run.model.file_fields))
    names = "" if run.model.is_built_in else dataset.names_digest  # only a plug-in may read them
    order = [dataset.order_digest] if run.model.reads_order else []
    return [run.model_name, settings, class_digest(type(run.model)), names, *order]


def _of_trials(study: Study, dataset: Dataset, run: RunPlan) -> list[Any]:
    """All that decides a trial's result, but for the split and the values that it tries."""
    criterion = run.tuning_criterion(study.spec.evaluate, dataset.implicit)
    return [
        _of_settings(dataset, run),
        run.own_grid,
        run.prunes,
        _of_validation(study, run, criterion),
        _of_solver(study, dataset, run, run.trial_solver),
    ]


def _of_solver(study: Study, dataset: Dataset, run: RunPlan, plan: SolverPlan) -> list[Any]:
    parts: list[Any] = [plan.name, plan.stop, bool(plan.stop.limits)]
    if plan.solver:
        parts += [plan.solver.model_dump_json(), class_digest(type(plan.solver))]
    if criterion := run.stopping_criterion(plan, study.spec.evaluate, dataset.implicit):
        parts.append(_of_validation(study, run, criterion))
    return parts


def _of_validation(study: Study, run: RunPlan, criterion: Any) -> Any:
    kind = study.split_kind
    of_kind = class_digest(type(kind)), type(kind).__name__
    how = run.tuning.folds, run.tuning.holdout, run.tuning.users
    return (
        code_digest(*_VALIDATING),
        of_kind,
        how,
        criterion,
        _metrics_code(criterion.spec),
    )


def _metrics_code(evaluate: EvaluateSpec) -> list[str]:
    return [class_digest(registry.metrics.get(name)) for name in evaluate.metrics]
