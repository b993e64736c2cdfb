import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

# It runs in a new process, since one that has loaded Matplotlib starts no other.
SCRIPT = """
import sys, psutil, recbench
from recbench.report.figures import painter

try:
    with painter.drawing_process():
        (process,) = psutil.Process().children()
        {}
finally:
    print(len(psutil.Process().children()), "matplotlib" in sys.modules)
"""
REPORT = "recbench.write_report(sys.argv[1])"


def with_a_drawing_process(code, out):
    scratch = out.parent / "scratch"
    scratch.mkdir()
    line = [sys.executable, "-c", SCRIPT.format(code), out]
    done = subprocess.run(
        line, capture_output=True, text=True, env=os.environ | {"TMPDIR": scratch}
    )
    return done, list(scratch.iterdir())


def figures(out):
    return {file.name: file.read_bytes() for file in out.glob("figures/*")}


def test_two_processes_draw_the_same_bytes_as_one(reported, tmp_path):
    out = shutil.copytree(reported, tmp_path / "out")
    shutil.rmtree(out / "figures")
    done, left = with_a_drawing_process(REPORT, out)
    assert done.returncode == 0 and done.stdout.split()[0] == "0" and not left, done.stderr
    assert figures(out) == figures(reported)


def test_a_few_figures_and_their_warnings_come_from_the_other_process(study):
    study.add("\U000f0000", noise=None, hits=0.2).save()
    done, _ = with_a_drawing_process(REPORT, study.path)
    assert done.stdout.split() == ["0", "False"] and "missing from" in done.stderr
    assert set(figures(study.path)) == {"cost.png", "cost.pdf"}


def test_the_report_is_whole_though_the_process_was_lost(study):
    study.add("a", noise=None, hits=0.2).save()
    done, _ = with_a_drawing_process(f"process.kill(); {REPORT}", study.path)
    assert done.returncode == 0 and done.stdout.split() == ["0", "True"], done.stderr
    assert set(figures(study.path)) == {"cost.png", "cost.pdf"}


def test_an_interrupt_leaves_no_process_and_no_file(tmp_path):
    code = "painter.wait_until_idle(); raise KeyboardInterrupt"
    done, left = with_a_drawing_process(code, tmp_path / "out")
    assert "KeyboardInterrupt" in done.stderr and done.stdout.split()[0] == "0" and not left
