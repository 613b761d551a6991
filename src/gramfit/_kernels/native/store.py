"""Object code on disk: what the wheel came with, then the cache.

A file is named by a hash of all that its code depends on, so none is ever stale, and it starts with a checksum, so a
damaged one is merely absent.
"""

import contextlib
import functools
import hashlib
import os
import re
import sys
from pathlib import Path

from .checked import IS_CHECKED
from .target import ARCHITECTURE, LEVEL

_KERNELS = Path(__file__).parents[1]
BUILT = _KERNELS / "built"  # a wheel has it, and a checkout does not
_RELATIVE_IMPORT = re.compile(rb"from (\.+)([\w.]*) import (\([^)]*\)|.*)")
_CHECKSUM_BYTES = 32


@functools.cache
def _source(path: str) -> tuple[bytes, list[str]]:
    """A module's hash and the modules that it imports. It is read once, as it was imported once.

    Paths are strings here, since pathlib would take a tenth of gramfit's import.
    """
    with open(path, "rb") as file:
        text = file.read()
    imported = []
    for dots, module, names in _RELATIVE_IMPORT.findall(text):
        base = os.path.normpath(os.path.join(path, *[os.pardir] * len(dots), *module.decode().split(".")))
        if os.path.isdir(base):
            imported += [f"{base}{os.sep}{name.decode()}.py" for name in [b"__init__", *re.findall(rb"\w+", names)]]
        else:
            imported.append(f"{base}.py")
    return hashlib.sha256(text).digest(), list(filter(os.path.isfile, imported))


@functools.cache
def fingerprint(filename: str) -> str | None:
    """A hash of the target, a module, the compiler and all that they import. None where there are no sources."""
    found, waiting = {}, [os.path.normpath(filename), str(_KERNELS / "codegen" / "jit.py")]
    try:
        while waiting:
            if (path := waiting.pop()) not in found:
                found[path], imported = _source(path)
                waiting += imported
    except OSError:
        return None
    # The size of an object's header is all that the code knows of the interpreter. It differs without the GIL.
    target = f"{sys.platform} {ARCHITECTURE} {object.__basicsize__} {LEVEL.name} {IS_CHECKED}"
    return hashlib.sha256(target.encode() + b"".join(sorted(found.values()))).hexdigest()[:20]


def _caches() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "gramfit")]
    users = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [Path(users, "gramfit")] * os.path.isabs(users) + [_KERNELS / "__pycache__"]


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def read(name: str) -> bytes | None:
    for folder in [BUILT, *_caches()]:
        with contextlib.suppress(OSError):
            content = (folder / LEVEL.name / name).read_bytes()
            if content[:_CHECKSUM_BYTES] == _checksum(name, content[_CHECKSUM_BYTES:]):
                return content[_CHECKSUM_BYTES:]
    return None


def write(name: str, code: bytes, folder: Path) -> None:
    path = folder / LEVEL.name / name
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        temporary.write_bytes(_checksum(name, code) + code)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def keep(name: str, code: bytes) -> None:
    """Write to the first cache that can be written. If none can, each process compiles for itself."""
    for folder in _caches():
        with contextlib.suppress(OSError):
            return write(name, code, folder)
