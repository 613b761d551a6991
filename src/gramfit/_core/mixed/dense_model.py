"""`DenseModel`: the parametric terms and the smooths of a model, as combinations of the design columns.

Whatever has no penalty is made orthonormal and projected out of the rest, in double-double. The marginal likelihood
then sees well-conditioned columns, whatever the units and offsets are, and penalties that are diagonal.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._errors import RankWarning, listing, warn
from ..basis.terms.smooth import MOST_SMOOTH_FUNCTIONS
from ..data.double_double import DoubleDouble
from ..inference.target_fit import Regressors, TargetFit, quality_of
from ..linalg import symmetric
from ..linalg.factorization import Digits, factorize
from ..passes.gram import Gram
from ..smooth.blocks import SmoothBlock, smooth_blocks
from ..smooth.fitted import FittedSmooth, smooth_test
from ..solve.combinations import (
    callers_columns,
    products,
    projected_out,
    rounding_of,
    square_norm,
    target_column,
    term_sizes,
    zero_floor,
)
from ..solve.solution import Quality
from ..solve.solver import NormalEquations
from .likelihood import Evaluation

_DEPENDENT = 1e-11  # of an unpenalised function's norm: the rounding of its B-spline coefficients leaves less


@dataclass(frozen=True, eq=False)
class _Part:
    """Where one smooth lies in a `DenseModel`."""

    block: SmoothBlock
    n_free: int
    columns: slice  # among the penalised ones
    weights: slice
    log_units: np.ndarray  # of its penalties: what a weight of 1 is in the caller's units


@dataclass(frozen=True, eq=False)
class Posterior:
    """A fit at given weights. `basis` is a root of the coefficients' covariance at unit noise."""

    residual: DoubleDouble
    basis: DoubleDouble


class DenseModel:
    """`free` is orthonormal, with the parametric columns first. `penalized` and `left`, of y, are orthogonal to it.

    `features` are those that it may use, in the order in which dependent ones are kept.
    """

    def __init__(self, gram: Gram, has_intercept: bool, features: Sequence[int]) -> None:
        self.gram = gram
        self.target = target_column(gram, 0)
        self.gain = float(gram.scaling.gain[gram.layout.size])
        self.arguments = has_intercept, features
        design_columns, blocks = gram.expansion.design_columns[1:], smooth_blocks(gram.expansion)
        in_smooths = {column for block in blocks for column in block.columns.tolist()}
        if len(in_smooths) > MOST_SMOOTH_FUNCTIONS:
            raise ValueError(
                f"The smooths have {len(in_smooths):,} functions, and the limit is {MOST_SMOOTH_FUNCTIONS:,}. Use a "
                "smaller k, or fewer levels in by."
            )
        order = [feature for feature in features if design_columns[feature] not in in_smooths]
        is_used = np.isin(np.arange(len(design_columns)), order)
        self.equations = NormalEquations(gram, has_intercept, zero=~is_used, drop_order=order, skips_redundant=True)
        self.shown = np.flatnonzero(np.r_[has_intercept, is_used & ~self.equations.dropped])
        self.free = self.equations.inverse_root()
        self.n_parametric, self.is_rank_certain = self.free.shape[1], self.equations.quality().is_rank_certain
        self._parts: list[_Part] = []
        self.penalties, self.penalized = np.zeros((0, 0)), DoubleDouble.zeros(gram.layout.width, 0)
        self._images = self.free.T @ gram.augmented
        for block in blocks:
            self._add(block)
        self.penalized, self.left = self._projected(self.penalized), self._projected(self.target)
        both = DoubleDouble.join([self.penalized, self.left], axis=1)
        self.reduced = products(gram, both, both)

    def _projected(self, columns: DoubleDouble) -> DoubleDouble:
        """What the free columns leave."""
        return projected_out(self.free, self._images.__matmul__, columns)

    def _add_free(self, columns: DoubleDouble) -> int:
        """Add what some functions have beside the free columns so far, as `x + s(x)` holds the line only once."""
        gram, rest = self.gram, self._projected(columns)
        floor = zero_floor(gram, _DEPENDENT * term_sizes(gram, columns), rounding_of(gram, rest))
        factor = factorize(products(gram, rest, rest), floor)
        self.is_rank_certain &= gram.is_extended or factor.rank == columns.shape[1]
        added = rest @ factor.inverse_root()
        self.free = DoubleDouble.join([self.free, added], axis=1)
        self._images = DoubleDouble.join([self._images, added.T @ gram.augmented], axis=0)
        return factor.rank

    def _add(self, block: SmoothBlock) -> None:
        functions, penalties = block.functions(self.gram)
        columns = callers_columns(self.gram, block.columns, functions)
        is_free = ~penalties.any(axis=0)
        sizes = term_sizes(self.gram, columns)
        exponents = np.frexp(np.where(sizes > 0, sizes, sizes.max() or 1.0))[1]
        columns = columns * np.ldexp(1.0, -exponents)
        n_free = self._add_free(columns[:, np.flatnonzero(is_free)]) if is_free.any() else 0
        with np.errstate(divide="ignore"):
            logs = (np.log(penalties) - 2 * math.log(2) * exponents)[:, ~is_free]
        centers = np.array([own[np.isfinite(own)].mean() for own in logs])
        spans = np.array([margin.knots[-1] - margin.knots[0] for margin in block.margins])
        n_weights, n_columns = self.penalties.shape
        more = logs.shape
        places = slice(n_columns, n_columns + more[1]), slice(n_weights, n_weights + more[0])
        self._parts.append(_Part(block, n_free, *places, 3 * np.log(spans) - centers))
        self.penalties = np.pad(self.penalties, ((0, more[0]), (0, more[1])))
        self.penalties[n_weights:, n_columns:] = np.exp(logs - centers[:, None])
        self.penalized = DoubleDouble.join([self.penalized, columns[:, np.flatnonzero(~is_free)]], axis=1)

    def posterior(self, penalty: np.ndarray) -> Posterior:
        """The fit without random effects, in double-double, given the diagonal of the penalty."""
        if not len(penalty):
            return Posterior(self.left, self.free)
        matrix = self.reduced[:-1, :-1] + np.diag(penalty)
        factor = factorize(matrix, np.zeros((2, len(penalty))), Digits.SOLVES)
        residual = self.left - self.penalized @ factor.solve(self.reduced[:-1, -1:])
        return Posterior(
            residual, DoubleDouble.join([self.free, self.penalized.rounded @ factor.inverse_root().rounded], axis=1)
        )

    def target_fit(self, posterior: Posterior, df_resid: float, rss: float | None = None) -> TargetFit:
        """The fit as the questions after a fit take it. Its residual leaves out any random effects."""
        gram, has_intercept = self.gram, self.equations.fit_intercept
        shared = self.shown, has_intercept, has_intercept, self.equations.in_callers_units
        regressors = Regressors(gram, posterior.basis, posterior.basis, *shared)
        if rss is None:
            rss = max(square_norm(gram, posterior.residual), 0.0)
        name, count = (gram.targets.names or ("y",))[0], gram.n_samples
        n_absorbed = count - regressors.rank - df_resid
        return TargetFit(regressors, name, self.target, posterior.residual, self.gain, rss, count, n_absorbed)

    def quality(self, posterior: Posterior, misfit: float) -> Quality:
        """How far the sums' rounding may move the coefficients, at given weights, and the residual sum of squares."""
        fit = self.target_fit(posterior, 1.0, misfit)
        with_smooths = replace(fit.regressors, shown=np.arange(1 + self.gram.expansion.n_features))
        quality = quality_of(replace(fit, regressors=with_smooths))
        if self.n_parametric < len(self.shown):  # rounding hid which feature to drop, so no digit is sure
            quality = replace(quality, coefficients=math.inf)
        return replace(quality, is_rank_certain=self.is_rank_certain or self.gram.is_extended)

    def warn_of_dropped(self, start: str = "Dropped") -> None:
        if names := list(itertools.compress(self.gram.expansion.feature_names, self.equations.dropped)):
            warn(f"{start}, as explained by earlier features: {listing(names, 5)}.", RankWarning)

    def in_callers_units(self, columns: DoubleDouble) -> np.ndarray:
        """The caller's coefficient of each design column, for some combinations of the scaled ones."""
        return self.equations.in_callers_units(columns).rounded

    def smooths(
        self, point: Evaluation, posterior: Posterior, df_resid: float, weight_scale: float = 1.0
    ) -> list[FittedSmooth]:
        """The figures of each smooth."""
        gram, own = self.gram, point.penalized
        coefficients = self.in_callers_units(self.target - posterior.residual)[:, 0]
        root = self.in_callers_units(posterior.basis) * math.sqrt(point.misfit / point.model.nu)
        shrinkage = point.inverse[own, own] * point.penalty
        kept, kept_twice = 1 - shrinkage.diagonal(), 1 - np.einsum("ij,ji->i", shrinkage, shrinkage)
        result = []
        for part in self._parts:
            columns = part.block.columns
            plain = callers_columns(gram, columns)
            half = symmetric.root(products(gram, plain, plain).rounded).T
            rank = part.n_free + float(kept_twice[part.columns].sum())
            test = smooth_test(half @ coefficients[columns], half @ root[columns], rank, df_resid)
            with np.errstate(over="ignore"):
                weights = (np.exp(point.parameters[part.weights] + part.log_units) * weight_scale).tolist()
            edf, most = part.n_free + float(kept[part.columns].sum()), part.n_free + len(kept[part.columns])
            result.append(FittedSmooth(edf, most, *test, weights[0] if len(weights) == 1 else tuple(weights)))
        return result
