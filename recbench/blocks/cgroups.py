"""The limits that Linux's control groups put on this process, as in a container or a batch job.

A limit on any ancestor of the process's group binds it too. Dask reads only one group of the chain.
"""

import os
from collections.abc import Iterator
from math import ceil, inf
from pathlib import Path, PurePosixPath

AFFECTS_RESULTS = False


def memory_limit(root: Path = Path("/")) -> float:
    """In bytes; infinite if there is none."""
    limits = []
    for group in _groups("memory", root):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _words(group / name)
        # Version 1 also tells the limit of ancestors that a container cannot see.
        statistics = _words(group / "memory.stat")
        if "hierarchical_memory_limit" in statistics:
            limits.append(statistics[statistics.index("hierarchical_memory_limit") + 1])
    return min((int(limit) for limit in limits if limit.isdecimal()), default=inf)


def cpu_quota(root: Path = Path("/")) -> float:
    """In cores, perhaps a fraction; infinite if there is none."""
    quotas = []
    for group in _groups("cpu", root):
        version_1 = _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        match _words(group / "cpu.max") or version_1:
            case [quota, period] if quota.isdecimal():  # neither "max" nor -1
                quotas.append(int(quota) / int(period))
    return min(quotas, default=inf)


def usable_cores() -> int:
    """The cores that this process may run on, within its quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ceil(min(allowed or 1, cpu_quota()))


def _groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's group and of its visible ancestors."""
    paths = {}
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _text(root / "proc/self/mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        kind, *_, options = source.split(" ")
        if kind in paths and (kind == "cgroup2" or controller in options.split(",")):
            top, mount_point = mount.split(" ")[3:5]
            own = paths[kind] if paths[kind].is_relative_to(top) else PurePosixPath(top)
            below = own.relative_to(top)
            for group in (below, *below.parents):
                yield root / mount_point.lstrip("/") / group


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="surrogateescape")
    except OSError:  # not Linux, or a file of the other version
        return ""
