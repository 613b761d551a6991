"""A container's limits hold, and so do the process's own."""

import subprocess
import sys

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
def root(tmp_path):
    with _machine.contained_by(tmp_path):
        yield tmp_path


@pytest.mark.parametrize(("groups", "settings"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_tightest_group_decides(root, groups, settings):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in settings.items()}}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    assert (thread_count(None), _machine.memory_bytes()) == (1, 2**20)


def test_without_control_groups_the_machine_decides(root):
    assert _machine.cpu_quota() == float("inf") and _machine.memory_bytes() > 2**28


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_a_fit_beyond_a_ulimit_is_refused_beforehand(limit):
    code = f"""
import resource
import numpy as np
import gramfit as gf
resource.setrlimit(resource.{limit}, (2**31, 2**31))
gf.accumulate(np.ones((3, 12_000)), np.ones(3))  # its sums alone take 2.3 GB
"""
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "ValueError: The basis has 12,000 features, and the limit is" in error
