import numpy as np
import pytest
from sklearn import linear_model, model_selection, pipeline, preprocessing

import gramfit as gf


@pytest.mark.parametrize("cv", [4, model_selection.ShuffleSplit(3, random_state=0)], ids=["folds", "splitter"])
def test_errors_equal_refitting(rng, cv):
    X = rng.uniform(-1, 1, size=(120, 2))
    y = 3 * X[:, 0] ** 2 * X[:, 1] + X[:, 1] + 0.1 * rng.normal(size=120)
    peers = [
        pipeline.make_pipeline(preprocessing.PolynomialFeatures(degree), linear_model.LinearRegression())
        for degree in range(1, 6)
    ]
    scores = [model_selection.cross_val_score(peer, X, y, cv=cv, scoring="neg_mean_squared_error") for peer in peers]
    result = gf.select_degree(X, y, max_degree=5, cv=cv)
    np.testing.assert_allclose(result.mse, -np.mean(scores, axis=1), rtol=1e-8)
    assert result.degree == result.model.basis.degree == 3
    np.testing.assert_allclose(result.model.predict(X), peers[2].fit(X, y).predict(X), atol=1e-10)


@pytest.mark.parametrize("n_rows", [60, 6000])
def test_weighted_unix_times(rng, n_rows):
    t, w = rng.uniform(-1, 1, n_rows), rng.uniform(1, 2, n_rows)
    x, y = 1.7e9 + 3600 * t, np.sin(3 * t) + 0.01 * rng.normal(size=n_rows)

    def error(degree, train, test):
        fitted = np.polynomial.Chebyshev.fit(x[train] - 1.7e9, y[train], degree, w=np.sqrt(w[train]))
        return np.average((fitted(x[test] - 1.7e9) - y[test]) ** 2, weights=w[test])

    expected = [np.mean([error(d, *split) for split in model_selection.KFold(5).split(x)]) for d in range(1, 13)]
    np.testing.assert_allclose(gf.select_degree(x[:, None], y, 12, sample_weight=w).mse, expected, rtol=1e-6)


@pytest.mark.parametrize("n_rows", [40, 5000])
def test_an_exact_polynomial_gets_its_own_degree(rng, n_rows):
    x = rng.uniform(0, 5, n_rows)
    assert gf.select_degree(x[:, None], 1 + x - x**3).degree == 3


def test_bad_options(rng):
    X, y = rng.normal(size=(9, 1)), rng.normal(size=9)
    with pytest.raises(ValueError, match="max_degree"):
        gf.select_degree(X, y, max_degree=0)
    with pytest.raises(ValueError, match="n_samples=9"):
        gf.select_degree(X, y, cv=10)
