"""Which peers are installed, and in what versions. A table names each that it asked for, so none is missing unseen."""

import functools
import importlib.metadata
import shutil
import subprocess

_ALWAYS = ("numpy", "numba", "scipy", "scikit-learn", "pandas")
_asked: dict[str, str | None] = {}


@functools.cache
def _python_version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


@functools.cache
def _r_version(name: str) -> str | None:
    if not shutil.which("Rscript"):
        return None
    found = subprocess.run(["Rscript", "-e", f'cat(format(packageVersion("{name}")))'], capture_output=True, text=True)
    return found.stdout if found.returncode == 0 else None


def has(distribution: str) -> bool:
    """Whether a Python package is installed."""
    _asked[distribution] = _python_version(distribution)
    return _asked[distribution] is not None


def r_has(package: str) -> bool:
    """Whether `Rscript` has a package."""
    _asked[f"R's {package}"] = _r_version(package)
    return _r_version(package) is not None


def versions() -> dict[str, str | None]:
    """The version of each package that was asked for since the last call, or None if it is missing."""
    found = {name: _python_version(name) for name in _ALWAYS} | _asked
    _asked.clear()
    return found
