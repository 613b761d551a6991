"""A power that rounding makes dependent is not passed off as a reference level."""

import numpy as np
import pandas as pd
import pytest

import gramfit as gf


@pytest.mark.parametrize("powers", ["poly(t, 3, raw=True)", "(t + I(t**2) + I(t**3))"])
def test_a_power_at_unix_times_is_kept_or_else_dropped_with_a_warning(powers):
    rng, n = np.random.default_rng(0), 3000
    seconds = rng.uniform(0, 1e5, n).round()
    data = pd.DataFrame({"t": 1.7e9 + seconds, "g": rng.choice(list("abc"), n), "id": rng.integers(30, size=n)})
    data["y"] = (seconds / 1e5) ** 3 - seconds / 1e5 + 0.01 * rng.normal(size=n)
    far, near = (gf.ols(f"y ~ g / {powers} | id", own) for own in (data, data.assign(t=seconds)))
    assert not far.dropped_features
    np.testing.assert_allclose(far.fitted(), near.fitted(), atol=1e-10)
    with pytest.warns(gf.AccuracyWarning), pytest.warns(gf.RankWarning, match=r"Dropped, as explained by .*g\[a\]:"):
        gf.ols(f"y ~ g:{powers} | id[t]", data)
