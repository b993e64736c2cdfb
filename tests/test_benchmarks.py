"""Every asv case runs once at a small size. Nothing here depends on how long it takes."""

import importlib
import inspect
import math
import os
from importlib.util import find_spec
from itertools import product

import pytest

from benchmarks.processes import recbench_command

os.environ["RECBENCH_BENCH_SMALL"] = "1"

MODULES = ["stages", "fits", "tracked", "next_item.counting", "networks.epochs"]
SUITES = [
    suite
    for module in (importlib.import_module(f"benchmarks.{name}") for name in MODULES)
    for name, suite in inspect.getmembers(module, inspect.isclass)
    if suite.__module__ == module.__name__ and hasattr(suite, "params")
]
HAS_PEERS = all(map(find_spec, ("surprise", "cmfrec", "implicit", "similaripy", "irspack", "myfm")))
AGAINST_PEERS = (
    "ToRMSE",
    "ToNDCG",
    "BPRToNDCG",
    "ItemKNN",
    "RP3Beta",
    "RP3BetaWithIrspack",
    "ImplicitALS",
    "Bayes",
)


@pytest.mark.slow
@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.__name__)
def test_each_case_runs(suite):
    if suite.__name__ in AGAINST_PEERS and not HAS_PEERS:
        pytest.skip("the peers are not installed")
    if suite.__name__ == "Commands":
        pytest.skip("it has no small size")
    if suite.__name__ == "Jobs":
        pytest.importorskip("distributed")
    if suite.__name__ == "Epochs":
        pytest.importorskip("torch")
    case = suite()
    cached = [case.setup_cache()] if hasattr(case, "setup_cache") else []
    names = [name for name in dir(case) if name.startswith(("time_", "peakmem_", "track_"))]
    assert names
    for name, params in product(names, product(*case.params)):
        if not cached:
            case.setup(*params)
        value = getattr(case, name)(*cached, *params)
        if not cached:
            case.teardown(*params)
        if name.startswith("track_"):
            assert not math.isnan(value) and value >= 0, params
    if suite.__name__ == "SSVD":  # the peer must do the same work
        assert cached[0]["svd RMSE"] == pytest.approx(cached[0]["peer RMSE"], abs=0.003)
    if suite.__name__ in ("GFCF", "EASE"):
        assert cached[0]["share of lists in common"] > 0.98


def test_a_commands_peak_is_not_that_of_the_process_that_measures_it(tmp_path):
    ballast = b"x" * 300 * 2**20
    peak = recbench_command(["--version"], tmp_path).peak_mib
    assert 0 < peak < len(ballast) / 2**20 / 2
