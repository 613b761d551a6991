"""Additive models."""

from typing import Self

from .._api.binding import columns_but
from .._bases.base import Basis
from .._bases.smooth import smooth_of_each
from .._core.basis.expansion import Expansion
from .._core.mixed.additive import AdditiveProblem
from .._core.passes.gram import Targets
from .._core.passes.rows import Rows
from .._core.smooth.fitted import FittedSmooth, smooths_of, table_size
from .._storage import Stored
from .posterior import PosteriorRegressor


class AdditiveRegression(PosteriorRegressor):
    """A sum of smooths and other features, where each smooth's penalty maximises the restricted likelihood.

    It needs only the moments, so `partial_fit` and `fit_moments` choose the smoothness afresh, on the same knots.
    A feature without a penalty that earlier ones explain gets the coefficient 0, and a `RankWarning`.

    Parameters
    ----------
    basis : basis, optional
        `Smooth`s, or a `Formula` with `s`, `te` and `ti`, beside any other bases, which get no penalty. By default
        there is a smooth of each column, with fewer than ten knots where it has fewer values.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    accuracy : {"auto", "fast", "extended"}, default="auto"
        `"fast"` is one float64 pass, `"extended"` one double-double pass, and `"auto"` pays for more than the first
        only where digits were lost.
    n_threads : int, optional
        By default, the CPUs that the process may use.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients of the features, which for a smooth are its B-splines.
    intercept_ : float
        The constant term. Each smooth has a mean of 0 over the rows.
    noise_precision_ : float
        One over the variance of the noise, for a row of weight 1. Weights are precisions.
    df_resid_ : float
        The number of rows, less the effective number of coefficients.
    """

    _results = "noise_precision", "df_resid"
    _private_results = ("smooths",)

    df_resid_: float

    def __init__(
        self,
        basis: Basis | None = None,
        *,
        fit_intercept: bool = True,
        accuracy: str = "auto",
        n_threads: int | None = None,
    ) -> None:
        self.basis = basis
        self.fit_intercept = fit_intercept
        self.accuracy = accuracy
        self.n_threads = n_threads

    def _problem(self, expansion: Expansion, targets: Targets) -> AdditiveProblem:
        return AdditiveProblem(bool(self.fit_intercept))

    def _expansion_of(self, rows: Rows) -> Expansion:
        if self.basis is None:
            return smooth_of_each(rows, columns_but(rows.n_inputs, rows.reserved))
        return super()._expansion_of(rows)

    def _first_expansion(self, rows: Rows) -> Expansion:
        return self._expansion_of(rows)

    @classmethod
    def _restored(cls, stored: Stored) -> Self:
        if (results := stored.fields.part("results")).has("smooths"):
            results.array("smooths", table_size(stored.expansion))
        return super()._restored(stored)

    @property
    def smooths_(self) -> dict[str, FittedSmooth]:
        """Each smooth's effective degrees of freedom, p-value and penalty, by its name."""
        if (table := self._fitted.results["smooths"]) is None:
            raise AttributeError("This model was saved with moments=False, which leaves out its smooths' figures.")
        return smooths_of(self._fitted.solution.expansion, table)

    @property
    def _noise_df(self) -> float:
        return self.df_resid_
