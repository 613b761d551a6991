"""The lasso and the elastic net, with the penalty chosen by cross-validation."""

from typing import Any

import numpy as np

from ..._api import checks
from ..._bases.base import Basis
from ..._core.basis.expansion import Expansion
from ..._core.fits.elastic_net import ElasticNetSearch
from ..._core.fits.splits import Splits
from ..._core.passes.gram import Targets
from ..lasso import CoordinateDescentRegressor
from .validated import ValidatedRegressor, given_penalties


class ElasticNetCV(ValidatedRegressor, CoordinateDescentRegressor):
    """`ElasticNet` at the penalty of least cross-validated mean squared error. The rows are read once.

    Parameters
    ----------
    l1_ratio : float or sequence of floats, default=0.5
        The lasso's share of the penalty, from 0 to 1, or several shares to choose from.
    alphas : int or array, default=100
        The penalties to try, or how many: from the least that zeroes every coefficient down to `eps` times that.
    eps : float, default=1e-3
        The ratio of the smallest penalty to the largest, where `alphas` is a count.
    cv : int, scikit-learn splitter or iterable of (train, test) positions, default=5
        An integer makes that many folds of consecutive rows, as `KFold` does.
    positive : bool, default=False
        Whether to keep the features' coefficients at or above zero. The intercept stays free.
    max_iter : int, default=1000
        The most sweeps over the features, and then the most features that exact steps may add.
    tol : float, default=1e-10
        Descent stops once the duality gap is below `tol` times the variance of y.
    penalty_factor : array of shape (n_features,), optional
        A multiplier of each feature's penalty. 0 leaves the feature free.
    scale : {None, "standard", "range"}, default=None
        Penalise the coefficients of features that are divided by their standard deviation or range.
    basis : basis, optional
        The features to make of the columns. By default the columns themselves.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    accuracy : {"auto", "fast", "extended"}, default="auto"
        `"auto"` sums in float64, and again in double-double only where digits were lost.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.
    n_jobs : int, optional
        scikit-learn's name for `n_threads`, which goes first. -1 is all the CPUs.
    precompute, copy_X, verbose, random_state, selection : optional
        scikit-learn's options that cannot change an exact answer. They have no effect.

    Attributes
    ----------
    alpha_ : float
        The penalty of least mean squared error.
    l1_ratio_ : float
        The share that goes with it.
    alphas_ : ndarray of shape (n_alphas,) or (n_ratios, n_alphas)
        The penalties tried, largest first.
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_ratios, n_alphas, n_folds)
        The mean squared error on each held-out fold.
    coef_path_ : ndarray of shape (n_alphas, n_features)
        The coefficients on all the rows at each penalty, for `l1_ratio_`.
    coef_ : ndarray of shape (n_features,)
        The coefficients at `alpha_`, in the caller's units.
    intercept_ : float
        The constant term.
    n_iter_ : int
        The number of sweeps of the final fit.
    dual_gap_ : float
        Its duality gap, in the units of the objective.
    """

    _has_many_targets = False
    _results = "alpha", "alphas", "mse_path", "coef_path", "l1_ratio", "n_iter"

    def __init__(
        self,
        l1_ratio: Any = 0.5,
        *,
        alphas: Any = 100,
        eps: float = 1e-3,
        cv: Any = 5,
        positive: bool = False,
        max_iter: int = 1000,
        tol: float = 1e-10,
        penalty_factor: Any = None,
        scale: str | None = None,
        basis: Basis | None = None,
        fit_intercept: bool = True,
        accuracy: str = "auto",
        n_threads: int | None = None,
        n_jobs: int | None = None,
        precompute: Any = "auto",
        copy_X: bool = True,
        verbose: int = 0,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.l1_ratio = l1_ratio
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.positive = positive
        self.max_iter = max_iter
        self.tol = tol
        self.penalty_factor = penalty_factor
        self.scale = scale
        self.basis = basis
        self.fit_intercept = fit_intercept
        self.accuracy = accuracy
        self.n_threads = n_threads
        self.n_jobs = n_jobs
        self.precompute = precompute
        self.copy_X = copy_X
        self.verbose = verbose
        self.random_state = random_state
        self.selection = selection

    def _check_options(self) -> None:
        super()._check_options()
        checks.number("eps", self.eps, positive=True, most=1)
        if given_penalties(self.alphas) is None and not self._ratios().all():
            raise ValueError("With l1_ratio=0 no penalty zeroes the coefficients, so there is no grid: pass alphas.")

    def _ratios(self) -> np.ndarray:
        ratios = np.atleast_1d(checks.finite_array("l1_ratio", self.l1_ratio))
        if ratios.ndim != 1 or not len(ratios) or ratios.min() < 0 or ratios.max() > 1:
            raise ValueError(f"l1_ratio must be one or more numbers from 0 to 1; got {self.l1_ratio!r}.")
        return ratios

    def _search(self, expansion: Expansion, targets: Targets, splits: Splits | None) -> ElasticNetSearch:
        return ElasticNetSearch(splits, self._family(expansion, targets), self._ratios(), self._alphas(), self.eps)


class LassoCV(ElasticNetCV):
    """`Lasso` at the penalty of least cross-validated mean squared error. The rows are read once.

    Parameters
    ----------
    alphas : int or array, default=100
        The penalties to try, or how many: from the least that zeroes every coefficient down to `eps` times that.
    eps : float, default=1e-3
        The ratio of the smallest penalty to the largest, where `alphas` is a count.
    cv : int, scikit-learn splitter or iterable of (train, test) positions, default=5
        An integer makes that many folds of consecutive rows, as `KFold` does.
    positive : bool, default=False
        Whether to keep the features' coefficients at or above zero. The intercept stays free.
    max_iter : int, default=1000
        The most sweeps over the features, and then the most features that exact steps may add.
    tol : float, default=1e-10
        Descent stops once the duality gap is below `tol` times the variance of y.
    penalty_factor : array of shape (n_features,), optional
        A multiplier of each feature's penalty. 0 leaves the feature free.
    scale : {None, "standard", "range"}, default=None
        Penalise the coefficients of features that are divided by their standard deviation or range.
    basis : basis, optional
        The features to make of the columns. By default the columns themselves.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    accuracy : {"auto", "fast", "extended"}, default="auto"
        `"auto"` sums in float64, and again in double-double only where digits were lost.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.
    n_jobs : int, optional
        scikit-learn's name for `n_threads`, which goes first. -1 is all the CPUs.
    precompute, copy_X, verbose, random_state, selection : optional
        scikit-learn's options that cannot change an exact answer. They have no effect.

    Attributes
    ----------
    alpha_ : float
        The penalty of least mean squared error.
    alphas_ : ndarray of shape (n_alphas,)
        The penalties tried, largest first.
    mse_path_ : ndarray of shape (n_alphas, n_folds)
        The mean squared error on each held-out fold.
    coef_path_ : ndarray of shape (n_alphas, n_features)
        The coefficients on all the rows at each penalty.
    coef_ : ndarray of shape (n_features,)
        The coefficients at `alpha_`, in the caller's units.
    intercept_ : float
        The constant term.
    n_iter_ : int
        The number of sweeps of the final fit.
    dual_gap_ : float
        Its duality gap, in the units of the objective.
    """

    l1_ratio = 1.0

    def __init__(
        self,
        alphas: Any = 100,
        *,
        eps: float = 1e-3,
        cv: Any = 5,
        positive: bool = False,
        max_iter: int = 1000,
        tol: float = 1e-10,
        penalty_factor: Any = None,
        scale: str | None = None,
        basis: Basis | None = None,
        fit_intercept: bool = True,
        accuracy: str = "auto",
        n_threads: int | None = None,
        n_jobs: int | None = None,
        precompute: Any = "auto",
        copy_X: bool = True,
        verbose: int = 0,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.positive = positive
        self.max_iter = max_iter
        self.tol = tol
        self.penalty_factor = penalty_factor
        self.scale = scale
        self.basis = basis
        self.fit_intercept = fit_intercept
        self.accuracy = accuracy
        self.n_threads = n_threads
        self.n_jobs = n_jobs
        self.precompute = precompute
        self.copy_X = copy_X
        self.verbose = verbose
        self.random_state = random_state
        self.selection = selection
