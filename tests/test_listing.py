import os
import subprocess
import sys

import pytest

from recbench import registry
from recbench.cli import summaries

PLUGIN = '''
import recbench

@recbench.registry.models.register("mine")
class Mine(recbench.Model):
    """My \\x1b[2J own."""

    depth: int = 3
'''


def listed(*arguments, cwd=None):
    code = (
        "import sys\nfrom recbench.cli import main\ntry:\n    main()\nfinally:\n"
        "    print('numpy' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "list", *arguments],
        capture_output=True, text=True, cwd=cwd, env=os.environ | {"COLUMNS": "200"},
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_list_needs_no_numeric_library():
    assert listed().endswith("False\n")


@pytest.mark.parametrize("kind", ["models", "solvers", "datasets", "splits", "metrics"])
def test_the_source_says_what_the_code_does(kind, monkeypatch):
    monkeypatch.setattr(summaries, "find_spec", lambda library: None)
    entries = getattr(registry, kind)
    for name in filter(entries.is_built_in, entries.names()):
        entry = entries.get(name)
        note = " (not installed)" * bool(getattr(entry, "requires", ()))
        assert summaries.summary(entries, name) == entry.__doc__.splitlines()[0] + note


@pytest.mark.slow
def test_a_studys_plugins_are_listed(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "study.toml").write_text('plugins = ["mine.py"]\ndata = { name = "toy" }')
    assert "My \\x1b[2J own. (plug-in)" in listed("study.toml", cwd=tmp_path)
    assert "depth = 3" in listed("mine", "--plugin", "mine.py", cwd=tmp_path)
