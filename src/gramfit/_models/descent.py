"""Least squares by gradient descent."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from .._api import checks
from .._bases.base import Basis
from .._core.basis.expansion import Expansion
from .._core.fits.descent import NEEDS_ROWS, DescentProblem
from .._core.passes.gram import Targets
from .._core.solvers.choice import fit_rows
from .._errors import warn
from .base import MomentsRegressor


def _has_partial_fit(model: "GradientDescentRegressor") -> bool:
    if model.batch_size is not None:
        raise AttributeError(NEEDS_ROWS)
    return True


class GradientDescentRegressor(MomentsRegressor):
    """Minimises `J = Σ w (ŷ - y)² / (2 Σ w)` by steps `θ ← θ - learning_rate ∇J`, all parameters at once.

    A full-batch step is a function of the moments, so after one pass it costs nothing per row.

    Parameters
    ----------
    learning_rate : "auto" or float, default="auto"
        `"auto"` takes the rate from the curvature. With mini-batches it also corrects each batch's gradient by the
        full one at the start of the epoch (SVRG), so that it converges to least squares. A number gives the textbook's
        steps, and raises `DivergenceError` if they blow up.
    max_iter : int, optional
        The most steps, or epochs with mini-batches. By default as many steps as keep the history within 64 MB, from
        1,000 to 500,000, and at most 10,000 epochs.
    tol : float, optional
        Stop once J changes by less than this. 0 runs all `max_iter` steps. By default, stop once the residual is
        uncorrelated with every feature, or mini-batches at a fixed rate have not improved J for ten epochs.
    batch_size : int, optional
        The rows per step, drawn in a new random order each epoch. By default all of them.
    scale : {"standard", "range", None}, default="standard"
        Descend on features that are centred and divided by their standard deviation or range, or on the raw ones.
    random_state : int, Generator or RandomState, optional
        The source of the mini-batches' order.
    on_divergence : {"raise", "warn"}, default="raise"
        What a rate that is too large does. `"warn"` keeps the steps made until J has blown up, to be drawn.
    basis : basis, optional
        The features to make of the columns. By default the columns themselves.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients, in the caller's units.
    intercept_ : float
        The constant term.
    loss_history_ : ndarray of shape (n_iter_ + 1,)
        J at the start and after each step, or each epoch with mini-batches.
    coef_history_ : ndarray of shape (n_iter_ + 1, n_features)
        The coefficients at the same times.
    intercept_history_ : ndarray of shape (n_iter_ + 1,)
        The intercept at the same times.
    learning_rate_ : float
        The rate that was used.
    n_iter_ : int
        The number of steps or epochs taken.
    converged_ : bool
        Whether the stopping test was met.
    """

    _has_many_targets = False
    accuracy = "auto"

    _results = "loss_history", "coef_history", "intercept_history", "learning_rate", "n_iter", "converged"

    def __init__(
        self,
        learning_rate: float | str = "auto",
        *,
        max_iter: int | None = None,
        tol: float | None = None,
        batch_size: int | None = None,
        scale: str | None = "standard",
        random_state: Any = None,
        on_divergence: str = "raise",
        basis: Basis | None = None,
        fit_intercept: bool = True,
        n_threads: int | None = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.batch_size = batch_size
        self.scale = scale
        self.random_state = random_state
        self.on_divergence = on_divergence
        self.basis = basis
        self.fit_intercept = fit_intercept
        self.n_threads = n_threads

    def _check_options(self) -> None:
        super()._check_options()
        if isinstance(self.learning_rate, str):
            checks.choice("learning_rate, unless it is a number,", self.learning_rate, ("auto",))
        else:
            checks.number("learning_rate", self.learning_rate, positive=True)
        checks.integer("max_iter", self.max_iter, optional=True)
        checks.number("tol", self.tol, optional=True)
        checks.integer("batch_size", self.batch_size, optional=True)
        checks.choice("scale", self.scale, checks.SCALES)
        checks.choice("on_divergence", self.on_divergence, ("raise", "warn"))

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, coef_init: Any = None, intercept_init: float = 0.0
    ) -> Self:
        """Descend from a starting point.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The inputs.
        y : array of shape (n_samples,)
            The target.
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.
        coef_init : array of shape (n_features,), optional
            The starting coefficients, in the caller's units. By default 0.
        intercept_init : float, default=0.0
            The starting intercept.

        Returns
        -------
        self
            The fitted model.
        """
        accumulator = self._start_fit(X, y, sample_weight)
        problem = self._for(accumulator.expansion)._problem(
            accumulator.expansion, accumulator.rows.targets, coef_init, intercept_init
        )
        return self._finish(fit_rows(problem, accumulator))

    partial_fit = available_if(_has_partial_fit)(MomentsRegressor.partial_fit)

    def _problem(
        self, expansion: Expansion, targets: Targets, coef_init: Any = None, intercept_init: float = 0.0
    ) -> DescentProblem:
        return DescentProblem(
            self.fit_intercept,
            self.scale,
            self._start(expansion, coef_init, intercept_init),
            rate=None if isinstance(self.learning_rate, str) else float(self.learning_rate),
            max_iter=self.max_iter,
            tol=None if self.tol is None else float(self.tol),
            batch_size=self.batch_size,
            random_source=lambda: checks.random_source(self.random_state),
            may_diverge=self.on_divergence == "warn",
            warn_unconverged=lambda message: warn(message, ConvergenceWarning),
        )

    def _start(self, expansion: Expansion, coef: Any, intercept: Any) -> np.ndarray:
        start = np.zeros(1 + expansion.n_features)
        if coef is None and type(intercept) is float and not intercept:
            return start
        coef = start[1:] if coef is None else np.atleast_1d(checks.finite_array("coef_init", coef))
        intercept = checks.finite_array("intercept_init", 0.0 if intercept is None else intercept)
        if coef.shape != (expansion.n_features,) or intercept.size != 1:
            raise ValueError(
                f"coef_init must have {expansion.n_features} values, one per feature, and intercept_init one; "
                f"got shapes {coef.shape} and {intercept.shape}."
            )
        start[0], start[1:] = intercept.item(), coef
        if start[0] and not self.fit_intercept:
            raise ValueError("intercept_init must be 0 with fit_intercept=False.")
        return start
