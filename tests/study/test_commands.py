import subprocess
import sys

import pytest


def test_help_does_not_import_the_numeric_stack():
    code = (
        "import sys\nfrom recbench.cli import main\ntry:\n    main()\nexcept SystemExit:\n"
        "    print({'numpy', 'pandas', 'numba', 'dask', 'scipy'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True)
    assert "recommend" in done.stdout and done.stdout.endswith("set()\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "lastfn"], "did you mean 'lastfm'"),
        (["run", "absent.csv"], "does not exist"),
        (["run", "--memory", "1000"], "600M"),
        (["report", "cache"], "manifest.json"),
    ],
)
@pytest.mark.slow
def test_bad_input_gets_one_line_and_status_2(folder, command, arguments, message):
    refused = command(*arguments)
    assert refused.returncode == 2
    assert len(refused.stderr.splitlines()) == 1 and message in refused.stderr
    assert not (folder / "out").exists()


@pytest.mark.slow
def test_a_run_prints_its_table_and_report_rebuilds_it(folder, study, command):
    label = "[bold]=../日本_%"
    done = command("run", study(f'[[runs]]\nmodel = "ssvd"\nlabel = "{label}"'))
    assert done.returncode == 0, done.stderr
    assert label in done.stdout and label in done.stderr and "RMSE" in done.stdout
    assert "blocks stored" not in done.stdout  # each of its stores is one block
    tables = {path: path.read_bytes() for path in (folder / "out/tables").iterdir()}
    for path in tables:
        path.unlink()
    assert command("report", "out").returncode == 0
    assert {path: path.read_bytes() for path in tables} == tables
    assert "5 stores" in command("cache", "info").stdout
    command("cache", "clear")
    assert not [path for path in (folder / "cache").rglob("*") if path.is_file()]


@pytest.mark.slow
def test_list_shows_names_and_parameters(command):
    listed = command("list").stdout
    assert all(name in listed for name in ("ssvd-residual", "vectorized", "cold-item", "toy"))
    assert "user_bandwidth = 0.33" in command("list", "ssvd").stdout


@pytest.mark.slow
def test_split_prints_the_notes_on_the_data_that_run_prints(folder, command):
    rows = [f"{user},{item},{item}" for user in ("7", "07", "8") for item in (1, 2, 3)]
    (folder / "stars.csv").write_text("\n".join(["user,item,rating", *rows]))
    notes = command("split", "stars.csv", "--out", "splits").stderr
    assert "value = 'rating'" in notes and "'07'" in notes
    assert command("run", "stars.csv", "--dry-run").stderr.startswith(notes)
