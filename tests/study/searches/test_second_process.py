"""A bare file's fits, which a second process shares unasked."""

import time

import pandas as pd
import psutil
import pytest

import recbench
from recbench.study.listener import Listener
from recbench.study.running import second_process

pytestmark = pytest.mark.usefixtures("no_report")
ONLY = ["item-mean", "baseline", "rp3beta"]


@pytest.fixture
def run(folder, monkeypatch):
    monkeypatch.setattr("recbench.study.running.jobs._RATINGS_FOR_TWO", range(10**6))
    return lambda **options: recbench.run(
        "plays.tsv", **{"only": ONLY, "workers": 2, "memory": "3G"} | options
    )


class WaitsForTheOther(Listener):
    """Holds this process at its first fit, until the other has asked for so many."""

    def __init__(self, monkeypatch, jobs, kill):
        self.jobs, self.asked, plain = jobs, 0, second_process._SecondProcess.do

        def do(process, task, job):
            self.asked += 1
            if kill and self.asked == jobs:
                process.kill()
            return plain(process, task, job)

        monkeypatch.setattr(second_process._SecondProcess, "do", do)

    def working(self, text):
        deadline = time.monotonic() + 200
        while text.endswith("preparing") and self.asked < self.jobs:
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.mark.slow
def test_two_processes_give_the_result_of_one_though_the_second_is_killed(run, monkeypatch):
    children = set(psutil.Process().children())
    found = run(out="two", listener=WaitsForTheOther(monkeypatch, 3, kill=True))
    assert set(psutil.Process().children()) <= children
    wanted = run(jobs=1)
    costs = [name for name in found if name.endswith(("_seconds", "_mib", "cpu", "threads"))]
    pd.testing.assert_frame_equal(
        *(t.drop(columns=costs) for t in (found, wanted)), check_exact=True
    )
    fits = recbench.load_results("two").fits
    kinds = sorted((fit.shared, fit.threads, "2 jobs" in fit.cpu) for fit in fits)
    assert kinds == [(False, 2, False)] + [(True, 1, True)] * 8  # the one that it had is made alone
    assert found["peak_mib"].max() < psutil.Process().memory_info().rss / 2**20 + 100
    model = recbench.load_model(f"two/runs/{fits[-1].run}")
    assert len(model.recommend(model.users.ids[0]).items)


@pytest.mark.parametrize("options", [{"workers": 1}, {"memory": "1G"}, {"only": "baseline"}])
def test_none_is_started_without_a_core_the_memory_or_the_work_for_it(run, monkeypatch, options):
    monkeypatch.delattr(second_process, "_SecondProcess")
    only = {"only": ["global-mean", "user-mean", "item-mean"]}
    assert not run(**only | options)["cpu"].str.contains("shared").any()
