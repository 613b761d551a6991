"""Compile every kernel, on all cores: into the cache for `gramfit warm`, or into a folder for the wheel.

Constants such as LANES are fixed at import, so each level has its own processes, which run this module.
"""

import importlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from . import store
from .kernel import KERNELS, Kernel
from .target import Level

_ROOT = Path(__file__).parents[1]
_PACKAGE = __package__.rpartition(".")[0]
_MOST_PROCESSES = 4  # each takes half a gigabyte, and translates the shared inner functions again


def every_variant() -> list[tuple[Kernel, int]]:
    for path in sorted(_ROOT.rglob("[!_]*.py")):
        if b"@kernel" in path.read_bytes():
            importlib.import_module(".".join([_PACKAGE, *path.relative_to(_ROOT).with_suffix("").parts]))
    own = [kernel for kernel in KERNELS if kernel.function.__module__.startswith(f"{_PACKAGE}.")]
    own.sort(key=lambda kernel: kernel.function.__module__)
    return [(kernel, variant) for kernel in own for variant in range(len(kernel.signatures))]


def missing() -> list[str]:
    """The variants that this process would have to compile."""
    symbols = [kernel.symbol(variant) for kernel, variant in every_variant()]
    return [symbol for symbol in symbols if store.read(symbol) is None]


def build(levels: Sequence[Level], cores: int, folder: Path | None = None, **settings: str) -> None:
    """Compile what the cache lacks, and copy all the object code to `folder` if there is one.

    `settings` are environment variables.
    """
    shares = max(1, min(cores, _MOST_PROCESSES) // len(levels))
    path = os.pathsep.join([str(_ROOT.parents[1]), *filter(None, sys.path)])  # pip's build environment is only there
    workers: list[subprocess.Popen[bytes]] = []
    try:
        for level in levels:
            environment = os.environ | settings | {"GRAMFIT_CPU": level.name, "PYTHONPATH": path}
            for share in range(shares):
                command = [sys.executable, "-P", "-m", __name__, str(share), str(shares), str(folder or "")]
                workers.append(subprocess.Popen(command, env=environment, stderr=subprocess.PIPE))
        for worker in workers:
            _, errors = worker.communicate()
            if worker.returncode:
                raise RuntimeError(f"The kernels could not be compiled:\n{errors.decode(errors='replace')}")
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()


def _compile_share(share: int, shares: int, folder: str) -> None:
    for kernel, variant in every_variant()[share::shares]:
        code = kernel.object_code(variant)
        if folder:
            store.write(kernel.symbol(variant), code, Path(folder))


if __name__ == "__main__":
    _compile_share(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
