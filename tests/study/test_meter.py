import gc
import os
import subprocess
import sys
import time

import psutil
import pytest

from recbench.blocks.engine import Engine
from recbench.study.running.meter import MemoryMeter, _high_water_mark, cpu_from, cpu_name

MIB = 2**20

X86 = "processor\t: 0\ncpu family\t: {}\nmodel\t\t: {}\nmodel name\t: AMD EPYC\n\nprocessor\t: 1\n"
ARM = "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: {}\n"


def test_processors_that_share_a_name_are_told_apart():
    assert cpu_from(X86.format(26, 2)) == "AMD EPYC (model 26/2)"
    assert cpu_from(X86.format(25, 1)) == "AMD EPYC (model 25/1)"
    assert cpu_from(ARM.format("0xd0c")).endswith("(model 0x41/0xd0c)")


@pytest.fixture
def meter():
    """One in a process whose high-water mark is too high to be of any help."""
    filled(250)
    with MemoryMeter() as meter:
        meter.restart()
        yield meter


def filled(mib):
    return b"x" * (mib * MIB)


def growth(meter, work):
    """In MiB, over a fit that does nothing."""
    meter.restart()
    idle = meter.recent_peak()
    work()
    return (meter.recent_peak() - idle) / MIB


@pytest.mark.slow
def test_a_fits_peak_does_not_depend_on_what_earlier_fits_left(meter):
    def fit():
        meter.restart()
        block = filled(60)
        peak = meter.recent_peak()
        del block
        return peak

    alone = fit()
    leak, cycle = filled(100), [filled(50)]
    cycle.append(cycle)
    gc.collect()  # so that it is old garbage
    del cycle
    assert fit() == pytest.approx(alone, abs=10 * MIB)
    assert meter.peak > alone + len(leak) - 10 * MIB


def test_what_is_prepared_counts_towards_each_fit_that_uses_it(meter):
    idle, prepared = meter.recent_peak(), filled(60)
    held = meter.held()
    leaks = []
    for _ in range(2):
        meter.restart(held)
        assert meter.recent_peak() == pytest.approx(idle + len(prepared), abs=10 * MIB)
        leaks.append(filled(40))


def test_a_peak_is_seen_while_the_gil_is_held(meter):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        assert growth(meter, lambda: filled(150).count(b"xx")) == pytest.approx(150, abs=20)
    finally:
        sys.setswitchinterval(interval)


def test_each_short_child_process_is_seen(meter):
    for mib in (150, 70):
        script = f"import time; block = b'x' * {mib * MIB}; time.sleep(0.1)"
        command = [sys.executable, "-S", "-c", script]
        seen = growth(meter, lambda command=command: subprocess.run(command, check=True))
        assert mib <= seen < mib + 30


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pages_that_a_fork_shares_count_once(meter):
    def fork():
        if not (child := os.fork()):
            time.sleep(0.1)
            os._exit(0)
        os.waitpid(child, 0)

    assert growth(meter, fork) < 20


def test_the_meter_leaves_no_process_and_keeps_the_systems_record():
    filled(100)
    children, mark = psutil.Process().children(), _high_water_mark()
    with MemoryMeter() as meter:
        meter.restart()
    assert psutil.Process().children() == children
    assert _high_water_mark() >= mark
    assert meter.peak > 0


def test_a_run_outlives_its_sampler(meter):
    meter._sampler.kill()
    meter._sampler.wait()
    kept = []
    assert growth(meter, lambda: kept.append(filled(60))) == pytest.approx(60, abs=10)


def test_the_record_says_when_blas_threads_cannot_be_limited(monkeypatch):
    assert "Accelerate" not in cpu_name(Engine())
    built = {"Build Dependencies": {"blas": {"name": "accelerate"}}}
    monkeypatch.setattr("numpy.show_config", lambda mode: built)
    assert "Accelerate on any number of threads" in cpu_name(Engine())
