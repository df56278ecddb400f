"""The cores and memory that this process may use, within the limits of its container, its SLURM job and its user."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import psutil

from genomerit.errors import InputError

_CGROUP, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_PROGRAM_BYTES = 400_000_000  # Python and its libraries
_LATE_BYTES = 200_000_000  # the part of that which is loaded after a run has begun

_allowance: ContextVar[tuple[int, int] | None] = ContextVar("allowance", default=None)


def _cgroup_limits(controller: str, *names: str) -> list[list[int]]:
    """The numbers in some control files, for this process's group and each one above it that sets a limit.

    The controller is that of cgroup v1, or empty for v2.
    """
    try:
        entries = [line.split(":", 2) for line in _MEMBERSHIP.read_text().splitlines()]
        paths = [Path(own.lstrip("/")) for _, controllers, own in entries if controller in controllers.split(",")]
        groups = [_CGROUP / controller / group for own in paths for group in (own, *own.parents)]
        settings = [
            [word for name in names for word in (group / name).read_text().split()]
            for group in groups
            if (group / names[0]).exists()
        ]
        return [[int(number) for number in setting] for setting in settings if setting[0] not in ("max", "-1")]
    except (OSError, ValueError, IndexError):
        return []


def _slurm(name: str) -> int:
    """0 if it is not set."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = _cgroup_limits("", "cpu.max") + _cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([cores, _slurm("CPUS_PER_TASK") or cores, *(math.ceil(quota / period) for quota, period in quotas)])


def _memory_limits() -> list[int]:
    groups = _cgroup_limits("", "memory.max") + _cgroup_limits("memory", "memory.limit_in_bytes")
    job = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * (_slurm("CPUS_ON_NODE") or _slurm("CPUS_PER_TASK") or 1)
    return [limit for (limit,) in groups] + ([job * 2**20] if job else [])


@contextmanager
def using_memory(limit: int | None) -> Iterator[None]:
    """Hold the work inside to so many bytes. What the caller's process already holds is not counted."""
    token = _allowance.set((limit, psutil.Process().memory_info().rss) if limit else _allowance.get())
    try:
        yield
    finally:
        _allowance.reset(token)


def spare_memory() -> int:
    """Bytes that this process can still take."""
    used = psutil.Process().memory_info()
    room = [psutil.virtual_memory().available, *(limit - used.rss for limit in _memory_limits())]
    if sys.platform == "linux":
        address_space, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            room.append(address_space - used.vms)
    if allowance := _allowance.get():
        limit, before = allowance
        room.append(limit - min(_PROGRAM_BYTES, limit // 4) - max(used.rss - before - _LATE_BYTES, 0))
    return int(max(min(room), 0))


def require_memory(size: float, work: str, remedy: str) -> None:
    """Refuse work that cannot fit, before it starts."""
    if size > (spare := spare_memory()):
        within = " within --memory" if _allowance.get() else ""
        raise InputError(
            f"{work} needs {size / 1e9:,.2f} GB of memory, and {spare / 1e9:,.2f} GB is free{within}. {remedy}"
        )
