"""`TargetFit`: the least-squares fit of one target, from which the estimators and `ols` make the same tables."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..data.double_double import DoubleDouble
from ..linalg.rounding import UNIT_ROUNDOFF
from ..passes.gram import EXTENDED_ERROR, Gram
from ..solve.combinations import about_mean, products, projected_out, rounding_of, square_norm
from ..solve.redundancies import Redundancies
from ..solve.solution import Quality
from ..solve.solver import NormalEquations
from .estimate import Estimate, Variance


def complement(directions: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span all that is orthogonal to some independent columns."""
    return np.linalg.qr(directions, mode="complete")[0].T[directions.shape[1] :]


@dataclass(frozen=True, eq=False)
class Regressors:
    """What some targets are regressed on. `basis` and `whitened` are combinations of the design columns, a column each.

    The regressors are `basis`. `whitened` is the same without instruments, and with them it is what they predict of
    `basis`. Either way it is orthonormal, so the bread of the sandwich is the identity. An intercept comes first.
    """

    gram: Gram
    basis: DoubleDouble
    whitened: DoubleDouble
    shown: np.ndarray  # the coefficients to report, as positions among the intercept and the features
    has_intercept: bool
    spans_constant: bool
    in_callers_units: Callable[[DoubleDouble], DoubleDouble]
    redundancies: Redundancies | None = None  # whose shares `in_callers_units` moves

    @staticmethod
    def of(equations: NormalEquations, is_used: np.ndarray | None = None) -> "Regressors":
        """The regressors of some normal equations, in which only the marked features take part, or all."""
        gram = equations.gram
        has_intercept = equations.fit_intercept
        root = equations.inverse_root()
        zero = None if is_used is None else ~is_used
        spans_constant = has_intercept or NormalEquations(gram, True, zero=zero).factor.rank == root.shape[1]
        is_shown = np.r_[has_intercept, np.ones(gram.expansion.n_features, bool) if is_used is None else is_used]
        units = equations.in_callers_units, equations.system.redundancies
        return Regressors(gram, root, root, np.flatnonzero(is_shown), has_intercept, spans_constant, *units)

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    def residuals_of(self, columns: DoubleDouble) -> DoubleDouble:
        """The residuals of the fit to each of some combinations of the design columns."""
        return projected_out(self.basis, partial(products, self.gram, self.whitened), columns)

    def coefficients(self, columns: DoubleDouble) -> np.ndarray:
        """The shown coefficients, in the caller's units, of some combinations of the design columns."""
        return self.in_callers_units(columns).rounded[self.gram.expansion.design_columns[self.shown]]

    @cached_property
    def root(self) -> np.ndarray:
        """The map from whitened coordinates to the shown coefficients."""
        return self.coefficients(self.basis)

    @cached_property
    def slope_directions(self) -> np.ndarray:
        """Orthonormal rows that span the whitened coordinates, apart from any constant."""
        if self.has_intercept or not self.spans_constant:
            return np.eye(self.rank)[int(self.has_intercept) :]
        return complement((self.gram.augmented[:1] @ self.whitened).rounded.T)


@dataclass(frozen=True, eq=False)
class TargetFit:
    """One target's fit.

    The target and its residual are combinations of the design columns, `gain` times the caller's.
    """

    regressors: Regressors
    name: str
    target: DoubleDouble
    residual: DoubleDouble
    gain: float
    rss: float  # the weighted sum of squares of `residual`
    count: float  # of observations
    n_absorbed: float = 0  # the independent effects, apart from the constant
    n_nested: int = 0  # those of them that lie within clusters

    @property
    def df_resid(self) -> float:
        return self.count - self.regressors.rank - self.n_absorbed

    @property
    def noise_variance(self) -> float:
        return self.rss / self.regressors.gram.mean_decay / self.df_resid

    @cached_property
    def _centered(self) -> DoubleDouble:
        return about_mean(self.regressors.gram, self.target) if self.regressors.spans_constant else self.target

    @cached_property
    def whitened_coef(self) -> np.ndarray:
        """The coefficients in whitened coordinates. If the regressors span a constant, it is left out."""
        return products(self.regressors.gram, self.regressors.whitened, self._centered).rounded[:, 0]

    def f_statistic(self, variance: Variance, directions: np.ndarray) -> float:
        """The F statistic for the coefficients being zero along some orthonormal rows of whitened coordinates."""
        return variance.wald(directions @ self.whitened_coef, directions)

    def estimate(self, variance: Variance, method: str = "Least squares") -> Estimate:
        """The figures of its table."""
        regressors, gram, tested = self.regressors, self.regressors.gram, self.regressors.slope_directions
        if regressors.whitened is regressors.basis:
            explained = float(np.sum((tested @ self.whitened_coef) ** 2))
        else:  # with instruments, the residual is not orthogonal to the fitted values
            explained = square_norm(gram, self._centered) - self.rss
        total = explained + self.rss
        has_noise = self.rss > 0 and total > 0
        names = ("intercept", *gram.expansion.feature_names)
        return Estimate(
            target=self.name,
            names=tuple(names[position] for position in regressors.shown),
            coef=0.0 + regressors.coefficients(self.target - self.residual)[:, 0] / self.gain,
            root=regressors.root / self.gain,
            variance=variance,
            f_statistic=self.f_statistic(variance, tested),
            n_tested=len(tested),
            residual_norm=math.sqrt(self.rss / gram.mean_decay) / float(self.gain),
            r2=explained / total if has_noise else 1.0,
            unexplained=self.rss / total if has_noise else 0.0,
            is_centered=regressors.spans_constant,
            count=self.count,
            df_resid=self.df_resid,
            log_weight=gram.log_weight / gram.mean_decay,
            method=method,
            gain=float(self.gain),
        )


def fit_of(regressors: Regressors, name: str, target: DoubleDouble, gain: float) -> TargetFit:
    """The fit of a combination of the design columns. A residual that is no more than rounding has an `rss` of 0."""
    gram = regressors.gram
    residual = regressors.residuals_of(about_mean(gram, target) if regressors.has_intercept else target)
    rss = square_norm(gram, residual)
    least = rounding_of(gram, residual)[0] + EXTENDED_ERROR * gram.norms @ abs(target.rounded[:, 0])
    if math.sqrt(max(rss, 0.0)) <= least:
        rss = 0.0
    return TargetFit(regressors, name, target, residual, gain, rss, gram.n_samples)


def quality_of(fit: TargetFit, instruments: Regressors | None = None) -> Quality:
    """How far the sums' rounding may move a fit, or either of its stages. docs/numerics.md derives it."""
    regressors, gram = fit.regressors, fit.regressors.gram
    of_whitened = rounding_of(gram, regressors.whitened)
    of_residual = float(rounding_of(gram, fit.residual)[0])
    moves, of_unpredicted = of_whitened * of_residual, np.zeros(regressors.rank)
    if instruments is not None:
        of_unpredicted = rounding_of(gram, regressors.basis - regressors.whitened)
        moves += of_unpredicted * rounding_of(gram, fit.residual - instruments.residuals_of(fit.residual))
    spreads = gram.std[gram.expansion.design_columns[regressors.shown]] * gram.norms[0]
    sizes = spreads * np.abs(regressors.coefficients(fit.target - fit.residual)[:, 0])
    # Coefficients that are no more than the rounding of the target would give have no digits to speak of.
    least = UNIT_ROUNDOFF * np.hypot.reduce(gram.norms[1:] * fit.target.rounded[1:, 0])
    error = (spreads * (np.abs(regressors.root) @ moves)).max() / (max(sizes.max(), least) or math.inf)
    if gram.is_extended:
        return Quality(float(error))
    covariance = np.linalg.norm(of_whitened) * np.linalg.norm(of_whitened + 2 * of_unpredicted)
    return Quality(float(error), of_residual**2 / fit.rss if fit.rss else math.inf, float(covariance))
