"""A container's limits hold."""

import pytest

from gramfit import _machine
from gramfit._threads import thread_count

LAYOUTS = {
    "version 2": (
        "0::/pod/job",
        {
            "pod/cpu.max": "50000 100000",
            "pod/job/cpu.max": "max 100000",
            "pod/job/memory.max": "1048576",
            "memory.max": "max",
        },
    ),
    "version 1": (
        "4:memory:/a\n3:cpu,cpuacct:/a",
        {
            "cpu,cpuacct/cpu.cfs_quota_us": "100000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "1048576",
        },
    ),
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(_machine, "ROOT", tmp_path)
    for limit in (_machine.cpu_quota, _machine.memory_bytes):
        limit.cache_clear()
    yield tmp_path
    for limit in (_machine.cpu_quota, _machine.memory_bytes):
        limit.cache_clear()


@pytest.mark.parametrize(("groups", "settings"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_tightest_group_decides(root, groups, settings):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in settings.items()}}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    assert (thread_count(None), _machine.memory_bytes()) == (1, 2**20)


def test_without_control_groups_the_machine_decides(root):
    assert _machine.cpu_quota() == float("inf") and _machine.memory_bytes() > 2**28
