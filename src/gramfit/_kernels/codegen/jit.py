"""Compile options and the disk cache, in one place."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache notices edits to a function's own file only, so every cache name carries a hash of all of them.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
_SOURCE_HASH = hashlib.sha256(_SOURCES).hexdigest()[:12]

# No fastmath: it deletes NaN checks and compensated sums. No runtime (_nrt): passing an array then costs no atomic
# reference count, and compiling takes less time, at the price that callers allocate every array.
_OPTIONS = {"nogil": True, "fastmath": False, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and cache it on disk where that is possible."""
    function.__qualname__ += f"_{_SOURCE_HASH}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # nothing is writable: compile in every process instead
        dispatcher.enable_caching()
    return dispatcher


def inner(function: Function) -> Function:
    """Compile a function that only kernels call. It is cached as part of its callers.

    Pass it a constant as `numba.int64(0)`: for a bare literal Numba compiles one more copy.
    """
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
