"""Time a new process."""

import os
import subprocess
import sys
import tempfile

_FIRST_FIT = """
import time
start = time.perf_counter()
import numpy as np
from gramfit import LinearRegression
X = np.random.default_rng(0).normal(size=({rows}, 4))
LinearRegression().fit(X[:, :3], X[:, 3])
print(time.perf_counter() - start)
"""
_IMPORTS = "import time; start = time.perf_counter(); import numba, sklearn; print(time.perf_counter() - start)"


def _printed(code, **environment):
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment, text=True)
    return float(output)


def first_fit_seconds(*, is_cached, rows=100_000):
    """Importing gramfit and fitting once."""
    with tempfile.TemporaryDirectory() as empty:
        return _printed(_FIRST_FIT.format(rows=rows), **({} if is_cached else {"NUMBA_CACHE_DIR": empty}))


def seconds_beyond_imports(repeats):
    """What a first fit with a warm cache takes beyond importing Numba and scikit-learn, which it cannot avoid."""
    first_fit_seconds(is_cached=True)
    fits, imports = zip(*((first_fit_seconds(is_cached=True), _printed(_IMPORTS)) for _ in range(repeats)), strict=True)
    return min(fits) - min(imports)
