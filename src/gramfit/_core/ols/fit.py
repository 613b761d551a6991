"""The whole fit of a formula: the sums, within any absorbed effects; the stages; and their tables."""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._errors import listing, warn
from ..absorb.degrees_of_freedom import count_effects
from ..absorb.within import Within, absorb
from ..analysis.analysis import Analysis
from ..basis.faults import overflow
from ..basis.terms import Term
from ..fits.accuracy import Accumulator
from ..inference.covariance import variances
from ..inference.covariance.base import CovarianceOptions
from ..inference.estimate import TWO_STAGE, Estimate, Variance
from ..inference.fit_rows import FitRows
from ..inference.target_fit import TargetFit
from ..solve.combinations import about_mean, square_norm
from ..solve.solution import Quality
from .design import Design
from .dropped import Dropped, is_absorbed
from .panel import Observations, Panel
from .predictor import Predictor, predictor_of
from .two_stage import Stages, ordered_equations, solve_stages

_WEAK_F = 10  # Staiger and Stock's rule of thumb


@dataclass(frozen=True, eq=False)
class Solved:
    """A formula's fits together with their rows. Any covariance can be had from these, without absorbing again."""

    stages: Stages
    panel: Panel
    rows: FitRows
    within: Within | None


@dataclass(frozen=True, eq=False)
class Fitted:
    """The result of a formula's fit, as plain data."""

    estimates: list[Estimate]  # one for each target
    first_stages: list[Estimate]
    first_stage_f: np.ndarray
    predictor: Predictor
    dropped: tuple[str, ...]  # features
    n_dropped: int  # rows
    targets: tuple[Term, ...]  # empty for computed targets from a file of format 2


def solve(panel: Panel, design: Design, n_threads: int, on_step: Callable[[int], None]) -> Solved:
    """Sum the rows, within any absorbed effects, and fit every stage. `on_step` is told of the solver's progress."""
    rows, within = Observations(panel, design.targets), None
    if panel.absorbed:
        every = design.exogenous + design.instruments + design.endogenous
        judge = functools.partial(ordered_equations, design=design, features=every)
        effects = panel.codes, panel.absorbed, panel.slopes, panel.weights
        within = absorb(rows, design.expansion, *effects, judge, n_threads, on_step)
        stages = solve_stages(design, within.gram, None)
    else:
        stages = Accumulator(rows, design.expansion, "auto", n_threads).solve(
            functools.partial(solve_stages, design), 0.0
        )
    gram = stages.fits[0].regressors.gram
    return Solved(stages, panel, FitRows(rows.blocks, gram, within.effects if within else None, n_threads), within)


def _with_effects_counted(solved: Solved, options: CovarianceOptions) -> list[TargetFit]:
    """The fits of the targets, of the first stages, and of the weakest one, with their degrees of freedom."""
    stages, factors = solved.stages, solved.panel.absorbed
    dimensions = () if options.clustering is None else options.clustering.dimensions
    n_absorbed, n_nested = count_effects(factors, solved.panel.slopes, dimensions)
    fits = [*stages.fits, *stages.first, *([] if stages.weakest is None else stages.weakest[:1])]
    fits = [dataclasses.replace(fit, n_absorbed=n_absorbed, n_nested=n_nested) for fit in fits]
    for fit in fits:
        if fit.df_resid <= 0:
            raise ValueError(
                "ols needs more observations than coefficients and absorbed effects, to estimate the noise; there "
                f"are {fit.count:,} and {fit.count - fit.df_resid:,}."
            )
    return fits


def for_callers_weights(estimate: Estimate, panel: Panel) -> Estimate:
    """An estimate from the panel's scaled weights, as it is for the caller's own. It must be finite."""
    if not np.isfinite(estimate.coef).all():
        raise overflow("A coefficient")
    return dataclasses.replace(
        estimate,
        weights=panel.weight_name,
        residual_norm=estimate.residual_norm * math.sqrt(panel.weight_scale),
        gain=estimate.gain / math.sqrt(panel.weight_scale),
        log_weight=estimate.log_weight + estimate.count * math.log(panel.weight_scale),
    )


def _estimate(solved: Solved, fit: TargetFit, variance: Variance, method: str) -> Estimate:
    """A fit's figures, with any absorbed effects counted in R²."""
    estimate = for_callers_weights(fit.estimate(variance, method), solved.panel)
    if solved.within is None:
        return estimate
    square = square_norm(solved.within.total, about_mean(solved.within.total, fit.target))
    unexplained = fit.rss / square if square > 0 else 0.0
    return dataclasses.replace(
        estimate,
        root=estimate.root[:, 1:],  # the effects hold the constant
        variance=dataclasses.replace(variance, matrix=variance.matrix[1:, 1:], floor=variance.floor[1:, 1:]),
        r2=1 - unexplained,
        unexplained=unexplained,
        r2_within=math.nan if is_absorbed(solved.within.gram, fit.target.rounded[:, 0]) else estimate.r2,
        absorbed=(
            *((factor.name, factor.size) for factor in solved.panel.absorbed if factor.names),
            *((slope.label, slope.factor.size) for slope in solved.panel.slopes),
        ),
    )


def _strength_note(first: list[Estimate], each_f: list[float], weakest_f: float) -> str:
    """The line of the table that tells how strong the instruments are. Weak ones get a warning."""
    note = f"First-stage F: {listing([f'{own.target} {f:.4g}' for own, f in zip(first, each_f, strict=True)], 5)}"
    if len(first) > 1:
        note += f"; {'Cragg-Donald' if first[0].variance.kind == 'classical' else 'Kleibergen-Paap'} F {weakest_f:.4g}"
    if not weakest_f >= _WEAK_F:
        state = f"are weak ({note}; under {_WEAK_F}), so"
        if math.isnan(weakest_f):
            state = "cannot be tested, as too few clusters or rows inform their covariance. If they are weak,"
        warn(
            f"The instruments {state} the estimates lean towards those of least squares, and their tests may mislead.",
            UserWarning,
        )
    return note


class StageFigures(NamedTuple):
    """A solved formula's figures under one covariance."""

    estimates: list[Estimate]  # one for each target
    first_stages: list[Estimate]
    first_stage_f: np.ndarray


def tables(solved: Solved, design: Design, options: CovarianceOptions, are_checked: bool = False) -> StageFigures:
    """The figures of every stage, with a warning if the instruments are weak.

    If the rows `are_checked`, any that are read again must be seen to be those that were solved.
    """
    stages, fits = solved.stages, _with_effects_counted(solved, options)
    notes = Dropped(solved.rows.gram, design, stages.dropped).notes(solved.panel)
    pairs = list(zip(fits, variances(fits, options, solved.rows, are_checked), strict=True))
    n_targets = len(stages.fits)
    first_pairs = pairs[n_targets : n_targets + len(stages.first)]
    first = [_estimate(solved, *pair, "First stage") for pair in first_pairs]
    each_f = list[float]()
    if (directions := stages.instrument_directions) is not None:
        each_f = [fit.f_statistic(variance, directions) for fit, variance in first_pairs]
        weakest_f = each_f[0]
        if stages.weakest is not None:
            fit, variance = pairs[-1]
            own = stages.weakest[1]
            weakest_f = fit.f_statistic(variance, own) * len(own) / len(directions)
        notes.append(_strength_note(first, each_f, weakest_f))
    method = TWO_STAGE if first else "Least squares"
    estimates = [
        dataclasses.replace(_estimate(solved, *pair, method), notes=tuple(notes)) for pair in pairs[:n_targets]
    ]
    return StageFigures(estimates, first, np.array(each_f))


def report(solved: Solved, design: Design, options: CovarianceOptions) -> Fitted:
    """The tables and the predictor of a solved formula, with warnings of whatever the caller should know."""
    dropped, quality = Dropped(solved.rows.gram, design, solved.stages.dropped), solved.stages.quality
    dropped.warn()
    if solved.within is None:
        Quality(quality.coefficients).warn_of_lost_digits()
    else:
        advice = "The features are nearly dependent, or levels are too weakly connected, as by tiny weights."
        Quality(max(quality.coefficients, solved.within.error)).warn_of_lost_digits(advice)
    figures = tables(solved, design, options)
    predictor = predictor_of(solved.stages.fits, design.predictors, solved.panel, solved.within)
    return Fitted(*figures, predictor, dropped.names, solved.panel.n_dropped, design.targets)


def analysis_of(
    solved: Solved, design: Design, options: CovarianceOptions, position: int, estimate: Estimate
) -> Analysis:
    """The analysis of the target at a `position`, whose figures are `estimate`."""
    fit = _with_effects_counted(solved, options)[position]
    variance = estimate.variance
    first = solved.stages.first
    mean = 0.0
    if solved.within is not None:
        total = solved.within.total
        mean = float((total.augmented[:1] @ fit.target).rounded[0, 0]) / total.weight / fit.gain
        matrix, floor = (np.pad(square, (1, 0)) for square in (variance.matrix, variance.floor))  # for the constant
        variance = dataclasses.replace(variance, matrix=matrix, floor=floor)
    return Analysis(
        fit,
        estimate,
        variance,
        options,
        uses_t=True,
        predictors=design.predictors,
        rows=solved.rows,
        n_rows=solved.panel.n_rows,
        is_kept=solved.panel.is_kept,
        instruments=first[0].regressors if first else None,
        target_mean=mean,
    )
