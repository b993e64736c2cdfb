"""A plug-in may import the files beside it, and its fits follow exactly those."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import recbench
from recbench.study.file.plugins import Plugin

pytestmark = pytest.mark.usefixtures("no_report", "plugin")

MODEL = '''"""A model."""
import numpy as np
import recbench
{top}
@recbench.registry.models.register("{name}")
class Mine(recbench.Model):
    def fit(self, train, context):
        {inside}
        return recbench.FactorPredictor.of_offsets({level}, *map(np.zeros, train.shape))
'''
FILES = {
    "net.py": "from parts.inner import LEVEL\n",
    "parts/__init__.py": "",
    "parts/inner.py": "from .deep.level import LEVEL\n",
    "parts/deep/level.py": "LEVEL = 3\n",
    "parts/unused.py": "",
    "unrelated.py": "raise SystemExit\n",
}
IMPORTS = {
    "module": ("import net", "pass", "net.LEVEL"),
    "name": ("from net import LEVEL", "pass", "LEVEL"),
    "package": ("import parts.inner", "pass", "parts.inner.LEVEL"),
    "submodule": ("from parts import inner as other", "pass", "other.LEVEL"),
    "relative": ("from . import net", "pass", "net.LEVEL"),
    "lazy": ("", "import parts.deep.level as level", "level.LEVEL"),
    "importlib": ("import importlib.util", "pass", "importlib.import_module('net').LEVEL"),
}
OWN_PREDICTOR = """import numpy as np
import recbench
from net import LEVEL

class Level(recbench.Predictor):
    def __init__(self, n_items):
        self.n_items = n_items
    def predict(self, users, items):
        return np.full(len(users), float(LEVEL))
    def to_arrays(self):
        return {"n_items": self.n_items}
    @classmethod
    def from_arrays(cls, arrays):
        return cls(**arrays)
"""
STORE = """import numpy as np
import recbench

def block(rows, columns):
    import net
    return np.full((rows.stop - rows.start, columns.stop - columns.start), net.LEVEL, "float32")

@recbench.registry.models.register("mine")
class Mine(recbench.Model):
    predicts_ratings = False
    def fit(self, train, context):
        weights = context.workspace.matrix("level", (train.shape[1],) * 2, block)
        return recbench.ItemItemPredictor(train.matrix(), weights)
"""


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def model_file(top, inside, level, name="mine"):
    return MODEL.format(top=top, inside=inside, level=level, name=name)


@pytest.fixture
def path(study):
    write("code", FILES)
    runs = '[evaluate]\nclip = false\n[[runs]]\nmodel = "mine"'
    return study(runs, top='plugins = ["code/mine.py"]')


def level_of(path, run="mine-seed0", **options):
    recbench.run(path, out="out", **options)
    (level,) = set(recbench.load_results("out").table(run, "predictions")["prediction"])
    return level


def would_refit(path):
    return len(recbench.run(path, out="out", dry_run=True)) > 0


@pytest.mark.parametrize(
    "way", [pytest.param(way, marks=[pytest.mark.slow] * (way != "lazy")) for way in IMPORTS]
)
def test_an_edit_to_a_file_that_it_uses_refits_and_no_other_does(path, way):
    write("code", {"mine.py": model_file(*IMPORTS[way])})
    assert level_of(path) == 3
    write("code", {"unrelated.py": "x = 1", "parts/unused.py": "x = 1", "new.py": ""})
    write("code", {"parts/deep/level.py": '"""The level."""\n\nLEVEL = (3)  # a comment\n'})
    write("code", {"mine.py": model_file(*IMPORTS[way]).replace("A model.", "The model.")})
    assert not would_refit(path)
    write("code", {"parts/deep/level.py": "LEVEL = 4\n"})
    assert level_of(path) == 4


@pytest.mark.parametrize("name", ["f'parts.{\"inner\"}'", "'ten'[::-1]"])
def test_a_name_that_is_computed_covers_all_that_it_could_be(path, name):
    imports = "from importlib import import_module", "pass", f"import_module({name}).LEVEL"
    write("code", {"mine.py": model_file(*imports)})
    assert level_of(path) == 3
    write("code", {"parts/deep/level.py": "LEVEL = 4\n"})
    assert level_of(path) == 4


def test_two_plugins_each_have_their_own_files(study):
    for name, level in (("a", 1), ("b", 2)):
        source = model_file("", "import net", "net.LEVEL", name)
        write(name, FILES | {"mine.py": source, "parts/deep/level.py": f"LEVEL = {level}"})
    runs = '[evaluate]\nclip = false\n[[runs]]\nmodel = "a"\n[[runs]]\nmodel = "b"'
    path = study(runs, top='plugins = ["a/mine.py", "b/mine.py"]')
    assert (level_of(path, "a-seed0"), level_of(path, "b-seed0")) == (1, 2)
    assert "net" not in sys.modules


def test_libraries_keep_their_names(study):
    source = model_file("import json, scipy.sparse, pandas", "pandas.NA", "json.loads('2')")
    write(".", {"scipy.py": source, "json.py": "", "pandas/notes.txt": "", "recbench.py": ""})
    runs = '[evaluate]\nclip = false\n[[runs]]\nmodel = "mine"'
    assert level_of(study(runs, top='plugins = ["scipy.py"]')) == 2


def test_own_code_elsewhere_on_the_path_refits_too(path, monkeypatch):
    write("lab", {"lab_tools.py": "import lab_levels, library", "lab_levels.py": "LEVEL = 3"})
    write("lab", {"library/__init__.py": "", "library-1.dist-info/RECORD": "library/__init__.py,,"})
    monkeypatch.syspath_prepend(Path("lab").absolute())
    write("code", {"mine.py": model_file("import lab_tools", "pass", "lab_tools.lab_levels.LEVEL")})
    assert level_of(path) == 3
    write("lab", {"library/__init__.py": "installed = 'and so not followed'"})
    assert not would_refit(path)
    write("lab", {"lab_levels.py": "LEVEL = 40"})
    assert would_refit(path)


def test_a_notebooks_class_follows_the_modules_that_it_uses(study, monkeypatch):
    write("lab", {"cell_level.py": "LEVEL = 3"})
    monkeypatch.syspath_prepend(Path("lab").absolute())
    exec(model_file("import cell_level", "pass", "cell_level.LEVEL"), {"__name__": "notebook"})
    path = study('[evaluate]\nclip = false\n[[runs]]\nmodel = "mine"')
    assert level_of(path) == 3 and not would_refit(path)
    write("lab", {"cell_level.py": "LEVEL = 40"})
    assert would_refit(path)


def test_a_store_is_built_again_after_an_edit_to_a_file_that_its_function_uses(path):
    write("code", {"mine.py": STORE})
    for level in (3, 4):
        write("code", {"net.py": f"LEVEL = {level}"})
        recbench.run(path, out="out")
        assert (recbench.load_model("out/runs/mine-seed0").predictor.weights == level).all()


def test_a_missing_file_is_named(path):
    write("code", {"mine.py": model_file("import parts.absent", "pass", "0")})
    with pytest.raises(recbench.InputError, match=r"No module named 'parts\.absent'"):
        recbench.run(path)


@pytest.mark.slow
def test_it_runs_in_a_process_that_cannot_read_its_files(path):
    write("code", {"mine.py": "def level():\n    import net\n    return net.LEVEL"})
    sent = pickle.dumps(Plugin.read(Path("code/mine.py")))
    shutil.rmtree("code")
    code = "import pickle, sys; p = pickle.load(sys.stdin.buffer); p.run()"
    code += "; print(sys.modules[p.module].level())"
    assert subprocess.check_output([sys.executable, "-c", code], input=sent).strip() == b"3"


@pytest.mark.slow
def test_jobs_run_the_files_as_they_were_when_the_study_began(path):
    leave = f"if os.getpid() == {os.getpid()}: shutil.rmtree('code', ignore_errors=True)"
    source = model_file(f"import os, shutil\n{leave}", "import net", "net.LEVEL")
    write("code", {"mine.py": source})
    path.write_text(path.read_text() + "\n[split]\nseeds = [0, 1]")
    assert level_of(path, jobs=2) == 3


@pytest.mark.slow
def test_a_predictor_from_a_lazily_imported_file_reopens_after_a_move(path, command):
    source = model_file("", "import level; return level.Level(train.shape[1])", "0")
    write("code", {"mine.py": source, "level.py": OWN_PREDICTOR})
    assert level_of(path) == 3
    Path("code").rename("moved")
    asked = "recommend", "out/runs/mine-seed0", "--user", "1", "--json"
    assert "'mine.py'" in command(*asked).stderr
    served = command(*asked, "--plugin", "moved/mine.py")
    assert {row["score"] for row in json.loads(served.stdout)} == {3}


@pytest.mark.slow
def test_a_clusters_workers_get_the_files_for_blocks_and_for_whole_fits(path):
    distributed = pytest.importorskip("distributed")
    leave = f"import os, shutil\nif os.getpid() == {os.getpid()}: shutil.rmtree('code')\n"
    # The blocks of a model that needs disk are spread over the workers.
    stored = STORE + "    def needs(self, train, plan): return recbench.Needs(disk={'a': 1e6})"
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(1, threads_per_worker=2, **local) as cluster:
        write("code", {"mine.py": leave + stored, "net.py": "LEVEL = 5"})
        recbench.run(path, out="out", scheduler=cluster.scheduler_address)
        assert (recbench.load_model("out/runs/mine-seed0").predictor.weights == 5).all()
        whole = model_file(leave, "import net", "net.LEVEL")
        write("code", {"mine.py": whole, "net.py": "LEVEL = 6"})
        assert level_of(path, scheduler=cluster.scheduler_address) == 6
