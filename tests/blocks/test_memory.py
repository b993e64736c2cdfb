from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbench.blocks import cgroups
from recbench.blocks.memory import MIB, RUNTIME_BYTES, MemoryPlan, parse_size
from recbench.common.errors import InputError
from recbench.study.planning.resources import Resources

GIB = 2**30
V2 = "30 25 0:26 {} /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
    "31 25 0:27 {0} /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,memory\n"
    "32 25 0:28 {0} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "33 25 0:29 {0} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "34 25 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
)
IN_V1 = "5:cpuset:/other\n4:memory:{0}\n3:cpu,cpuacct:{0}\n0::/\n"
UNLIMITED_V1 = 9223372036854771712

# The process's groups, the mounts, the files under /sys/fs/cgroup, and the limits that they set.
TREES = {
    "v2 container": (
        "0::/\n", V2.format("/"), {"memory.max": 2 * GIB, "cpu.max": "150000 100000"}, 2 * GIB, 1.5,
    ),
    "v2, limits on an ancestor": (
        "0::/job/step/task\n", V2.format("/"),
        {
            "job/memory.max": 2 * GIB, "job/step/memory.max": 4 * GIB,
            "job/step/task/memory.max": "max", "job/step/cpu.max": "200000 100000",
            "job/step/task/cpu.max": "max 100000", "other/memory.max": GIB,
        },
        2 * GIB, 2,
    ),
    "v2, throttled": (
        "0::/job\n", V2.format("/"), {"job/memory.max": "max", "job/memory.high": GIB}, GIB, inf,
    ),
    "v1 container": (
        IN_V1.format("/docker/abc"), V1.format("/docker/abc"),
        {
            "memory/memory.limit_in_bytes": 2 * GIB, "cpu,cpuacct/cpu.cfs_quota_us": 50000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
        },
        2 * GIB, 0.5,
    ),
    "v1, limits on an ancestor": (
        IN_V1.format("/job/step"), V1.format("/"),
        {
            "memory/job/memory.limit_in_bytes": 3 * GIB,
            "memory/job/step/memory.limit_in_bytes": UNLIMITED_V1,
            "cpu,cpuacct/job/cpu.cfs_quota_us": 300000, "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
            "cpu,cpuacct/job/step/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/job/step/cpu.cfs_period_us": 100000,
        },
        3 * GIB, 3,
    ),
    "v1, the ancestor out of sight": (
        IN_V1.format("/pod/abc"), V1.format("/pod/abc"),
        {
            "memory/memory.limit_in_bytes": UNLIMITED_V1,
            "memory/memory.stat": f"cache 0\nhierarchical_memory_limit {GIB}\nrss 5",
        },
        GIB, inf,
    ),
    "none": ("0::/user\n", V2.format("/"), {"user/memory.max": "max"}, inf, inf),
}  # fmt: skip


@pytest.mark.parametrize("tree", TREES)
def test_control_groups(tmp_path, tree):
    groups, mounts, files, memory, cores = TREES[tree]
    files = {f"sys/fs/cgroup/{name}": f"{content}\n" for name, content in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (cgroups.memory_limit(tmp_path), cgroups.cpu_quota(tmp_path)) == (memory, cores)


def test_a_system_without_control_groups_has_no_limit(tmp_path):
    assert cgroups.memory_limit(tmp_path) == cgroups.cpu_quota(tmp_path) == inf


def test_the_defaults_keep_within_the_group(monkeypatch):
    monkeypatch.setattr(cgroups, "memory_limit", lambda: 64 * MIB)
    monkeypatch.setattr(cgroups, "cpu_quota", lambda: 2.5)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64), raising=False)
    assert Resources.of().memory == 32 * MIB
    assert Resources.of(memory="8G").workers == 3


@pytest.mark.parametrize(("text", "size"), [("600M", 600 * MIB), ("1.5gib", 1536 * MIB)])
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["600", "lots", "-1G", ""])
def test_a_size_needs_a_unit(text):
    with pytest.raises(InputError, match="600M"):
        parse_size(text)


@given(st.integers(200, 4000), st.integers(1, 4), st.integers(1, 150_000))
def test_the_plan_keeps_panels_within_the_budget(spare_mib, workers, users):
    plan = MemoryPlan(RUNTIME_BYTES + spare_mib * MIB, workers)
    assert plan.block % plan.panel_width(users, plan.block) == 0
    assert plan.building_bytes(users, 10**6) <= plan.spare


def test_a_prime_number_of_columns_can_still_be_cut_into_panels():
    plan = MemoryPlan(1024 * MIB, workers=2)
    assert plan.building_bytes(150_000, 1021) <= plan.spare
