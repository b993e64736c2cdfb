"""Each fault is really caused, in a forked child."""

import itertools
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from recbench.common.errors import InputError, RunError
from recbench.saved.fits import find_fit, save_fit
from recbench.saved.folder import FitFolder
from recbench.saved.output import Output
from recbench.saved.records import FitTables
from recbench.saved.results import load_results
from recbench.serving.export import export_table

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

RUN = "mf-als-seed0"
CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir"}


def in_child(work):
    """The child's exit status: 0 if `work` returned, 1 if it raised, or minus its signal."""
    if (child := os.fork()) == 0:
        try:
            work()
            os._exit(0)
        except BaseException as error:
            print(repr(error), file=sys.stderr, flush=True)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def signal_before_change(number, sent):
    """Have this process signalled just before its n-th change to the file system."""
    changes = itertools.count()

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in CHANGES) and next(changes) == number:
            signal.raise_signal(sent)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(hook)


def visible_files(out):
    files = (path for path in out.rglob("*") if path.is_file() and ".recbench" not in path.parts)
    return {str(path.relative_to(out)): path.read_bytes() for path in files}


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_refit_stopped_at_any_point_leaves_one_whole_fit(tmp_path, run_dir, make_record, sent):
    (run_dir / "notes.txt").write_text("mine")
    old = run_dir.parent.parent
    tables = FitTables(trace=pd.DataFrame({"step": [7]}), trials=pd.DataFrame({"trial": [7]}))

    def refit(out):
        with Output(out) as output:
            save_fit(output, make_record(key="k2"), tables, None)

    new = shutil.copytree(old, tmp_path / "new")
    refit(new)
    wholes = {"k1": visible_files(old), "k2": visible_files(new)}
    keys = []
    for point in itertools.count():
        out = shutil.copytree(old, tmp_path / f"stopped{point}")
        status = in_child(lambda: (signal_before_change(point, sent), refit(out)))  # noqa: B023
        keys.append(find_fit(out, RUN, None).key)
        steps = FitFolder(out / "runs" / RUN).table("trace")["step"].tolist()
        assert steps == {"k1": [0, 1], "k2": [7]}[keys[-1]]
        with Output(out):
            assert visible_files(out) == wholes[find_fit(out, RUN, None).key]
        refit(out)
        assert visible_files(out) == wholes["k2"]
        if status == 0:
            break
    assert keys == sorted(keys)
    assert min(keys.count("k1"), keys.count("k2")) > 5


def test_a_file_put_in_place_after_a_kill_is_not_overwritten(tmp_path):
    def killed_before_the_rename():
        with Output(tmp_path) as output:
            sys.addaudithook(lambda e, _: e == "os.rename" and signal.raise_signal(signal.SIGKILL))
            output.write("a", "ours")

    assert in_child(killed_before_the_rename) == -signal.SIGKILL
    (tmp_path / "a").write_text("mine")
    with Output(tmp_path) as output, pytest.raises(InputError, match="did not write"):
        output.write("a", "ours")
    assert (tmp_path / "a").read_text() == "mine"


@pytest.mark.parametrize("room", [0, 600, 3000])
def test_a_full_disk_is_a_clear_error_and_loses_nothing(run_dir, make_record, room):
    out = run_dir.parent.parent
    before = visible_files(out)
    long_trace = pd.DataFrame({"step": range(2000)})

    def refit():
        with Output(out) as output:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
            with pytest.raises(RunError, match=r"cannot write to .*File too large"):
                save_fit(output, make_record(key="k2"), FitTables(trace=long_trace), None)
        with pytest.raises(RunError, match="File too large"):
            export_table([long_trace], out / "lists.csv")

    assert in_child(refit) == 0
    assert not (out / ".recbench/staging").exists()
    assert visible_files(out) == before
    with Output(out) as output:
        assert output.written() == sorted(before)


@pytest.mark.parametrize("read_only", ["**", "runs/*"])
def test_a_read_only_folder_is_a_clear_error_and_loses_nothing(run_dir, make_record, read_only):
    # Not under tmp_path, which another user cannot enter.
    with tempfile.TemporaryDirectory() as root:
        Path(root).chmod(0o755)
        out = shutil.copytree(run_dir.parent.parent, Path(root, "out"))
        before = visible_files(out)
        for path in (out, *out.rglob("*")):
            path.chmod(0o777)
        for folder in out.glob(read_only):
            folder.chmod(0o555)

        def refit():
            if os.geteuid() == 0:  # root may write anywhere
                os.setuid(65534)
            with pytest.raises(RunError, match="Permission denied"), Output(out) as output:
                save_fit(output, make_record(key="k2"), FitTables(), None)
            assert load_results(out).fits[0].key == "k1"

        assert in_child(refit) == 0
        assert visible_files(out) == before
