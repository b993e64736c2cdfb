"""Settles a study's protocol once its splits are known."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recbench import registry
from recbench.common.errors import InputError, unknown_name
from recbench.data.dataset import Dataset, Split
from recbench.data.splits.kinds import Given, SplitKind
from recbench.data.splits.leave_out import LeaveOut
from recbench.data.training import training_of
from recbench.evaluation.columns import ALWAYS_TAKEN, describe_metrics
from recbench.evaluation.protocol import Protocol, is_relevant
from recbench.evaluation.spec import EvaluateSpec
from recbench.study.file.source import Study
from recbench.study.file.spec import Published, StudySpec

_BYTES_PER_CANDIDATE = 32  # with the copies that building the matrix makes


def with_reported_metrics(study: Study) -> Study:
    """A metric that `[report]` shows need not be named under `[evaluate]` too."""
    evaluate = study.spec.evaluate
    shown = (column.rpartition("@")[0] or column for column in study.spec.report.metrics)
    more = [name for name in shown if name in registry.metrics and name not in ALWAYS_TAKEN]
    if not more:
        return study
    metrics = list(dict.fromkeys([*evaluate.metrics, *more]))
    return _with_evaluate(study, evaluate.model_copy(update={"metrics": metrics}))


def check_report(spec: StudySpec) -> None:
    """`spec` is a planned study's, which has its default runs and cut-offs filled in."""
    columns = describe_metrics(spec.evaluate)
    for column in (column for column in spec.report.metrics if column not in columns):
        cutoff = column.partition("@")[2].partition("_")[0]
        if cutoff.isdecimal() and int(cutoff) not in spec.evaluate.k:
            cutoffs = sorted([*spec.evaluate.k, int(cutoff)])
            raise InputError(f"report.metrics: {column!r} needs k = {cutoffs} under [evaluate]")
        raise InputError(f"report.metrics: {unknown_name('score column', column, columns)}")
    fitted = {run.name: run for run in spec.runs if run.model is not None}
    for shown in (name for name in spec.report.figure_models if name not in fitted):
        error = unknown_name("label of a fitted run", shown, fitted)
        raise InputError(f"report.figure_models: {error}")
    if (label := spec.report.highlight) is not None:
        if label not in fitted:
            error = unknown_name("label of a fitted run", label, fitted)
            raise InputError(f"report.highlight: {error}")
        if parent := fitted[label].ablation_of:
            raise InputError(
                f"report.highlight: {label!r} is an ablation, and the main table has none;"
                f" highlight {parent!r}, or remove `ablation_of`"
            )


def with_protocol(study: Study, dataset: Dataset, splits: Sequence[Split]) -> Study:
    evaluate = study.spec.evaluate.on(splits)
    if not evaluate.k and (dataset.implicit or evaluate.folds_in or evaluate.n_negatives):
        evaluate = evaluate.model_copy(update={"k": [10]})
    return _with_evaluate(study, evaluate)


def _with_evaluate(study: Study, evaluate: EvaluateSpec) -> Study:
    return replace(study, spec=study.spec.model_copy(update={"evaluate": evaluate}))


def check_someone_is_ranked(spec: EvaluateSpec, dataset: Dataset, splits: Sequence[Split]) -> None:
    narrowed = spec.model_dump(include={"users", "items", "gain"}, exclude_defaults=True)
    keys = " and ".join(f'{key} = "{value}"' for key, value in narrowed.items())
    if keys and not spec.k:
        raise InputError(f"{keys} is about ranked lists; add k = [10] under [evaluate]")

    def has_relevant_row(split: Split) -> bool:
        history = None if split.history is None else dataset.take(split.history)
        protocol = Protocol(history=history, allows_seen=spec.seen == "allowed")
        test = dataset.take(split.test)
        return bool(is_relevant(training_of(dataset, split), test, spec, protocol).any())

    if keys and not any(map(has_relevant_row, splits)):
        raise InputError(f"with {keys}, no test row is relevant; choose another kind of split")
    if splits[0].continues and dataset.events is not None and not has_relevant_row(splits[0]):
        raise InputError(
            "no test event is a new item that its user wants, so nothing can be scored; if "
            'repeats count as hits, say seen = "allowed" under [evaluate]'
        )


def kind_for_tuning(kind: SplitKind, dataset: Dataset, split: Split) -> SplitKind:
    """A fold that ranks one test item among its negatives is tuned on one item a user too."""
    if split.negatives is None or not isinstance(kind, Given):
        return kind
    return LeaveOut(n=1) if np.bincount(dataset.take(split.test).user).max() == 1 else kind


def candidate_bytes(spec: EvaluateSpec, dataset: Dataset) -> int:
    return _BYTES_PER_CANDIDATE * len(dataset.users) * min(spec.n_negatives, len(dataset.items))


def comparable_figures(
    published: Published, spec: EvaluateSpec, splits: Sequence[Split]
) -> dict[str, float]:
    """The figures less those of lists that were ranked among another number of items.

    Unless they say otherwise, figures follow the split's own protocol: its given negatives, or
    else a full ranking.
    """
    figures = published.model_dump(exclude={"source"})
    stated = figures.pop("negatives", None)
    theirs = EvaluateSpec().on(splits).n_negatives if stated is None else stated
    return {name: v for name, v in figures.items() if "@" not in name or theirs == spec.n_negatives}
