"""Out-of-core benchmarks for recommender research.

The public names load on first use, so that the command line starts without the numeric stack.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbench.common.garbage import without_full_collections

__version__ = "0.3.0"

_HOMES = {
    "api": ("describe", "export_splits", "load_results", "matrices", "run", "write_report"),
    "data.sequences": ("Sequences",),
    "data.training": ("Training",),
    "audit.check": ("check",),
    "common.errors": ("InputError", "RunError"),
    "evaluation.metrics": ("ErrorMetric", "RankingMetric"),
    "models.factor.model": ("FactorModel", "Prepared"),
    "models.model": ("Context", "Model", "Needs"),
    "models.networks.torch_model": ("TorchModel",),
    "predictors.factor": ("FactorPredictor",),
    "predictors.item_item": ("ItemItemPredictor",),
    "predictors.network_batch": ("Batch",),
    "predictors.predictor": ("Predictor",),
    "solvers.solver": ("Progress", "Solver"),
    "study.refit": ("refit",),
    "study.reopen": ("load_model",),
    "study.single_fit": ("fit",),
}

if TYPE_CHECKING:
    from recbench import registry
    from recbench.api import describe, export_splits, load_results, matrices, run, write_report
    from recbench.audit.check import check
    from recbench.common.errors import InputError, RunError
    from recbench.data.sequences import Sequences
    from recbench.data.training import Training
    from recbench.evaluation.metrics import ErrorMetric, RankingMetric
    from recbench.models.factor.model import FactorModel, Prepared
    from recbench.models.model import Context, Model, Needs
    from recbench.models.networks.torch_model import TorchModel
    from recbench.predictors.factor import FactorPredictor
    from recbench.predictors.item_item import ItemItemPredictor
    from recbench.predictors.network_batch import Batch
    from recbench.predictors.predictor import Predictor
    from recbench.solvers.solver import Progress, Solver
    from recbench.study.refit import refit
    from recbench.study.reopen import load_model
    from recbench.study.single_fit import fit

__all__ = [
    "Batch",
    "Context",
    "ErrorMetric",
    "FactorModel",
    "FactorPredictor",
    "InputError",
    "ItemItemPredictor",
    "Model",
    "Needs",
    "Predictor",
    "Prepared",
    "Progress",
    "RankingMetric",
    "RunError",
    "Sequences",
    "Solver",
    "TorchModel",
    "Training",
    "check",
    "describe",
    "export_splits",
    "fit",
    "load_model",
    "load_results",
    "matrices",
    "refit",
    "registry",
    "run",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name == "registry":
        return import_module("recbench.registry")
    for home, names in _HOMES.items():
        if name in names:
            if name in ("fit", "load_model"):  # they call few of the kernels that they import
                import_module("recbench.common.compiled").defer_kernels()
            with without_full_collections():
                return getattr(import_module(f"recbench.{home}"), name)
    raise AttributeError(f"module 'recbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    """For a notebook's completion."""
    return sorted({*globals(), *__all__})
