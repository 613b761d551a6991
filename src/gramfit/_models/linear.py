"""Least squares."""

import dataclasses
from typing import Any

import numpy as np

from .._api import checks
from .._bases.base import Basis
from .._core.basis.expansion import Expansion
from .._core.passes.sums import Sums, Targets
from .._core.solve.elastic import combined, non_negative
from .._core.solve.prior import Prior
from .._core.solve.small import fit_small
from .._core.solve.solver import NormalEquations, Reread
from .._core.wide.dual import Dual
from .._sources.rows import Rows
from .base import Fit
from .inference import InferringRegressor


class LinearRegression(InferringRegressor):
    """Minimises `Σ w (y - ŷ)²`. Dependent features get the minimum-norm solution and a `RankWarning`.

    Parameters
    ----------
    basis : basis, optional
        The features to make of the columns. By default the columns themselves.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    positive : bool, default=False
        Whether to keep the features' coefficients at or above zero. The intercept stays free.
    accuracy : {"auto", "fast", "extended"}, default="auto"
        `"fast"` is one float64 pass, `"extended"` one double-double pass, and `"auto"` pays for more than the first
        only where digits were lost.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients, in the caller's units.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term.
    rank_ : int
        The number of independent features, not counting the intercept.
    noise_precision_ : float or ndarray of shape (n_targets,)
        The maximum-likelihood estimate `Σ w / RSS`. It is infinite for an exact fit.
    """

    def __init__(
        self,
        basis: Basis | None = None,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        accuracy: str = "auto",
        n_threads: int | None = None,
    ) -> None:
        self.basis = basis
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.accuracy = accuracy
        self.n_threads = n_threads

    def _check_options(self) -> None:
        super()._check_options()
        checks.flag("positive", self.positive)

    def _solve(self, sums: Sums, reread: Reread | None) -> Fit:
        if self.positive:
            return self._solve_positive(sums)
        equations = NormalEquations(sums, self.fit_intercept)
        equations.improve(reread, residual=True, covariance=True)
        attributes = _attributes(sums.targets, equations.rank, sums.weight, equations.rss)
        return Fit(equations.solution(), sums, equations.quality(residual=True, covariance=True), attributes)

    def _fit_small(self, X: Any, y: Any) -> Fit | None:
        small = None if self.positive else fit_small(X, y, bool(self.fit_intercept), 0.0)
        if small is None:
            return None
        attributes = {"rank_": X.shape[1], "noise_precision_": np.float64(len(y) / small.rss)}
        return Fit(*small.solution_and_sums(), attributes=attributes | self._options_for_inference())

    def _solve_positive(self, sums: Sums) -> Fit:
        vertices = non_negative(sums, self.fit_intercept, _plain_prior(sums.expansion, sums.targets), 0.0)
        solution, quality = combined(sums, self.fit_intercept, vertices)
        residual = max(vertex.equations.quality(residual=True).residual for vertex in vertices)
        rss = np.concatenate([vertex.equations.rss for vertex in vertices])
        attributes = _attributes(sums.targets, NormalEquations(sums, self.fit_intercept).rank, sums.weight, rss)
        return Fit(solution, sums, dataclasses.replace(quality, residual=residual), attributes)

    def _solve_wide(self, rows: Rows, expansion: Expansion) -> Fit | None:
        if self.positive:
            return None
        prior = _plain_prior(expansion, rows.targets)
        dual = Dual(rows.blocks(), rows.n_rows, expansion, rows.targets, self.fit_intercept, prior)
        attributes = _attributes(rows.targets, len(dual.spectrum.values), dual.weight, dual.rss(0.0))
        return Fit(dual.solution(0.0), None, dual.quality(0.0), attributes)


def _plain_prior(expansion: Expansion, targets: Targets) -> Prior:
    factor = np.ones(1 + expansion.n_features)
    factor[0] = 0.0
    return Prior(factor, np.zeros((len(factor), targets.count)))


def _attributes(targets: Targets, rank: int, weight: float, rss: np.ndarray) -> dict[str, Any]:
    precision = np.array([weight / each if each else np.inf for each in rss.tolist()])
    return {"rank_": rank, "noise_precision_": targets.shaped(precision)}
