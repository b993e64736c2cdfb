"""Expands a study with `[[datasets]]` into an ordinary study for each data set."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import Field, field_validator

from recbench.common.errors import InputError, unknown_name
from recbench.common.parameters import Parameters
from recbench.saved.joint import check_dataset_name
from recbench.study.file.spec import Published, RunSpec, StudySpec
from recbench.study.planning.space import with_alternatives

MAX_DATASETS = 100
_NO_FIGURES_YET = {"source": "-"}

Table = Mapping[str, Any]


class DatasetSpec(Parameters):
    """One entry of `[[datasets]]`. Its tables are checked as parts of the study that they make."""

    name: str
    """The data set's name in tables, and that of its folder."""
    data: dict[str, Any] | None = None
    """As `[data]`. By default, the named data set called `name`."""
    split: dict[str, Any] | None = None
    """Stands in place of `[split]`."""
    evaluate: dict[str, Any] = Field(default={})
    """Overrides `[evaluate]`, key by key."""
    report: dict[str, Any] = Field(default={})
    """Overrides `[report]`, key by key, except for `highlight`."""
    params: dict[str, dict[str, Any]] = Field(default={})
    """By label. These values join the run's, or replace them, and are not tuned."""
    tune: dict[str, Any] = Field(default={})
    """By label. Stands in place of the run's `tune`."""
    published: dict[str, dict[str, Any]] = Field(default={})
    """By label: someone else's figures on this data set."""
    skip: list[str] = Field(default=[])
    """The labels that are not fitted on this data set."""

    _is_a_folder_name = field_validator("name")(check_dataset_name)

    @field_validator("report")
    @classmethod
    def _one_highlight(cls, report: dict[str, Any]) -> dict[str, Any]:
        if "highlight" in report:
            raise ValueError("`highlight` holds for all data sets; put it under [report]")
        return report


@contextmanager
def about(dataset: str) -> Iterator[None]:
    """Says in which data set's study a mistake was found."""
    try:
        yield
    except InputError as error:
        if not dataset:
            raise
        raise InputError(f"data set {dataset!r}: {error}") from None


def expand(table: Table, where: str) -> dict[str, StudySpec]:
    """The study of each data set, by its name."""
    if "data" in table:
        raise InputError(f"{where}: give [data] or [[datasets]], not both; each entry has a `data`")
    datasets = _datasets(table["datasets"], where)
    shared = {key: value for key, value in table.items() if key != "datasets"}
    runs = _shared_runs(shared, [dataset.name for dataset in datasets], where)
    specs = {}
    for dataset in datasets:
        with about(dataset.name):
            specs[dataset.name] = StudySpec.parse(_study_of(dataset, shared, runs), where)
    kept = {run.name for spec in specs.values() for run in spec.runs}
    for label in (name for name, run in runs.items() if name not in kept and "model" not in run):
        raise InputError(f"{where}: run {label!r} needs a `model`, or figures under `published`")
    return specs


def _datasets(entries: Any, where: str) -> list[DatasetSpec]:
    is_list = isinstance(entries, list | tuple) and all(isinstance(e, Mapping) for e in entries)
    if not (is_list and entries):
        raise InputError(
            f"{where}: datasets: give one [[datasets]] table or more, each with a name"
        )
    if len(entries) > MAX_DATASETS:
        raise InputError(
            f"{where}: {len(entries):,} data sets are above the limit of {MAX_DATASETS}"
        )
    found: dict[str, DatasetSpec] = {}
    for number, entry in enumerate(entries, 1):
        dataset = DatasetSpec.parse(entry, f"{where}: datasets #{number}")
        folder = unicodedata.normalize("NFKC", dataset.name).casefold()
        if found.setdefault(folder, dataset) is not dataset:
            raise InputError(
                f"{where}: datasets #{number}: name: {dataset.name!r} would share a folder with"
                f" {found[folder].name!r}; change it by more than its letter case"
            )
    return list(found.values())


def _shared_runs(shared: Table, names: Sequence[str], where: str) -> dict[str, Table]:
    """The runs by label. A mistake in the shared keys is found here, so it blames no data set."""
    runs = shared.get("runs", [])
    if not (isinstance(runs, list | tuple) and all(isinstance(run, Mapping) for run in runs)):
        raise InputError(f"{where}: runs: give [[runs]] tables")
    filled = [{**run, "published": _NO_FIGURES_YET} for run in runs]
    found: dict[str, Table] = {}
    for spec, run in zip(
        StudySpec.parse({**shared, "runs": filled}, where).runs, runs, strict=True
    ):
        if spec.name in found:
            raise InputError(f"several runs are labelled {spec.name!r}; give each its own `label`")
        found[spec.name] = run
        _check_published(spec, run.get("published", {}), names)
    return found


def _check_published(run: RunSpec, figures: Any, names: Sequence[str]) -> None:
    if not (isinstance(figures, Mapping) and all(isinstance(v, Mapping) for v in figures.values())):
        raise InputError(
            f"{run.where}: published: say which data set the figures are for, as in"
            f' published = {{ "{names[0]}" = {{ source = "...", "ndcg@20" = 0.14 }} }}'
        )
    for name in figures:
        if name not in names:
            raise InputError(f"{run.where}: published: {unknown_name('data set', name, names)}")


def _study_of(dataset: DatasetSpec, shared: Table, runs: Mapping[str, Table]) -> Table:
    fitted = [label for label, run in runs.items() if "model" in run]
    for key, labels in (
        *((key, fitted) for key in ("params", "tune", "skip")),
        ("published", list(runs)),
    ):
        for label in getattr(dataset, key):
            if label not in labels:
                raise InputError(f"{key}: {unknown_name('label', label, labels)}")
    study = {**shared, "data": {"name": dataset.name} if dataset.data is None else dataset.data}
    if shared.get("name"):
        study["name"] = f"{shared['name']} {dataset.name}"
    if dataset.split is not None:
        study["split"] = dataset.split
    for key in ("evaluate", "report"):
        if own := getattr(dataset, key):
            study[key] = {**shared.get(key, {}), **own}
    if isinstance(shown := study.get("report", {}).get("figure_models"), list):
        fitted_here = [label for label in shown if label not in dataset.skip]
        study["report"] = {**study["report"], "figure_models": fitted_here}
    own_runs = [_run_on(dataset, label, run) for label, run in runs.items()]
    study["runs"] = [run for run in own_runs if run.keys() & {"model", "published"}]
    if runs and set(fitted) <= set(dataset.skip):
        raise InputError("every run is skipped or a published row; add one with a `model`")
    return study


def _run_on(dataset: DatasetSpec, label: str, run: Table) -> Table:
    if label in dataset.skip:  # its published figures may still be shown
        run = {"label": label, "published": run.get("published", {})}
    own = {key: value for key, value in run.items() if key != "published"}
    places = run.get("published", {}).get(dataset.name), dataset.published.get(label)
    if None not in places:
        raise InputError(f"published: {label!r} has figures here and in its run; keep one of them")
    for figures in (figures for figures in places if figures is not None):
        Published.parse(figures, f"published: {label!r}")
        own["published"] = figures
    if "model" not in run:
        return own
    fixed = dataset.params.get(label, {})
    if label in dataset.tune:
        own["tune"] = dataset.tune[label]
    elif "tune" in run:
        own["tune"] = _without(run["tune"], fixed)
    tuned = dataset.tune.get(label)
    displaced = [*fixed, *(tuned if isinstance(tuned, Mapping | list | tuple) else ())]
    if fixed or "params" in run:
        own["params"] = {**_without(run.get("params", {}), displaced), **fixed}
    return own


def _without(settings: Any, names: Any) -> Any:
    """A run's `params` or `tune`, less the parameters that a data set settles in its own way."""
    gone = with_alternatives([name for name in names if isinstance(name, str)])
    if isinstance(settings, Mapping):
        return {name: value for name, value in settings.items() if name not in gone}
    return settings if isinstance(settings, bool) else [n for n in settings if n not in gone]
