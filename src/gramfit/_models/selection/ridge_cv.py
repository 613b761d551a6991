"""Ridge regression with the penalty chosen by cross-validation."""

from dataclasses import replace
from typing import Any

from ..._api import checks
from ..._api.moments import Moments
from ..._bases.base import Basis
from ..._core.basis.expansion import Expansion
from ..._core.fits.ridge_search import RidgeSearch
from ..._core.fits.splits import Search, Splits
from ..._core.passes.gram import Gram, Targets
from ..._core.passes.rows import Rows
from .validated import ValidatedRegressor, given_penalties


class RidgeCV(ValidatedRegressor):
    """`Ridge` at the penalty of least cross-validated mean squared error.

    k-fold reads the rows once and leave-one-out twice, however many penalties there are.

    Parameters
    ----------
    alphas : int or array, optional
        The penalties to try, or how many to spread over a range that follows the features' scale. By default 100.
    cv : int, scikit-learn splitter or iterable of (train, test) positions, optional
        An integer makes that many folds of consecutive rows, as `KFold` does. By default exact leave-one-out.
    alpha_per_target : bool, default=False
        Whether each target gets its own best penalty.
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
    scoring : str or callable, optional
        A scikit-learn scorer that chooses the penalty, in place of the mean squared error. With `cv`, it costs a fit
        for each penalty and fold.
    store_cv_results : bool, default=False
        Whether leave-one-out keeps `cv_results_`.
    gcv_mode : str, optional
        scikit-learn's choice of decomposition, which has no effect.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
        The penalty of least mean squared error: over all targets, or with `alpha_per_target` for each of several.
    alphas_ : ndarray of shape (n_alphas,)
        The penalties tried.
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_alphas, n_targets, n_folds)
        The mean squared error on each held-out fold, and for each target that has a penalty of its own.
        Leave-one-out has one column, the mean over the rows.
    coef_path_ : ndarray of shape (n_alphas, n_features) or (n_alphas, n_targets, n_features)
        The coefficients on all the rows at each penalty. They are computed when first read.
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients at `alpha_`, in the caller's units.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term.
    best_score_ : float or ndarray of shape (n_targets,)
        The score at `alpha_`. Without `scoring`, it is minus the mean weighted squared error for leave-one-out, and
        the folds' mean R² for `cv`.
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        With `store_cv_results`, each row's weighted squared leave-one-out error, or with `scoring` its prediction.
    """

    _results = "alpha", "alphas", "mse_path", "coef_path"
    _optional_results = "best_score", "cv_results"
    _flattens_one_target = True

    def __init__(
        self,
        alphas: Any = None,
        *,
        cv: Any = None,
        alpha_per_target: bool = False,
        penalty_factor: Any = None,
        scale: str | None = None,
        basis: Basis | None = None,
        fit_intercept: bool = True,
        accuracy: str = "auto",
        n_threads: int | None = None,
        scoring: Any = None,
        store_cv_results: bool = False,
        gcv_mode: str | None = None,
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.alpha_per_target = alpha_per_target
        self.penalty_factor = penalty_factor
        self.scale = scale
        self.basis = basis
        self.fit_intercept = fit_intercept
        self.accuracy = accuracy
        self.n_threads = n_threads
        self.scoring = scoring
        self.store_cv_results = store_cv_results
        self.gcv_mode = gcv_mode

    def _check_options(self) -> None:
        super()._check_options()
        given_penalties(self.alphas)
        checks.flag("alpha_per_target", self.alpha_per_target)
        checks.flag("store_cv_results", self.store_cv_results)
        if self.store_cv_results and self.cv is not None:
            raise ValueError("cv!=None and store_cv_results=True are incompatible: only leave-one-out keeps them.")
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise TypeError(f"scoring must be the name of a scorer, a callable or None; got {self.scoring!r}.")

    def _for_rows(self, search: Search, rows: Rows, X: Any, y: Any, sample_weight: Any) -> Search:
        assert isinstance(search, RidgeSearch)
        if self.scoring is None and not self.store_cv_results:
            return search
        from .scoring import FoldScoring, LeftOutScoring

        if search.splits is None:
            return replace(search, scoring=LeftOutScoring(self, rows))
        return replace(search, scoring=FoldScoring(self, search.splits.pairs(rows.n_rows), X, y, sample_weight))

    def _gram_of(self, moments: Moments, noun: str) -> Gram:
        if self.scoring is not None or self.store_cv_results:
            raise ValueError("scoring and store_cv_results need the rows: call fit, or leave them out.")
        return super()._gram_of(moments, noun)

    def _splits(self, rows: Rows, X: Any, y: Any, groups: Any) -> Splits | None:
        return None if self.cv is None and groups is None else super()._splits(rows, X, y, groups)

    def _search(self, expansion: Expansion, targets: Targets, splits: Splits | None) -> RidgeSearch:
        penalty = self._penalty(expansion, targets)
        return RidgeSearch(splits, self.fit_intercept, penalty, self._alphas(), self.alpha_per_target)
