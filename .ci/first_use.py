"""Print the bits of some fits. With `--installed`, also check that they import no Numba and write no file."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

with tempfile.TemporaryDirectory() as home:
    os.environ.update(HOME=home, XDG_CACHE_HOME=home)
    import gramfit as gf
    from gramfit._kernels.native import build

    package = Path(gf.__file__).parent
    before = set(package.rglob("*"))
    values = np.random.default_rng(0).normal(size=(50_000, 4))
    for rows in (values, values[:100]):
        model = gf.LinearRegression().fit(rows[:, 1:], rows[:, 0])
        print(model.coef_.tobytes().hex(), model.predict(rows[:3, 1:]).tobytes().hex())
    if "--installed" in sys.argv:
        assert not build.missing(), "some kernels did not come compiled"
        assert "numba" not in sys.modules, "Numba was imported"
        assert not os.listdir(home) and set(package.rglob("*")) == before, "files were written"
