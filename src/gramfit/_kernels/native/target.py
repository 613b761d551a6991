"""The instruction sets that kernels are compiled for, and the one that this process uses."""

import os
import platform
import sys
from typing import NamedTuple

# NumPy has asked both the CPU and the system already. Asking llvmlite would cost every import of a kernel 70 ms.
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]


class Level(NamedTuple):
    name: str
    lanes: int  # NEON and SSE2 hold four lanes in two registers
    cpu: str  # for LLVM, as are the features
    features: str
    needs: tuple[str, ...]  # by NumPy's names

    @property
    def is_runnable(self) -> bool:
        return all(__cpu_features__.get(feature) for feature in self.needs)


_UNCHECKED = "-bmi,-bmi2,-lzcnt,-movbe"  # part of LLVM's levels, but NumPy does not report them
_GENERIC = Level("generic", 4, "generic", "", ())
_X86 = (
    Level("avx512", 8, "x86-64-v4", _UNCHECKED, ("AVX512_SKX", "AVX2", "FMA3")),
    Level("avx2", 4, "x86-64-v3", _UNCHECKED, ("AVX2", "FMA3")),
)
_ARM = (Level("neon", 4, "generic", "+neon", ()),)


def _architecture() -> str:
    """The architecture of this process. Under emulation, as on Windows for Arm, `platform` names the host's."""
    for name, feature in {"x86-64": "SSE2", "arm64": "ASIMD"}.items():
        if __cpu_features__.get(feature) and sys.maxsize > 2**32:
            return name
    return platform.machine()


ARCHITECTURE = _architecture()
IS_X86 = ARCHITECTURE == "x86-64"
_TUNED = {"x86-64": _X86, "arm64": _ARM}.get(ARCHITECTURE, ())
SHIPPED = _TUNED or (_GENERIC,)  # what a wheel holds
LEVELS = {level.name: level for level in (*_TUNED, _GENERIC)}  # the best first


def _chosen() -> Level:
    name = os.environ.get("GRAMFIT_CPU")
    if not name:
        return next(level for level in LEVELS.values() if level.is_runnable)
    if name not in LEVELS:
        raise ValueError(f"GRAMFIT_CPU must be one of {', '.join(LEVELS)} on this machine; got {name!r}.")
    return LEVELS[name]


LEVEL = _chosen()
