from contextlib import suppress

import numpy as np
import pytest

import recbench
from recbench import registry
from recbench.common import source_code
from recbench.study.file.source import find_study
from recbench.study.listener import Listener
from recbench.study.planning.resources import Resources
from recbench.study.planning.study_plan import plan_study

pytestmark = pytest.mark.usefixtures("no_report")

OURS = [name for name, home in registry.models._built_in.items() if ".peers." not in home]
EVERY_MODEL = "[stop]\nmax_steps = 3\n[evaluate]\nk = [5]\n" + "".join(
    f'[[runs]]\nmodel = "{name}"\n' + "params = { steps = 5 }\n" * (name == "mf-bayes")
    for name in OURS
)
PLUGIN = """
import numpy as np
import recbench

@recbench.registry.models.register("constant")
class Constant(recbench.Model):
    value: float = 1.0

    def fit(self, train, context):
        return recbench.FactorPredictor.of_offsets(self.value, *map(np.zeros, train.shape))

@recbench.registry.metrics.register("bias")
class Bias(recbench.ErrorMetric):
    def per_row(self, value, prediction):
        return prediction - value
"""


def planned(path, **options):
    return plan_study(find_study(path), Resources.of(**options), (), Listener())


@pytest.mark.slow
def test_every_model_gives_the_same_result_in_another_process(study, plugin, register):
    pytest.importorskip("distributed")
    plugin(PLUGIN)
    cell = {"__name__": "__main__"}  # as in a notebook
    exec(PLUGIN.replace("@recbench", "# "), cell)
    register("from-notebook", cell["Constant"])
    runs = EVERY_MODEL.replace("[evaluate]", '[evaluate]\nmetrics = ["bias"]')
    runs += '[[runs]]\nmodel = "constant"\ntune = { value = [1, 5] }\n'
    path = study(runs + '[[runs]]\nmodel = "from-notebook"', top='plugins = ["mine.py"]')
    recbench.run(path, out="here", workers=1, memory="3G")
    recbench.run(path, out="there", workers=2, memory="3G", jobs=2, cache="theirs")
    here, there = (recbench.load_results(out).fits for out in ("here", "there"))
    assert len(here) == len(OURS) + 2 and all("ndcg@5" in fit.scores for fit in here)
    assert all(fit.shared for fit in there)
    assert [fit.scores for fit in there] == [fit.scores for fit in here]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "refitted"),
    [
        ("models.item_item.rp3beta", {"rp3beta"}),
        ("models.item_item.ease", {"ease"}),
        ("models.factor.mf", {"mf"}),
        ("models.baselines.popularity", {"popularity"}),
        ("models.ssvd.smoothing_kernels", {"ssvd", "ssvd-residual", "ssvd-dai", "smoother"}),
        ("predictors.knn", {"item-knn"}),
        ("solvers.sgd", {"mf-bpr"}),
        ("evaluation.metrics", {"mf-residual", "ssvd-residual", "ssvd-dai"}),  # which tune
        ("neighbors.top_k", set(OURS)),
        ("report.build", set()),
    ],
)
def test_an_edit_refits_what_uses_that_code_and_nothing_else(study, monkeypatch, module, refitted):
    path, read = study(EVERY_MODEL), source_code._source

    def keys():
        source_code.code_digest.cache_clear()
        return {(fit.plan.label, fit.key) for fit in planned(path).fits}

    before = keys()
    with monkeypatch.context() as patch:
        edit = {f"recbench.{module}": read(f"recbench.{module}") + b"EDITED = 1"}
        patch.setattr(source_code, "_source", lambda name: edit.get(name) or read(name))
        after = keys()
    source_code.code_digest.cache_clear()
    assert {label for label, _ in after - before} == refitted


def test_a_fit_cannot_change_what_later_fits_get(study, register):
    class Careless(recbench.Model):
        def fit(self, train, context):
            train.matrix(train.rows.value).data *= 3
            with suppress(ValueError):
                np.add.at(train.rows.value, [0, 1, 2], 50)
            return recbench.FactorPredictor.of_offsets(0, *map(np.zeros, train.shape))

    register("careless", Careless)
    baseline = '[[runs]]\nmodel = "baseline"\n'
    after = recbench.run(study('[[runs]]\nmodel = "careless"\n' + baseline))
    assert after["status"].tolist() == ["converged"] * 2
    assert after["rmse"][1] == recbench.run(study(baseline))["rmse"][0]
    assert "clipped" in after["notes"][0]


def test_the_shared_layers_know_no_particular_model():
    root = source_code._ROOT
    for layer in ("study", "blocks", "solvers", "evaluation"):
        for file in set((root / layer).rglob("*.py")) - {root / "study/file/automatic.py"}:
            text = file.read_text("utf-8").lower()
            assert not [word for word in ("ssvd", "smooth", "bandwidth") if word in text], file
