"""Bayesian linear regression with a Gaussian prior."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._api import checks
from .._api.binding import require_basis
from .._bases.base import Basis
from .._core.basis.expansion import Expansion
from .._core.fits.accuracy import Accumulator
from .._core.fits.bayesian import BayesianProblem
from .._core.fits.length_scale import fit_with_best_scales
from .._core.fits.predicting import mean_log_density
from .._core.inference.posterior import PosteriorSummary
from .._core.passes.gram import Targets
from .._core.passes.rows import Rows
from .._core.solve.fit import Fit
from .penalized import PenalizedRegressor
from .posterior import PosteriorRegressor


class BayesianRegression(PosteriorRegressor, PenalizedRegressor):
    """The Gaussian posterior of a linear model with Gaussian noise and a Gaussian prior on its coefficients.

    Parameters
    ----------
    prior_precision : float, optional
        One over the prior variance of each coefficient. By default it is learned by maximising the evidence.
    noise_precision : float, optional
        One over the variance of the noise. By default it is learned by maximising the evidence.
    penalize_intercept : bool, default=False
        Whether the intercept has the same prior as the coefficients. Otherwise its prior is flat.
    prior_mean : float or array of shape (n_features,), optional
        The prior's mean, in the caller's units. With `penalize_intercept` it may have one more value, the intercept's,
        first.
    penalty_factor : array of shape (n_features,), optional
        A multiplier of each feature's prior precision. 0 gives the feature a flat prior.
    scale : {None, "standard", "range"}, default=None
        Put the prior on the coefficients of features that are centred and divided by their standard deviation or range.
    basis : basis, optional
        The features to make of the columns. By default the columns themselves.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    accuracy : {"auto", "fast", "extended"}, default="auto"
        `"fast"` is one float64 pass, `"extended"` one double-double pass, and `"auto"` pays for more than the first
        only where digits were lost.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The posterior mean, in the caller's units.
    intercept_ : float
        The posterior mean of the constant term.
    prior_precision_ : float
        The prior precision, given or learned.
    noise_precision_ : float
        The noise precision, given or learned.
    log_evidence_ : float
        The log marginal likelihood of the training rows. A flat prior counts as a density of 1.
    """

    _results = "prior_precision", "noise_precision"
    _private_results = ("log_evidence",)

    def __init__(
        self,
        prior_precision: float | None = None,
        *,
        noise_precision: float | None = None,
        penalize_intercept: bool = False,
        prior_mean: Any = None,
        penalty_factor: Any = None,
        scale: str | None = None,
        basis: Basis | None = None,
        fit_intercept: bool = True,
        accuracy: str = "auto",
        n_threads: int | None = None,
    ) -> None:
        self.prior_precision = prior_precision
        self.noise_precision = noise_precision
        self.penalize_intercept = penalize_intercept
        self.prior_mean = prior_mean
        self.penalty_factor = penalty_factor
        self.scale = scale
        self.basis = basis
        self.fit_intercept = fit_intercept
        self.accuracy = accuracy
        self.n_threads = n_threads

    def _check_options(self) -> None:
        super()._check_options()
        checks.number("prior_precision", self.prior_precision, positive=True, optional=True)
        checks.number("noise_precision", self.noise_precision, positive=True, optional=True)

    def _problem(self, expansion: Expansion, targets: Targets) -> BayesianProblem:
        penalty = self._penalty(expansion, targets)
        return BayesianProblem(self.fit_intercept, penalty, self.prior_precision, self.noise_precision)

    def _expansion_of(self, rows: Rows) -> Expansion:
        return super()._expansion_of(rows) if self.basis is None else require_basis(self.basis)._bound(rows)

    def _fit_rows(self, accumulator: Accumulator) -> Fit:
        if any(getattr(leaf, "is_tentative", False) for leaf in accumulator.expansion.leaves):
            return fit_with_best_scales(
                accumulator.expansion, lambda each: self._fit_rows(replace(accumulator, expansion=each))
            )
        return super()._fit_rows(accumulator)

    @property
    def log_evidence_(self) -> float:
        """The log marginal likelihood of the training rows."""
        return self._fitted.result("log_evidence")

    @property
    def covariance_(self) -> np.ndarray:
        """The posterior covariance, intercept first. Without an intercept its row and column are zero."""
        self._fitted.solution.expansion.require_room_for_moments()
        return self._posterior.covariance() / self.noise_precision_

    def summary(self, *, level: float = 0.95) -> PosteriorSummary:
        """The posterior of each coefficient, with the precisions and the evidence.

        Parameters
        ----------
        level : float, default=0.95
            The probability that each credible interval holds.

        Returns
        -------
        PosteriorSummary
            Arrays with the intercept first, and scalars. It prints as a table.
        """
        checks.tail_probability(level)
        return PosteriorSummary._of(self._fitted, np.sqrt(self._posterior.variances() / self.noise_precision_), level)

    def log_likelihood(self, X: Any, y: Any) -> float:
        """The mean log predictive density of some rows.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The same columns as in `fit`.
        y : array of shape (n_samples,)
            The observed targets.

        Returns
        -------
        float
            The mean over the rows.
        """
        rows = self._later_rows(X, y, None)
        return mean_log_density(rows, self._fit.solution, self.n_threads, self._posterior, 1 / self.noise_precision_)

    def sample_posterior(self, n: int, random_state: Any = None) -> np.ndarray:
        """Draw coefficients from the posterior.

        Parameters
        ----------
        n : int
            The number of draws.
        random_state : int, Generator or RandomState, optional
            The source of randomness.

        Returns
        -------
        ndarray of shape (n, 1 + n_features)
            A draw per row, intercept first, as in `covariance_`.
        """
        checks.integer("n", n)
        noise = checks.random_source(random_state).standard_normal((n, self._posterior.n_sources))
        return self._fit.solution.coefficients + self._posterior.deviations(noise.T).T / self.noise_precision_**0.5
