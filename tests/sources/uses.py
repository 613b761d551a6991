"""Everything that a user does with rows. A source must give what an array gives, which other tests hold to peers."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, ShuffleSplit

import gramfit as gf


def arrays(n_rows):
    """Three columns that are often 0, a target, weights of which some are 0, and groups."""
    rng = np.random.default_rng(1)
    X = rng.random((n_rows, 3)) * (rng.random((n_rows, 3)) < 0.6)
    y = X @ [1, -2, 3] + X[:, 0] ** 2 + rng.normal(size=n_rows)
    return X, y, rng.integers(0, 3, n_rows).astype(float), rng.integers(0, 20, n_rows)


def _basis():
    bumps = gf.SquaredExponential(3, columns=[1, 2])
    return gf.Polynomial(2, columns=[0, 1]) + bumps + gf.Function(np.sqrt, columns=2)


def _errors(X, y, w, **options):
    return gf.LinearRegression().fit(X, y, w).summary(X, y, w, **options).std_err


USES = {
    "predict": lambda X, y, w, g: gf.LinearRegression().fit(X, y, w).predict(X),
    "score": lambda X, y, w, g: gf.LinearRegression(fit_intercept=False).fit(X, y).score(X, y, w),
    "bases": lambda X, y, w, g: gf.Ridge(basis=_basis(), scale="range").fit(X, y, w).predict(X),
    "transform": lambda X, y, w, g: _basis().fit_transform(X),
    "partial_fit": lambda X, y, w, g: gf.Ridge(9.0, scale="range").partial_fit(X, y, w).partial_fit(X, y).coef_,
    "interval": lambda X, y, w, g: gf.LinearRegression(accuracy="extended").fit(X, y, w).predict_interval(X),
    "return_std": lambda X, y, w, g: gf.BayesianRegression().fit(X, y, w).predict(X, return_std=True),
    "log_likelihood": lambda X, y, w, g: gf.BayesianRegression().fit(X, y, w).log_likelihood(X, y),
    "HC3": lambda X, y, w, g: _errors(X, y, w, cov="HC3"),
    "HAC": lambda X, y, w, g: _errors(X, y, w, cov="HAC", lags=3),
    "cluster": lambda X, y, w, g: _errors(X, y, w, cov="cluster", groups=g),
    "descent": lambda X, y, w, g: gf.GradientDescentRegressor(0.1, max_iter=9, tol=0).fit(X, y, w).loss_history_,
    "leave-one-out": lambda X, y, w, g: gf.RidgeCV(5).fit(X, y, w).mse_path_,
    "k-fold": lambda X, y, w, g: gf.RidgeCV(5, cv=4, scale="range").fit(X, y, w).mse_path_,
    "splitter": lambda X, y, w, g: gf.RidgeCV(5, cv=ShuffleSplit(2, random_state=0)).fit(X, y).mse_path_,
    "groups": lambda X, y, w, g: gf.LassoCV(5, cv=GroupKFold(3)).fit(X, y, w, groups=g).mse_path_,
    "lasso": lambda X, y, w, g: gf.Lasso(0.01, positive=True).fit(X, y, 2.0).coef_,
    "folds": lambda X, y, w, g: (
        gf.ElasticNetCV(alphas=5, scale="range").fit_moments(gf.accumulate(X, y, w, folds=7, ranges=True)).mse_path_
    ),
    "select_degree": lambda X, y, w, g: gf.select_degree(X, y, 3, sample_weight=w).mse,
    "loss": lambda X, y, w, g: gf.loss(X, y, [1, 2, 3], 1, sample_weight=w),
    "gradient": lambda X, y, w, g: gf.gradient(X, y, [1, 2, 3], 1, sample_weight=w)[0],
    "lstsq": lambda X, y, w, g: gf.lstsq(X, y, 1.0)[0],
}


def assert_same_use(use, given, plain):
    actual, expected = np.asarray(USES[use](*given)), np.asarray(USES[use](*plain))
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-11, strict=True)


def least_squares(X, y):
    """The intercept and then the coefficients, by NumPy."""
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]


def theta(model):
    return np.append(model.intercept_, model.coef_)
