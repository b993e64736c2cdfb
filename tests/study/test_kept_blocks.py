"""How often sSVD reads its stores, and what it leaves in memory."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from recbench.blocks import chunks
from recbench.blocks.memory import MIB, MemoryPlan
from recbench.data.training import training_of
from recbench.models.model import Context, Search
from recbench.models.ssvd.residual import ResidualSSVD
from recbench.models.ssvd.ssvd import SSVD
from recbench.solvers import dense
from recbench.solvers.als import ALS
from recbench.study.file.source import find_study
from recbench.study.planning.estimate import check_memory
from recbench.study.planning.resources import resident_limit
from recbench.study.planning.runs import plan_runs
from recbench.study.training.trainer import SolverPlan, Trainer
from tests.support import workspace

STUDY = {
    "data": {"name": "synthetic", "options": {"scale": 0.02}},
    "runs": [{"model": "ssvd"}, {"model": "ease"}],
}


@pytest.fixture(scope="module")
def train():
    study = find_study(STUDY)
    dataset = study.load(None, 2**30, 1)
    return training_of(dataset, study.split_kind.make(dataset)[0])


def test_only_a_factorised_store_stays_in_memory_and_only_within_the_budget(train):
    (ssvd, ease), plan = plan_runs(find_study(STUDY).spec, Path()), MemoryPlan(700 * MIB)
    assert 0 < resident_limit(ssvd, train, plan) < plan.budget - check_memory([ssvd], train, plan)
    assert resident_limit(ease, train, plan) == 0
    assert resident_limit(ssvd, train, replace(plan, budget=400 * MIB)) == 0


def test_a_fit_with_room_reads_no_file_and_leaves_nothing_behind(train):
    def fit(room):
        with workspace(128) as space, patch.object(chunks, "decode", wraps=chunks.decode) as load:
            space.block_memory.limit = room
            fitter = Trainer(SSVD(), train, Context(0, space.engine, space))
            predictor = fitter.fit(SolverPlan("als", ALS())).predictor
            assert (
                space.block_memory.used
                == fitter.prepared.problem.store.chunks.resident.bytes
                <= room
            )
            del fitter
            assert space.block_memory.used == 0
        return predictor.score_users(np.arange(5)), load.call_count

    (roomy, no_reads), (tight, reads) = fit(2**28), fit(2**16)
    assert (roomy == tight).all()
    assert no_reads == 0 < reads


def test_the_default_reg_costs_a_trial_no_pass(train):
    def trial(**params):
        spy = patch.object(dense, "both_products", wraps=dense.both_products)
        with workspace(128) as space, spy as passes:
            context = Context(0, space.engine, space, Search({}))
            predictor = ResidualSSVD(rank=5, **params).fit_trial(train, context)
        return predictor.score_users(np.arange(5)), passes.call_count

    with workspace(128) as space:
        prepared = ResidualSSVD(reg_ratio=0.2).prepare(train, Context(0, space.engine, space))
    (by_ratio, passes), (given, fewest) = trial(reg_ratio=0.2), trial(reg=prepared.problem.reg)
    assert passes == fewest
    np.testing.assert_allclose(by_ratio, given, atol=1e-3)
