"""What is kept of a fit and of a study."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:  # opening a model does without it
    import pandas as pd

AFFECTS_RESULTS = False  # so an edit here refits nothing
FORMAT_VERSION = 2

Status = Literal[
    "target", "converged", "early-stop", "max-steps", "time-limit", "diverged", "failed",
    "missing",  # the study lists the fit, and the folder has none made under its settings
]  # fmt: skip


class _Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings", protected_namespaces=())


class StoreRecord(_Record):
    """One zarr store that a fit used."""

    role: str  # the model's name for it, such as "item-similarity"
    shape: tuple[int, int]
    block_shape: tuple[int, int]
    grid_blocks: int
    stored: int
    skipped_empty: int  # saved by masking, counted over the whole grid
    skipped_mirror: int  # saved by symmetry; the three counts add up to `grid_blocks`
    bytes: int
    build_seconds: float
    reused: bool
    # For "item-similarity": maps of the non-empty blocks in store order and in id order, a string
    # of 0 and 1 per block row. Grids wider than 256 blocks are coarsened.
    block_map: list[str] | None = None
    block_map_unordered: list[str] | None = None


class TuningRecord(_Record):
    metric: str  # such as "rmse" or "ndcg@10"
    higher_is_better: bool
    method: str  # such as "20% hold-out of the training rows"
    trials: int
    seconds: float  # of all its trials, the reused ones too
    pruned: int = 0  # trials that were dropped early, and have no score
    best: dict[str, Any]
    steps: int | None = None  # of the best trial, where trials stop early
    on_edge: list[str] = []  # parameters whose best value is at an end of its range
    space: dict[str, Any] = {}  # by parameter, a list of values or a range's keys
    is_exhaustive: bool = False  # every point of the space was tried
    # Under `tuning.once`: the one split that was searched, and how many of this fit's test rows
    # were among the training and validation rows of that search.
    searched_on: str | None = None
    test_rows_seen: int = 0


class SensitivityRecord(_Record):
    """What a fit's `sensitivity` table holds."""

    key: str
    metric: str
    higher_is_better: bool
    centre: dict[str, Any]  # the chosen value of each parameter that was varied


class FitRecord(_Record):
    """One fit: a row of `runs.csv`, and what does not fit in a row."""

    run: str  # the folder's name under OUT/runs
    key: str  # hash of the data, split, parameters and code behind the fit, scoring aside
    label: str
    model: str
    solver: str = ""  # "" for a model with none; "sgd#2" for a label's second use of a solver
    split: str
    status: Status
    steps: int | None = None
    objective: float | None = None
    train_mse: float | None = None
    prepare_seconds: float | None = None  # reused stores count at their cost; None if unknown
    prepare_reused: bool = False
    fit_seconds: float | None = None
    score_seconds: float | None = None  # predicting, ranking and taking the metrics
    partial_pass: float = 0.0  # share done of a pass that the time limit cut short
    time_limit: float | None = None
    peak_mib: float | None = None  # of the process, less what loading PyTorch takes
    scores: dict[str, float | int] = {}  # n_test, rmse, mae, rmse_warm, ..., ndcg@10, ...
    params: dict[str, Any] = {}  # the model's, with tuned and automatic ones settled
    solver_params: dict[str, Any] = {}
    tuning: TuningRecord | None = None
    sensitivity: SensitivityRecord | None = None
    inherited: dict[str, Any] = {}  # the values that an ablation took from its parent's tuning
    stores: list[StoreRecord] = []
    notes: list[str] = []  # and the error, for a failed fit
    # "given": another tool's lists, taken as they are. "sampled": they seem to rank a sample.
    ranking: Literal["full", "given", "sampled"] = "full"
    users_without_list: int = 0  # ranked users whom given lists leave out; they count as misses
    model_saved: Literal["arrays", "recipe"] | None = None  # a recipe is refitted when opened
    model_bytes: int | None = None  # of the predictor's arrays
    model_seed: int | None = None  # where the study has `model_seeds`
    seeded: bool | None = None  # False: no seed changes the fit. None: saved by release 0.2
    list_length: int = 0  # of the saved top lists
    list_items: str = "all"  # the candidates that they were chosen among, as `[evaluate] items`
    versions: dict[str, str] = {}  # of the libraries that this fit ran with
    ablation_of: str | None = None  # the label of which this one is a reduced version
    data_hash: str = ""
    split_hash: str = ""
    scoring_hash: str = ""  # of the scoring settings and code, which a table's rows must share
    cpu: str = ""
    threads: int = 1  # of this process, or of the cluster
    shared: bool = False  # other fits ran at the same time, so its times are rough
    device: str = "cpu"  # or the accelerator's name, such as "NVIDIA H100" or "Apple GPU"
    side_data: list[str] = []  # the kinds that the fit read, such as "item_tags"
    validation_metric: str = ""  # the score column behind the trace's column `validation`


@dataclass
class FitTables:
    """A fit's tables. Each is None where the fit has no such thing.

    On their way to be saved, the three long ones may be the bytes of their Parquet files.
    """

    # user, item, value, prediction (clipped), user_ratings, item_ratings (training counts)
    predictions: "pd.DataFrame | bytes | None" = None
    # user, then `c:sum` and `c:count` for each score column c that pools over users
    users: "pd.DataFrame | bytes | None" = None
    # user, rank, item: the top list of each user with a test row
    lists: "pd.DataFrame | bytes | None" = None
    # step, seconds and, where known, loss and validation. A solver's has objective, train_mse
    # and test_rmse. Scores are NaN at steps that were not scored.
    trace: "pd.DataFrame | None" = None
    # trial, a column per tuned parameter, score (NaN where the fit failed), seconds, and where
    # they apply, steps, error and pruned
    trials: "pd.DataFrame | None" = None
    # Scores by user activity and by item popularity.
    groups: "pd.DataFrame | None" = None
    # Validation scores around the chosen parameters, in the columns of `trials`.
    sensitivity: "pd.DataFrame | None" = None
    # Like `users`, with a row for each test item, where the split draws items.
    items: "pd.DataFrame | None" = None


class SplitRecord(_Record):
    name: str
    hash: str
    n_train: int
    n_test: int
    n_validation: int = 0


class DataRecord(_Record):
    name: str
    hash: str
    users: int
    items: int
    ratings: int
    transform: str
    implicit: bool
    tag_rows: Literal["training", "all"] | None  # None where no tag file says who tagged, or when
    notes: list[str] = []
    # The keys of [data] that changed the rows, a named data set's own included.
    preparation: dict[str, Any] = {}
    title: str = ""  # its name under [[datasets]]


class MetricRecord(_Record):
    """A score column, described so that a report needs no plug-in to show it."""

    higher_is_better: bool | None  # None where neither direction is better
    variant: str  # the definition in a few words, for captions
    pooling: Literal["mean", "root-mean"] | None  # how per-user sums pool; None: they do not


class PublishedRecord(_Record):
    """Someone else's figures for the run with this label, which need not have any fit."""

    label: str
    source: str
    scores: dict[str, float]


class Manifest(_Record):
    format_version: int = FORMAT_VERSION
    name: str  # of the study
    command: str  # reproduces the study; holds no absolute path
    study: dict[str, Any]
    data: DataRecord
    split_description: str  # such as "random 80/20 split, seeds 0, 1, 2"
    protocol: str = ""  # who is ranked among what, in a few words for captions
    splits: list[SplitRecord]
    draws_items: bool = False  # the splits choose their test items at random
    metrics: dict[str, MetricRecord]  # by score column, such as "rmse_cold_item" or "ndcg@10"
    reference: str | None = None  # the label from which differences are taken
    ranking_reference: str | None = None  # the same for ranking metrics, if it is another
    runs: list[str] = []  # the study's fits, in order
    skipped: list[str] = []  # a line per model that was not installed
    published: list[PublishedRecord] = []
    versions: dict[str, str]
    cpu: str
    threads: int
    memory_bytes: int
    peak_mib: float | None = None
    seconds: float | None = None
