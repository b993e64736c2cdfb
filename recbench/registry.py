"""Names of models, solvers, data sets, splits and metrics, resolved to code on first use."""

import sys
from collections.abc import Callable
from functools import cache, cached_property
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, TypeVar

from recbench.common.errors import InputError, unknown_name

T = TypeVar("T")

AFFECTS_RESULTS = False  # or adding a model would refit every other

_entry_points = cache(entry_points)  # each call reads a file of every installed package


class Registry:
    """One kind of named thing. An entry is the thing itself or a lazy `"module:attr"`.

    `defaults` come with recbench too, but a plug-in may take their names. New names go there,
    since someone's plug-in may have them already.
    """

    def __init__(
        self,
        kind: str,
        group: str,
        built_in: dict[str, str],
        defaults: dict[str, str] | None = None,
    ) -> None:
        self.kind = kind
        self.group = group
        self._built_in = built_in
        self._defaults = defaults or {}

    @cached_property
    def _entries(self) -> dict[str, Any]:
        installed = {point.name: point.value for point in _entry_points().select(group=self.group)}
        others = {name: entry for name, entry in installed.items() if name not in self._built_in}
        return self._built_in | self._defaults | others

    def names(self) -> list[str]:
        return list(self._entries)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def get(self, name: str) -> Any:
        if name not in self._entries:
            raise unknown_name(self.kind, name, self._entries)
        entry = self._entries[name]
        if not isinstance(entry, str):
            return entry
        try:
            return resolve_name(entry)
        except (ImportError, AttributeError) as error:
            raise InputError(f"{self.kind} {name!r} ({entry}) does not load: {error}") from error

    def is_built_in(self, name: str) -> bool:
        is_default = name in self._defaults and self._entries[name] == self._defaults[name]
        return is_default or name in self._built_in

    def location(self, name: str) -> str | None:
        """A built-in entry's "module:attr", for those who must not import it."""
        return self._entries[name] if self.is_built_in(name) else None

    def is_at_hand(self, name: str) -> bool:
        """Whether `get` would find it without running any plug-in's code."""
        entry = self._entries.get(name)
        if isinstance(entry, str):
            return self.is_built_in(name) or entry.partition(":")[0] in sys.modules
        return entry is not None

    def register(self, name: str) -> Callable[[T], T]:
        """A decorator that adds a plug-in. Registering a name again replaces the plug-in."""
        if name in self._built_in:
            raise InputError(f"{name!r} is a built-in {self.kind}; give the plug-in another name")

        def add(entry: T) -> T:
            self._entries[name] = entry
            return entry

        return add

    def unregister(self, name: str) -> None:
        del self._entries[name]
        if name in self._defaults:
            self._entries[name] = self._defaults[name]


models = Registry(
    "model",
    "recbench.models",
    {
        "mf": "recbench.models.factor.mf:MF",
        "mf-residual": "recbench.models.factor.residual:ResidualMF",
        "mf-implicit": "recbench.models.factor.implicit:ImplicitMF",
        "mf-bayes": "recbench.models.factor.bayes:BayesianMF",
        "mf-bpr": "recbench.models.factor.bpr:BPR",
        "ssvd": "recbench.models.ssvd.ssvd:SSVD",
        "ssvd-residual": "recbench.models.ssvd.residual:ResidualSSVD",
        "ssvd-implicit": "recbench.models.ssvd.implicit:ImplicitSSVD",
        "ssvd-dai": "recbench.models.ssvd.dai:DaiSSVD",
        "smoother": "recbench.models.ssvd.smoother:Smoother",
        "item-knn": "recbench.models.item_item.item_knn:ItemKNN",
        "user-knn": "recbench.models.item_item.user_knn:UserKNN",
        "rp3beta": "recbench.models.item_item.rp3beta:RP3Beta",
        "ease": "recbench.models.item_item.ease:EASE",
        "pure-svd": "recbench.models.item_item.pure_svd:PureSVD",
        "gf-cf": "recbench.models.item_item.gf_cf:GFCF",
        "cheby-cf": "recbench.models.item_item.cheby_cf:ChebyCF",
        "global-mean": "recbench.models.baselines.means:GlobalMean",
        "user-mean": "recbench.models.baselines.means:UserMean",
        "item-mean": "recbench.models.baselines.means:ItemMean",
        "popularity": "recbench.models.baselines.popularity:Popularity",
        "baseline": "recbench.models.baselines.baseline:Baseline",
        "precomputed": "recbench.models.peers.precomputed:Precomputed",
        "surprise-svd": "recbench.models.peers.surprise:SurpriseSVD",
        "implicit-als": "recbench.models.peers.implicit:ImplicitALS",
        "implicit-bpr": "recbench.models.peers.implicit:ImplicitBPR",
        "cmfrec": "recbench.models.peers.cmfrec:CMF",
        "myfm": "recbench.models.peers.myfm:MyFM",
        "irspack-item-knn": "recbench.models.peers.irspack:IrspackItemKNN",
        "irspack-rp3beta": "recbench.models.peers.irspack:IrspackRP3Beta",
        "irspack-ease": "recbench.models.peers.irspack:IrspackEASE",
        "similaripy-item-knn": "recbench.models.peers.similaripy:SimilaripyItemKNN",
        "similaripy-rp3beta": "recbench.models.peers.similaripy:SimilaripyRP3Beta",
    },
    defaults={
        "slim": "recbench.models.item_item.slim:SLIM",
        "lightgcn": "recbench.models.networks.lightgcn:LightGCN",
        "mult-vae": "recbench.models.networks.mult_vae:MultVAE",
        "markov": "recbench.models.transitions.markov:Markov",
        "sequential-rules": "recbench.models.transitions.rules:SequentialRules",
        "pctm": "recbench.models.transitions.pctm:PCTM",
        "smooth-transitions": "recbench.models.transitions.smooth:SmoothTransitions",
        "sasrec": "recbench.models.networks.sasrec:SASRec",
        "gru4rec": "recbench.models.networks.gru4rec:GRU4Rec",
    },
)

solvers = Registry(
    "solver",
    "recbench.solvers",
    {
        "loop": "recbench.solvers.loop:Loop",
        "sgd": "recbench.solvers.sgd:SGD",
        "vectorized": "recbench.solvers.vectorized:Vectorized",
        "als": "recbench.solvers.als:ALS",
        "svd": "recbench.solvers.svd:SVD",
    },
)

datasets = Registry(
    "data set",
    "recbench.datasets",
    {
        "lastfm": "recbench.data.catalog.named:lastfm",
        "ml-100k": "recbench.data.catalog.named:ml_100k",
        "gowalla": "recbench.data.catalog.published:gowalla",
        "yelp2018": "recbench.data.catalog.published:yelp2018",
        "amazon-book": "recbench.data.catalog.published:amazon_book",
        "ml-1m-ncf": "recbench.data.catalog.published:ml_1m_ncf",
        "douban": "recbench.data.catalog.published:douban",
        "flixster": "recbench.data.catalog.published:flixster",
        "yahoo-music": "recbench.data.catalog.published:yahoo_music",
        "synthetic": "recbench.data.catalog.synthetic:synthetic",
        "toy": "recbench.data.catalog.named:toy",
    },
    defaults={
        "amazon-beauty": "recbench.data.catalog.sequential:amazon_beauty",
        "amazon-sports": "recbench.data.catalog.sequential:amazon_sports",
        "amazon-toys": "recbench.data.catalog.sequential:amazon_toys",
        "ml-1m-sasrec": "recbench.data.catalog.sequential:ml_1m_sasrec",
    },
)

splits = Registry(
    "split kind",
    "recbench.splits",
    {
        "random": "recbench.data.splits.kinds:Random",
        "kfold": "recbench.data.splits.kinds:KFold",
        "temporal": "recbench.data.splits.temporal:Temporal",
        "leave-out": "recbench.data.splits.leave_out:LeaveOut",
        "per-user": "recbench.data.splits.per_user:PerUser",
        "held-out-users": "recbench.data.splits.held_out_users:HeldOutUsers",
        "cold-item": "recbench.data.splits.cold:ColdItem",
        "cold-user": "recbench.data.splits.cold:ColdUser",
        "given": "recbench.data.splits.kinds:Given",
        "none": "recbench.data.splits.kinds:NoSplit",
    },
    defaults={"next-item": "recbench.data.splits.next_item:NextItem"},
)

metrics = Registry(
    "metric",
    "recbench.metrics",
    {
        "rmse": "recbench.evaluation.metrics:RMSE",
        "mae": "recbench.evaluation.metrics:MAE",
        "precision": "recbench.evaluation.metrics:Precision",
        "recall": "recbench.evaluation.metrics:Recall",
        "ndcg": "recbench.evaluation.metrics:NDCG",
        "map": "recbench.evaluation.metrics:MAP",
        "mrr": "recbench.evaluation.metrics:MRR",
        "hit_rate": "recbench.evaluation.metrics:HitRate",
        "coverage": "recbench.evaluation.metrics:Coverage",
        "popularity": "recbench.evaluation.metrics:MeanPopularity",
    },
    defaults={
        "novelty": "recbench.evaluation.beyond_accuracy:Novelty",
        "tail_share": "recbench.evaluation.beyond_accuracy:TailShare",
        "gini": "recbench.evaluation.beyond_accuracy:Gini",
        "diversity": "recbench.evaluation.diversity:Diversity",
    },
)
