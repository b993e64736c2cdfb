"""A study's kind of split, and its data with all that the split and the models need."""

from typing import Any

from recbench import registry
from recbench.common.errors import InputError
from recbench.data.catalog.published import PUBLISHED
from recbench.data.catalog.sequential import SEQUENTIAL
from recbench.data.dataset import Dataset
from recbench.data.file_spec import FileSpec
from recbench.data.load import load_dataset
from recbench.data.splits.kinds import Given, SplitKind
from recbench.data.splits.next_item import NextItem
from recbench.study.file.spec import StudySpec


def split_kind_of(spec: StudySpec, argument: str) -> SplitKind:
    """A named data set's default is the split on which papers report their scores."""
    table, default = dict(spec.split), "random"
    name = spec.data.name if spec.data.ratings is None else None
    if isinstance(table.get("folds"), list) or (
        name in PUBLISHED and table.keys() <= Given.model_fields.keys()
    ):
        default = "given"
    elif name in SEQUENTIAL and table.keys() <= NextItem.model_fields.keys():
        default = "next-item"
    kind = str(table.pop("kind", default))
    if name in SEQUENTIAL and (kind == "temporal" or "cut" in table):
        raise InputError(
            f"{argument}: [split]: {name} holds each user's items in order, but no times, so "
            'it cannot be cut at a time; use kind = "next-item" with no `cut`'
        )
    return registry.splits.get(kind).parse(table, f"{argument}: [split]")


def load_data(spec: StudySpec, kind: SplitKind, **options: Any) -> Dataset:
    """`options` are for `load_dataset`."""
    folds, negatives = getattr(kind, "folds", None), spec.evaluate.negatives
    names = (run.model or "" for run in spec.runs)
    models = (registry.models.get(name) for name in names if name in registry.models)
    return load_dataset(
        spec.data,
        folds=folds if isinstance(folds, list) else (),
        overlap=getattr(kind, "overlap", "error"),
        events=kind.by_time,
        order=kind.reads_order or any(getattr(model, "reads_order", False) for model in models),
        repeats_count=spec.evaluate.seen == "allowed",
        negatives=negatives if isinstance(negatives, FileSpec) else None,
        **options,
    )
