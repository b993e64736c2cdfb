"""The fits of a study, each under a key of all that decides its result."""

from collections.abc import Sequence
from dataclasses import dataclass

from recbench import registry
from recbench.data.dataset import Dataset, Split
from recbench.errors import InputError
from recbench.hashing import digest, package_digest
from recbench.limits import MAX_FITS
from recbench.saved.fits import run_names
from recbench.study.plan import RunPlan, SolverPlan
from recbench.study.plugins import code_digest
from recbench.study.source import Study

_CODE_BEHIND_RESULTS = (
    "data",
    "blocks",
    "neighbors",
    "solvers",
    "models",
    "evaluation",
    "saved",
    "study",
)


@dataclass(frozen=True, eq=False)
class Fit:
    run: str
    key: str
    plan: RunPlan
    solver: SolverPlan
    split: Split


def check_fit_count(runs: Sequence[RunPlan], n_splits: int) -> None:
    fits = n_splits * sum(len(run.solvers) + run.trials * (run.tuning.folds or 1) for run in runs)
    if fits > MAX_FITS:
        raise InputError(
            f"the study asks for {fits:,} fits, tuning included; the limit is {MAX_FITS:,}"
        )


def scoring_digest(study: Study) -> str:
    evaluate = study.spec.evaluate
    return digest(
        study.spec.seed,
        evaluate.model_dump(exclude={"reference", "ranking_reference"}),
        [code_digest(registry.metrics.get(name)) for name in evaluate.metrics],
    )


def list_fits(
    study: Study, dataset: Dataset, splits: Sequence[Split], runs: Sequence[RunPlan]
) -> list[Fit]:
    """In the order of the tables: by run, then solver, then split."""
    shared = digest(
        package_digest(*_CODE_BEHIND_RESULTS),
        dataset.digest,
        study.spec.block_size,
        scoring_digest(study),
    )
    parts = []
    for run in runs:
        model = run.model
        of_run = digest(
            shared,
            (run.label, run.ablation_of),
            run.model_name,
            model.model_dump_json(exclude=set(model.file_fields)),
            code_digest(type(model)),
            (run.space, run.tuning, run.stop, type(study.split_kind).__name__)
            if run.space
            else None,
        )
        of_split = {s.name: digest(s.name, s.digest, model.inputs(s.name)) for s in splits}
        for solver in run.solvers:
            steps = solver.solver
            of_solver = steps and (steps.model_dump_json(), code_digest(type(steps)), solver.stop)
            parts += [
                (digest(of_run, solver.name, of_solver, of_split[split.name]), run, solver, split)
                for split in splits
            ]
    names = run_names([(run.label, solver.name, split.name) for _, run, solver, split in parts])
    return [Fit(name, *part) for name, part in zip(names, parts, strict=True)]
