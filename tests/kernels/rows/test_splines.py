"""The search for each row's interval among the knots, against SciPy's B-splines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import gramfit as gf

KNOTS = {
    "on the cells' edges": np.arange(0, 256.0, 15),
    "crowded at the start": np.append(0, np.logspace(-12, 0, 40)),
    "crowded at the end": 1 - np.append(np.logspace(0, -12, 40), 0),
    "more than cells": np.linspace(-3, 5, 700),
    "only the ends": np.array([1.7e9, 1.7e9 + 1]),
}


@pytest.mark.parametrize("degree", [1, 3, 4])
@pytest.mark.parametrize("name", KNOTS)
def test_values_at_and_beside_each_knot(name, degree):
    knots = KNOTS[name]
    x = np.concatenate([knots, np.nextafter(knots[1:], -np.inf), knots[:-1] + np.diff(knots) / 3])
    expected = BSpline.design_matrix(x, np.pad(knots, degree, "edge"), degree).toarray()
    found = gf.Spline(knots, degree=degree).fit_transform(x[:, None])
    assert_allclose(found, expected[:, -found.shape[1] :], rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize("row", [0, 5, 30, 511, 512, 514])
def test_learned_knots_find_the_ends_and_a_gap_at_any_row(row, rng):
    x = rng.uniform(size=515)
    x[row], x[row - 1] = -2.0, 3.0
    assert_allclose(
        gf.Spline(5).fit_transform(x[:, None]),
        gf.Spline(np.quantile(x, np.linspace(0, 1, 5))).fit_transform(x[:, None]),
        atol=1e-14,
    )
    for bad in np.nan, -np.inf:
        x[row] = bad
        with pytest.raises(ValueError, match=f"row {row}"):
            gf.Spline(5).fit(x[:, None])


@pytest.mark.parametrize("n_threads", [1, 2, 3])
def test_threads_learn_the_same_knots(n_threads, rng):
    x, y = rng.lognormal(size=(400_001, 1)), rng.normal(size=400_001)
    learned = gf.LinearRegression(gf.Spline(6), n_threads=n_threads).fit(x, y)
    given = gf.LinearRegression(gf.Spline(np.quantile(x, np.linspace(0, 1, 6)))).fit(x, y)
    assert_allclose(learned.coef_, given.coef_, rtol=1e-9)
