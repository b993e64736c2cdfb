"""What a study's output records of how it was made."""

import json
import shlex
from collections.abc import Sequence

from recbench.blocks.engine import Engine
from recbench.common.credentials import without_secrets
from recbench.data.dataset import Dataset, Split
from recbench.evaluation.columns import describe_metrics
from recbench.saved.records import (
    DataRecord,
    Manifest,
    MetricRecord,
    PublishedRecord,
    SplitRecord,
)
from recbench.study.planning.protocol import comparable_figures
from recbench.study.planning.protocol_text import describe_protocol
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.study_plan import StudyPlan
from recbench.study.running.meter import cpu_name


def build_manifest(planned: StudyPlan, engine: Engine) -> Manifest:
    """All but the libraries' versions, which come from the fits."""
    study, runs, resources = planned.study, planned.runs, planned.resources
    evaluate = study.spec.evaluate
    metrics = describe_metrics(evaluate)
    settings = study.spec.model_dump_json(exclude_unset=True, fallback=_by_type)
    return Manifest(
        name=study.name,
        command=shlex.join(["recbench", "run", study.argument, *resources.flags]),
        study=without_secrets(json.loads(settings)),
        data=_data_record(planned.dataset, study.title),
        split_description=study.split_kind.describe(),
        protocol=describe_protocol(study, planned.dataset, planned.splits),
        splits=[_split_record(planned.dataset, split) for split in planned.splits],
        draws_items=study.split_kind.draws_items,
        metrics={column: MetricRecord(**facts) for column, facts in metrics.items()},
        reference=_reference(runs, evaluate.reference, "baseline"),
        ranking_reference=_reference(
            runs, evaluate.ranking_reference or evaluate.reference, "popularity"
        ),
        skipped=planned.skipped,
        published=[
            PublishedRecord(label=run.name, source=run.published.source, scores=figures)
            for run in study.spec.runs
            if run.published
            and (figures := comparable_figures(run.published, evaluate, planned.splits))
        ],
        versions={},
        cpu=cpu_name(engine),
        threads=engine.slots,
        memory_bytes=resources.memory,
    )


def _reference(runs: Sequence[RunPlan], label: str | None, default_model: str) -> str | None:
    """The wanted label, unless its run was skipped."""
    if any(run.label == label for run in runs):
        return label
    return next((run.label for run in runs if run.model_name == default_model), None)


def _by_type(value: object) -> str:
    return f"<{type(value).__name__}>"


def _split_record(dataset: Dataset, split: Split) -> SplitRecord:
    return SplitRecord(
        name=split.name,
        hash=split.digest,
        n_train=dataset.count(split.train),
        n_validation=0 if split.validation is None else dataset.count(split.validation),
        n_test=dataset.count(split.test),
    )


def _data_record(dataset: Dataset, title: str) -> DataRecord:
    tags = [side.tags for side in (dataset.users, dataset.items) if side.tags is not None]
    can_leak = any(rows.by is not None or rows.time is not None for rows in tags)
    return DataRecord(
        name=dataset.name,
        title=title,
        hash=dataset.digest,
        users=len(dataset.users),
        items=len(dataset.items),
        ratings=len(dataset.rows),
        transform=dataset.transform,
        implicit=dataset.implicit,
        tag_rows=None if not can_leak else "all" if dataset.keep_all_tags else "training",
        notes=list(dataset.notes),
        preparation=dataset.preparation,
    )
