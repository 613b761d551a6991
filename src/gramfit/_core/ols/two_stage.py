"""Ordinary and two-stage least squares from the sums. Every vector here is a combination of the design columns."""

import dataclasses
import math
from dataclasses import dataclass, field

import numpy as np

from ..._errors import listing
from ..inference.target_fit import Regressors, TargetFit, complement, fit_of, quality_of
from ..linalg.factorization import factorize
from ..passes.gram import Gram
from ..passes.rows import Reread
from ..solve.combinations import feature_columns, products, rounding_of, target_column, zero_floor
from ..solve.solution import Quality
from ..solve.solver import NormalEquations
from .design import Design


@dataclass(frozen=True, eq=False)
class Stages:
    """The fits that a formula asks for."""

    quality: Quality
    fits: list[TargetFit] = field(default_factory=list)  # one for each target
    dropped: list[int] = field(default_factory=list)  # the features that earlier ones explain
    first: list[TargetFit] = field(default_factory=list)  # one for each endogenous feature
    instrument_directions: np.ndarray | None = None  # what the instruments add to the first stage, as whitened rows
    # With several endogenous features: the first stage of their combination that the instruments predict worst, and
    # the directions that no other combination uses. A Wald test of those is Kleibergen and Paap's test of rank, or
    # with classical errors Cragg and Donald's.
    weakest: tuple[TargetFit, np.ndarray] | None = None


def ordered_equations(gram: Gram, design: Design, features: list[int]) -> NormalEquations:
    """The normal equations of these features alone, without any that earlier ones explain."""
    zero = None if len(features) == gram.expansion.n_features else ~design.marks(features)
    return NormalEquations(gram, design.has_intercept, zero=zero, drop_order=features, skips_redundant=True)


def _regressors(equations: NormalEquations, design: Design, features: list[int]) -> Regressors:
    regressors = Regressors.of(equations, design.marks(features) & ~equations.dropped)
    return dataclasses.replace(regressors, shown=regressors.shown[1:]) if design.is_absorbed else regressors


def _second_stage(own: Regressors, instruments: Regressors) -> Regressors | None:
    """The regressors, whitened as the instruments predict them. None if those predictions are dependent."""
    gram, predicted = own.gram, own.basis - instruments.residuals_of(own.basis)
    floor = zero_floor(gram, gram.input_rounding @ np.abs(own.basis.rounded), rounding_of(gram, own.basis))
    factor = factorize(products(gram, predicted, predicted), floor)
    if factor.rank < own.rank:
        return None
    root = factor.inverse_root()
    return dataclasses.replace(own, basis=own.basis @ root, whitened=predicted @ root)


def _weakest(own: Regressors, instruments: Regressors) -> tuple[TargetFit, np.ndarray]:
    directions, _, combinations = np.linalg.svd(products(own.gram, instruments.whitened, own.whitened).rounded)
    target = own.basis @ combinations[-1:].T  # the singular values are canonical correlations, the least last
    return fit_of(instruments, "", target, 1.0), directions.T[own.rank - 1 :]


def _least_squares(equations: NormalEquations, design: Design, features: list[int], reread: Reread | None) -> Stages:
    gram = equations.gram
    equations.improve(reread, residual=True, covariance=True)
    regressors, gains = _regressors(equations, design, features), gram.scaling.gain[gram.layout.size :]
    residuals, squares = -equations.residuals(), (equations.residual_norms * gains) ** 2
    fits = [
        TargetFit(
            regressors, name, target_column(gram, k), residuals[:, k : k + 1], gains[k], squares[k], gram.n_samples
        )
        for k, name in enumerate(gram.targets.names or ())
    ]
    quality = equations.quality(residual=True, covariance=True, is_last=reread is None)
    if equations.null_directions() is not None:  # rounding hid which feature to drop, so no digit is sure
        quality = dataclasses.replace(quality, coefficients=math.inf)
    return Stages(quality, fits, np.flatnonzero(equations.dropped).tolist())


def solve_stages(design: Design, gram: Gram, reread: Reread | None) -> Stages:
    """Fit every target, in two stages if some features are endogenous. There are no fits if float64 sums fail."""
    names, features = gram.expansion.feature_names, design.exogenous + design.endogenous
    plain = ordered_equations(gram, design, features)
    exogenous, endogenous = ([k for k in own if not plain.dropped[k]] for own in (design.exogenous, design.endogenous))
    if not endogenous:
        return _least_squares(plain, design, features, reread)

    given = ordered_equations(gram, design, exogenous + design.instruments)
    dropped = np.flatnonzero(plain.dropped | given.dropped).tolist()
    own, instruments = _regressors(plain, design, features), _regressors(given, design, exogenous + design.instruments)
    second = _second_stage(own, instruments) if instruments.rank >= own.rank else None
    if not gram.is_extended and (second is None or dropped):
        return Stages(Quality(is_rank_certain=False))
    instrumented = listing([names[k] for k in endogenous])
    if instruments.rank < own.rank:
        lost = [names[k] for k in np.flatnonzero(given.dropped)]
        raise ValueError(
            f"There are too few instruments: {instruments.rank - own.rank + len(endogenous)} for the {len(endogenous)} "
            f"instrumented column(s) {instrumented}.{f' Other columns explain {listing(lost)}.' if lost else ''}"
        )
    if second is None:
        raise ValueError(
            f"The instruments do not identify {instrumented}: they predict nothing of "
            f"{'some combination of these' if endogenous[1:] else 'it'} that the other features do not."
        )

    target_gains = gram.scaling.gain[gram.layout.size :]
    columns, gains = feature_columns(gram, endogenous)
    fits = [
        fit_of(second, name, target_column(gram, k), target_gains[k]) for k, name in enumerate(gram.targets.names or ())
    ]
    first = [fit_of(instruments, names[each], columns[:, k : k + 1], gains[k]) for k, each in enumerate(endogenous)]
    shared = ordered_equations(gram, design, exogenous).inverse_root()
    return Stages(
        Quality.worst([quality_of(fit, instruments) for fit in fits + first]),
        fits,
        dropped,
        first,
        complement(products(gram, instruments.whitened, shared).rounded),
        _weakest(own, instruments) if len(endogenous) > 1 else None,
    )
