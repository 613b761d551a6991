"""The figures of a fit with smooths or random effects, as plain data."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from ..analysis.analysis import Analysis
from ..data.double_double import DoubleDouble
from ..inference.covariance.base import CovarianceOptions
from ..inference.estimate import Estimate, Likelihood, Variance
from ..inference.target_fit import TargetFit
from ..linalg.elimination import unit_scales
from ..linalg.rounding import EPSILON
from ..linalg.symmetric import with_eigenvalues
from ..ols.design import Design
from ..ols.dropped import Dropped
from ..ols.fit import Fitted, for_callers_weights
from ..ols.predictor import do_terms_cancel
from ..smooth.fitted import smooths_table
from ..solve.combinations import about_mean, square_norm
from .additive import Optimum
from .fit import MixedSolved
from .predictor import LevelPosterior, MixedPredictor
from .rows import MixedRows

_ZERO_ROOT = 1e-5  # of the noise's standard deviation: the search leaves a root of 0 closer than this
_SOUND_PIVOT = 1e-4  # of a matrix whose rows have a largest entry near 1


@dataclass(frozen=True, eq=False)
class MixedFitted:
    """`fitted` is what any formula's fit has."""

    fitted: Fitted
    smooths: np.ndarray  # as `smooths_table` gives them
    is_restricted: bool
    is_singular: bool
    has_converged: bool


def _logdet(matrix: DoubleDouble) -> float:
    """The logarithm of the absolute determinant, which powers of a large number can hide from float64.

    Each round divides the matrix by a float64 triangle, which takes up to 16 digits off its condition number.
    """
    scales = unit_scales(np.abs(matrix.rounded).max(axis=1, initial=0.0))
    matrix, total = matrix * scales[:, None], -float(np.log(scales).sum())
    for _ in range(3):
        upper = np.linalg.qr(matrix.rounded).R
        np.fill_diagonal(
            upper, pivots := np.maximum(np.abs(upper.diagonal()), EPSILON) * np.copysign(1, upper.diagonal())
        )
        total += float(np.log(np.abs(pivots)).sum())
        if (np.abs(pivots) > _SOUND_PIVOT).all():
            break
        matrix = matrix @ np.linalg.inv(upper)
    return total


def log_likelihood(optimum: Optimum) -> Likelihood:
    """lme4's log-likelihood, restricted or not, in the caller's units, and the number of parameters."""
    model, point, gram, nu = optimum.model, optimum.point, optimum.model.gram, optimum.point.model.nu
    deviance = point.value + nu * (1 + math.log(2 * math.pi / nu) - 2 * math.log(model.gain)) - gram.log_weight
    if nu < gram.count:  # the flat prior has density 1 in the caller's coefficients
        raw = model.equations.in_callers_units(model.free[:, : model.n_parametric])
        deviance -= 2 * _logdet(raw[gram.expansion.design_columns[model.shown]])
    return Likelihood(-deviance / 2, model.free.shape[1] + len(point.parameters) + 1)


def _estimate(solved: MixedSolved, fit: TargetFit, variance: Variance, method: str, notes: list[str]) -> Estimate:
    """The figures of the table, which has only the coefficients without a penalty."""
    optimum, gram = solved.optimum, fit.regressors.gram
    rotation, upper = np.linalg.qr(fit.regressors.root.T)
    sensitivities = None if variance.sensitivities is None else rotation.T @ variance.sensitivities @ rotation
    matrix = np.eye(len(upper)) * optimum.noise_variance
    total = square_norm(gram, about_mean(gram, fit.target) if fit.regressors.has_intercept else fit.target)
    rss = optimum.noise_variance * optimum.df_resid
    unexplained = min(rss / total, 1.0) if total > 0 else 0.0
    estimate = dataclasses.replace(
        fit.estimate(variance, method),
        root=upper.T / fit.gain,
        variance=dataclasses.replace(variance, matrix=matrix, floor=0 * matrix, sensitivities=sensitivities),
        f_statistic=math.nan,
        n_tested=0,
        residual_norm=math.sqrt(rss) / fit.gain,
        r2=1 - unexplained,
        unexplained=unexplained,
        df_resid=optimum.df_resid,
        notes=tuple(notes),
        likelihood=log_likelihood(optimum) if solved.factors else None,
        is_penalized=True,
    )
    return for_callers_weights(estimate, solved.panel)


def _level_posteriors(solved: MixedSolved) -> list[LevelPosterior]:
    optimum, point = solved.optimum, solved.optimum.point
    levels, elimination, gain = point.levels, point.elimination, optimum.model.gain
    noise, n_crossed = math.sqrt(optimum.noise_variance) / gain, point.n_crossed
    covariances = point.level_covariances()
    moves = np.linalg.solve(point.dense_root, point.inverse[n_crossed:])  # of all the unknowns, for each whitened one
    responses = elimination.completed(point.times_roots(np.pad(moves, ((0, 0), (0, 1))))) * noise
    result = []
    for k, (factor, root) in enumerate(zip(solved.factors, point.roots, strict=True)):
        prior = with_eigenvalues(root, lambda sizes: np.where(sizes < _ZERO_ROOT, 0.0, sizes**2))
        effects = np.pad(-levels.by_level(k, point.residual) / gain, ((1, 0), (0, 0)))
        own_responses = np.pad(levels.by_level(k, responses).transpose(1, 2, 0), ((1, 0), (0, 0), (0, 0)))
        columns = factor.columns.rounded[: optimum.model.gram.layout.size].T.copy()
        spreads = np.concatenate([prior[None], covariances[k]]) * noise * noise
        result.append(
            LevelPosterior(solved.levels[k], factor.names, columns, factor.whitening, effects, spreads, own_responses)
        )
    return result


def _predictor(solved: MixedSolved, design: Design, fit: TargetFit) -> MixedPredictor:
    gram, size = fit.regressors.gram, fit.regressors.gram.layout.size
    expansion = dataclasses.replace(design.expansion, is_named=True, notation=design.predictors.notation)
    factors: DoubleDouble = ((fit.target - fit.residual) / fit.gain)[:size].T.copy()
    is_exact = do_terms_cancel(gram, fit.residual)
    root = fit.regressors.basis.rounded[:size] * (math.sqrt(solved.optimum.noise_variance) / fit.gain)
    random = _level_posteriors(solved) if solved.factors else []
    return MixedPredictor(expansion, gram.scaling.take(slice(size)), factors, is_exact, [], 0, root, np.ones(1), random)


def report_mixed(solved: MixedSolved, design: Design) -> tuple[MixedFitted, Analysis]:
    """The plain figures of a solved formula, and its analysis."""
    optimum, panel = solved.optimum, solved.panel
    optimum.warn_unless_converged()
    fit = optimum.model.target_fit(optimum.posterior, optimum.df_resid)
    dropped = Dropped(optimum.model.gram, design, np.flatnonzero(optimum.model.equations.dropped).tolist())
    dropped.warn()
    optimum.quality.warn_of_lost_digits()
    matrix = np.eye(fit.regressors.rank) * optimum.noise_variance
    variance = Variance("classical", matrix, 0 * matrix, optimum.df_resid, sensitivities=solved.sensitivities)
    is_restricted = optimum.point.model.nu < fit.count or not optimum.model.free.shape[1]
    method = f"{'Mixed' if solved.factors else 'Additive'} model by {'REML' if is_restricted else 'ML'}"
    estimate = _estimate(solved, fit, variance, method, dropped.notes(panel))
    predictor = _predictor(solved, design, fit)
    smooths = optimum.model.smooths(optimum.point, optimum.posterior, optimum.df_resid, panel.weight_scale)
    fitted = Fitted([estimate], [], np.zeros(0), predictor, dropped.names, panel.n_dropped, design.targets)
    analysis = Analysis(
        fit, estimate, variance, CovarianceOptions(), True, design.predictors, solved.rows, panel.n_rows, panel.is_kept
    )
    if solved.factors:
        analysis = dataclasses.replace(analysis, random=MixedRows(solved, predictor, analysis))
    figures = MixedFitted(
        fitted, smooths_table(smooths), is_restricted, optimum.point.is_singular, optimum.has_converged
    )
    return figures, analysis
