"""Run the kernel tests on an installed wheel, at each of its levels that this CPU can run. Arguments go to pytest."""

import os
import subprocess
import sys

from gramfit._kernels.native import store, target

TESTS = "tests/kernels", "tests/ols/test_absorbing.py"

if not store.BUILT.is_dir():
    sys.exit(f"{store.BUILT.parents[1]} is not an installed wheel.")
for level in target.SHIPPED:
    print(f"{level.name}: {'testing' if level.is_runnable else 'this CPU cannot run it'}", flush=True)
    if level.is_runnable:
        # The cache's tests are slow, and the same at every level.
        skipped = [] if level == target.LEVEL else ["--ignore", "tests/kernels/native/test_cache.py"]
        command = [sys.executable, "-m", "pytest", "-q", *TESTS, *skipped, *sys.argv[1:]]
        subprocess.run(command, env=os.environ | {"GRAMFIT_CPU": level.name}, check=True)
