"""Every asv case runs once at a small size. Nothing here depends on how long it takes."""

import importlib
import inspect
import math
import os
import pkgutil
from itertools import product

import numpy as np
import pytest

os.environ["RECBENCH_BENCH_SMALL"] = "1"
os.environ.pop("RECBENCH_PEERS", None)

import benchmarks
from benchmarks import page
from benchmarks.cases import LASTFM, fresh_context, scores, split, top_lists
from benchmarks.processes import recbench_command
from benchmarks.races.ndcg import K, ndcg
from recbench import registry

# As asv finds them.
MODULES = [
    importlib.import_module(found.name)
    for found in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")
]
SUITES = [
    suite
    for module in MODULES
    for _, suite in inspect.getmembers(module, inspect.isclass)
    if suite.__module__ == module.__name__ and hasattr(suite, "params")
]


@pytest.mark.slow
@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.__name__)
def test_each_case_runs(suite):
    if suite.__name__ == "Epochs":
        pytest.importorskip("torch")
    case = suite()
    cached = [case.setup_cache()] if hasattr(case, "setup_cache") else []
    if cached == [{}]:
        pytest.skip("it needs a peer or the real data")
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
        assert cached[0]["share in common"] > 0.98


def test_every_case_is_in_one_part_and_has_a_name_of_its_own():
    assert {suite.__module__.split(".")[1] for suite in SUITES} == {"quick", "races", "large"}
    assert len({suite.__name__ for suite in SUITES}) == len(SUITES)


def test_the_races_score_lists_as_a_study_does():
    train, test = split(LASTFM)
    with fresh_context() as context:
        predictor = registry.models.get("rp3beta")().fit(train, context)
        lists = top_lists(predictor, train, context, K)
    assert ndcg(lists, test) == pytest.approx(scores(predictor, train, test, [K])[f"ndcg@{K}"])
    assert ndcg(np.full_like(lists, -1), test) == 0


def test_the_page_prints_a_figure_as_its_name_says_and_refuses_a_gap():
    figures = {("A", "seconds"): 0.0371, ("A", "peer seconds"): 9.96, ("A", "speed-up"): 2.04}
    template = "{A: seconds}, {A: peer seconds}, {A: speed-up}"
    assert page.filled(template, figures) == "37 ms, 10 s, 2.0×"
    with pytest.raises(ValueError, match="A: speed-up"):
        page.filled(template, figures | {("A", "speed-up"): math.nan})


def test_the_manuals_page_is_the_kept_runs():
    assert page.PAGE.read_text("utf-8") == page.page()


def test_a_commands_peak_is_not_that_of_the_process_that_measures_it(tmp_path):
    ballast = b"x" * 300 * 2**20
    peak = recbench_command(["--version"], tmp_path).peak_mib
    assert 0 < peak < len(ballast) / 2**20 / 2
