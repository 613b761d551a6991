"""An additive model: smooths and parametric terms, fitted from the moments alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..._errors import AccuracyWarning, warn
from ..fits.problem import GramProblem
from ..passes.gram import Gram
from ..passes.rows import Reread
from ..smooth.fitted import smooths_table
from ..solve.fit import Fit
from ..solve.posterior import DensePosterior
from ..solve.solution import Quality, Solution
from .dense_model import DenseModel, Posterior
from .likelihood import Evaluation, MarginalLikelihood

_LEAST_DF = 1e-9  # it keeps the noise finite where the coefficients can fit every row
_STRAIGHT = 60.0  # the logarithm of a weight that leaves nothing of what it penalises


@dataclass(frozen=True, eq=False)
class Optimum:
    """A model at the weights and covariances that were found."""

    model: DenseModel
    point: Evaluation
    has_converged: bool
    posterior: Posterior
    quality: Quality

    @property
    def noise_variance(self) -> float:
        return self.point.misfit / self.point.model.nu

    @property
    def df_resid(self) -> float:
        """The observations less the effective number of coefficients that were integrated out."""
        of_columns, of_effects = self.point.effective_counts
        return max(self.point.model.nu - float(of_columns.sum()) - sum(of_effects), _LEAST_DF)

    def warn_unless_converged(self) -> None:
        if not self.has_converged:
            message = "The search for the greatest marginal likelihood has not reached an optimum"
            warn(
                f"{message}, so the penalties and variances may be wrong. The noise may be too small to learn.",
                AccuracyWarning,
            )


def additive_optimum(
    gram: Gram,
    has_intercept: bool,
    features: Sequence[int],
    is_restricted: bool = True,
    on_step: Callable[[int], None] = lambda _: None,
) -> Optimum:
    """The optimum without random effects. If the free columns can fit every row, the smooths are left straight."""
    model, count = DenseModel(gram, has_intercept, features), gram.count
    nu = count - model.free.shape[1] * is_restricted
    likelihood = MarginalLikelihood(
        model.reduced, model.penalties, max(nu, _LEAST_DF), target_square=float(gram.norms[-1] ** 2)
    )
    if count > model.free.shape[1]:
        point, has_converged = likelihood.maximized(on_step=on_step)
    else:
        point, has_converged = likelihood.at(np.full(len(model.penalties), _STRAIGHT)), True
    posterior = model.posterior(point.penalty)
    return Optimum(model, point, has_converged, posterior, model.quality(posterior, point.misfit))


@dataclass(frozen=True, eq=False)
class AdditiveProblem(GramProblem):
    fit_intercept: bool

    n_grams = 12

    def solve(self, gram: Gram, reread: Reread | None = None) -> Fit:
        gram.expansion.require_room_for_moments(self.n_grams)
        whole = gram.as_whole_rows()
        optimum = additive_optimum(whole, self.fit_intercept, range(gram.expansion.n_features))
        if optimum.quality.meets_goal or reread is None:
            optimum.model.warn_of_dropped()
            optimum.warn_unless_converged()
        model, posterior, shown = optimum.model, optimum.posterior, gram.expansion.design_columns
        is_zero = np.append(not self.fit_intercept, model.equations.dropped)
        has_noise = whole.count > model.free.shape[1]
        results = {
            "noise_precision": model.gain / optimum.noise_variance * model.gain if has_noise else math.nan,
            "df_resid": optimum.df_resid,
            "smooths": smooths_table(model.smooths(optimum.point, posterior, optimum.df_resid)),
        }
        spread = DensePosterior.of(
            posterior.basis.rounded[: gram.layout.size], model.in_callers_units(posterior.basis)[shown]
        )
        return Fit(Solution.from_residuals(whole, -posterior.residual, is_zero), gram, optimum.quality, results, spread)
