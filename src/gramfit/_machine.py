"""The CPUs and the memory that this process may use: the machine's, within its container's limits and its own."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

# NumPy names no vendor, but only AMD's Zen has this mix of features.
IS_ZEN = all(map(__cpu_features__.get, ("AVX512_ICL", "AVX512BF16"))) and not __cpu_features__.get("AVX512FP16")

_system_root = ContextVar("system_root", default=Path("/"))


@contextlib.contextmanager
def contained_by(root: Path) -> Iterator[None]:
    """Take the limits from the control groups under another root, so that a test can set up a small container."""
    token = _system_root.set(root)
    try:
        yield
    finally:
        _system_root.reset(token)


def _settings(root: Path, controller: str, *names: str) -> Iterator[list[str]]:
    """The words in some files of this process's control groups, version 1 or 2, and of each group above them."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            own = Path(group.lstrip("/"))
            for folder in (root / "sys/fs/cgroup" / controllers / each for each in (own, *own.parents)):
                with contextlib.suppress(OSError):
                    yield [word for name in names for word in (folder / name).read_text().split()]


@cache
def _cpu_quota(root: Path) -> float:
    quotas = [*_settings(root, "cpu", "cpu.max"), *_settings(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((math.ceil(int(time) / int(period)) for time, period in quotas if time.isdecimal()), default=math.inf)


@cache
def _physical_bytes(root: Path) -> int:
    """The machine's memory, or its container's. It is taken as 16 GiB where the system does not say."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2**34
    limits = [*_settings(root, "memory", "memory.max"), *_settings(root, "memory", "memory.limit_in_bytes")]
    return min([physical, *(int(limit) for (limit,) in limits if limit.isdecimal())])


def _mapped_bytes(field: int) -> int:
    """A field of Linux's `statm`, in bytes; 0 on other systems."""
    try:
        return int(Path("/proc/self/statm").read_text().split()[field]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0


def _room_under_ulimits() -> Iterator[int]:
    """What `ulimit -v` and `ulimit -d` leave, where set. Libraries and threads count against them too."""
    if sys.platform == "win32":
        return
    import resource

    for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            yield max(0, limit - _mapped_bytes(field))


def cpu_quota() -> float:
    """How many CPUs' worth of time the process gets, rounded up."""
    return _cpu_quota(_system_root.get())


def memory_bytes() -> int:
    """The most memory that a call could take."""
    return min([_physical_bytes(_system_root.get()), *_room_under_ulimits()])
