"""`gramfit warm`: compile every kernel that did not come compiled, so that it is in the cache."""

import time

from .._kernels.native import build
from .._kernels.native.target import LEVEL
from .._threads import thread_count


def run() -> None:
    start = time.perf_counter()
    if missing := build.missing():
        print(f"Compiling {len(missing)} kernels for {LEVEL.name}.", flush=True)
        build.build([LEVEL], thread_count(None))
        if build.missing():
            raise OSError(
                "The compiled kernels could not be kept: set NUMBA_CACHE_DIR to a folder that can be written."
            )
    print(f"All {len(build.every_variant())} kernels are ready for {LEVEL.name} ({time.perf_counter() - start:.1f} s).")
