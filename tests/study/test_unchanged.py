"""The short cut of a finished run is taken only when nothing at all has changed."""

import os
from pathlib import Path

import pytest

from recbench.cli.unchanged import Stamp

STUDY = 'data = { ratings = "rows.csv", item_tags = [{ path = "parts" }] }\n'
FILES = ["study.toml", "rows.csv", "parts/a", "data/lastfm/a", "out/runs/a/fit", "out/report.html"]


def stamp(options=()):
    return Stamp("study.toml", Path("out"), Path("data"), options)


@pytest.fixture
def finished(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in map(Path, [*FILES, "out/.recbench/lock"]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(STUDY)
        os.utime(path, (0, 0))
    stamp().save()
    assert stamp().is_current()


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "change", [Path.unlink, lambda path: path.write_text(STUDY.replace("= {", "={ "))]
)
def test_any_file_that_changes_is_noticed(finished, name, change):
    change(Path(name))
    assert not stamp().is_current()


def test_other_options_and_new_files_are_noticed(finished):
    assert not stamp(["--only", "mf"]).is_current()
    Path("parts/b").touch()
    assert not stamp().is_current()


def test_an_input_that_changes_during_the_run_counts_as_changed(finished):
    before = stamp()
    Path("rows.csv").write_text("more")
    before.save()
    assert not stamp().is_current()


@pytest.mark.parametrize("line", ['plugins = ["mine.py"]', 'x = "{split}.csv"', "not TOML"])
def test_unknown_inputs_leave_no_short_cut(finished, line):
    Path("study.toml").write_text(STUDY + line)
    stamp().save()
    assert not stamp().is_current()


def test_outputs_are_checked_below_a_folder_called_like_the_private_one(finished):
    out = Path("out").rename(".recbench").absolute()
    Stamp("study.toml", out, Path("data"), ()).save()
    assert Stamp("study.toml", out, Path("data"), ()).is_current()
    (out / "runs/a/fit").unlink()
    assert not Stamp("study.toml", out, Path("data"), ()).is_current()


@pytest.mark.parametrize(("study", "out"), [("demo", "demo"), ("named.toml", "paper")])
def test_the_output_folder_may_have_the_studys_name(finished, study, out):
    Path("named.toml").write_text('name = "paper"\n' + STUDY)
    before = Stamp(study, Path(out), Path("data"), ())
    Path("out").rename(out)
    before.save()
    assert Stamp(study, Path(out), Path("data"), ()).is_current()
    Path(out, "report.html").unlink()
    assert not Stamp(study, Path(out), Path("data"), ()).is_current()


@pytest.mark.slow
def test_the_command_prints_the_same_table_and_refits_after_an_edit(folder, study, command):
    path = study('[[runs]]\nmodel = "global-mean"')
    first, again = command("run", path), command("run", path)
    assert "Nothing has changed" in again.stderr and again.stdout == first.stdout
    assert "[1/1]" in command("run", path, "--fresh").stderr
    assert "[1/1] user-mean" in command("run", study('[[runs]]\nmodel = "user-mean"')).stderr
