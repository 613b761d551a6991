"""The loss of gradient descent as a function of the scaled parameters, from the sums or from the rows."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from ..._immutable import cached, immutable
from ..._kernels.solve.descent import scale_sums, unscale_parameters
from ..basis.expansion import Expansion
from ..basis.faults import no_weight, overflow
from ..basis.scaling import Scaling
from ..data.block import Block
from ..data.double_double import DoubleDouble
from ..linalg.rounding import EPSILON
from ..passes.clean import clean_design_blocks
from ..passes.gram import Gram, Targets
from ..passes.rows import Reread
from ..solve.combinations import exact_products_with
from ..solve.penalty import scales_from
from ..solve.solution import Solution
from ..survey.spread import Spread

_NULL_CURVATURE = 1e-13  # of the largest eigenvalue: smaller ones are the rounding of dependent columns
_EIGENVALUE_TOLERANCE = 1e-6  # relative, for the largest curvature, which only sets a learning rate


@immutable
class Profile:
    """Each design column's mean, standard deviation and range in the caller's units, with the rows' scaling."""

    scaling: Scaling
    weight: float
    mean: np.ndarray
    std: np.ndarray
    ranges: np.ndarray | None

    @staticmethod
    def of_gram(gram: Gram) -> "Profile":
        return Profile(gram.scaling, gram.weight, gram.mean.rounded, gram.std, gram.ranges)

    @staticmethod
    def of_rows(blocks: Iterable[Block], expansion: Expansion) -> "Profile":
        """One pass whose cost is linear in the features."""
        layout = expansion.layout(1)
        spread, input_precision = Spread(), EPSILON
        low, high = np.full(layout.width, np.inf), np.full(layout.width, -np.inf)
        for block in blocks:
            input_precision = np.maximum(input_precision, layout.input_precision(block))
            for design_columns, weights, _ in clean_design_blocks(block, expansion, 1, layout.unscaled):
                spread = spread.joined(Spread.of(design_columns, weights))
                low, high = np.minimum(low, design_columns.min(axis=1)), np.maximum(high, design_columns.max(axis=1))
        if not spread.weight:
            raise no_weight()
        mean = spread.mean
        scaling = layout.unscaled.changed(layout.is_scaled, shift=mean[layout.is_scaled])
        std = np.where(high - low > input_precision * abs(mean), np.sqrt(spread.squares / spread.weight), 0.0)
        return Profile(scaling, spread.weight, mean, std, np.array([low, high]))


class DescentObjective:
    """J as a function of `[intercept, coefficients]` of the features `(feature - offset) * multiplier`.

    A parameter that cannot move (no intercept, or a constant feature once centred) has a multiplier of 0.
    """

    def __init__(
        self, expansion: Expansion, profile: Profile, scale: str | None, fit_intercept: bool, source: Gram | Reread
    ) -> None:
        self.expansion, self.profile, self._source = expansion, profile, source
        self.has_gram = isinstance(source, Gram)
        self.layout, design_columns = expansion.layout(1), expansion.design_columns
        mean, std = profile.mean[design_columns], profile.std[design_columns]
        is_centered = scale is not None and fit_intercept
        self.offset = mean.copy() if is_centered else np.zeros(len(design_columns))
        ranges = None if profile.ranges is None else profile.ranges[:, design_columns]
        self.multiplier = 1 / scales_from(scale, std, ranges)
        if scale is not None and not fit_intercept:
            self.multiplier[1:] = 1 / np.where(std > 0, 1 / self.multiplier, np.where(mean != 0, abs(mean), 1.0))[1:]
        if is_centered:
            self.multiplier[std == 0] = 0.0
        self.offset[0] = 0.0
        self.multiplier[0] = fit_intercept
        self._means = (mean - self.offset) * self.multiplier
        self._stds = std * self.multiplier

    @cached
    def trace(self) -> float:
        """The mean squared norm of a scaled row."""
        return float(self._means.dot(self._means) + self._stds.dot(self._stds))

    def parameters(self, coefficients: np.ndarray) -> np.ndarray:
        """The parameters that give the caller's `[intercept, coefficients]`."""
        result = np.divide(coefficients, self.multiplier, out=np.zeros(len(coefficients)), where=self.multiplier > 0)
        result[0] += self.offset.dot(coefficients)
        return result

    def coefficients(self, path: np.ndarray) -> np.ndarray:
        """The caller's `[intercept, coefficients]` for each row of parameters."""
        result = path * self.multiplier
        result[:, 0] -= result.dot(self.offset)
        return result

    def _exact_coefficients(self, parameters: np.ndarray) -> DoubleDouble:
        """The caller's coefficient of each design column and of the target, which is 0, as one column."""
        out = np.zeros((2, self.layout.width, 1))
        unscale_parameters(parameters, self.offset, self.multiplier, self.expansion.design_columns, out)
        return DoubleDouble(out)

    def solution(self, parameters: np.ndarray, targets: Targets) -> Solution:
        coefficients = DoubleDouble(self._exact_coefficients(parameters).parts.take(self.expansion.design_columns, 1))
        return Solution.from_coefficients(self.expansion, targets, self.profile.scaling, coefficients)

    def _scaled(self, products: DoubleDouble) -> DoubleDouble:
        """Sums of the scaling's design columns times something, as a row of the scaled features' means for each."""
        raw = self.profile.scaling.unscale_features(self.layout, products).parts
        out = np.empty((2, raw.shape[2], len(self.offset)))
        scale_sums(raw, self.expansion.design_columns, self.offset, self.multiplier, self.profile.weight, out)
        return DoubleDouble(out)

    def evaluate(self, parameters: np.ndarray, target_factor: float = -1.0) -> tuple[float, np.ndarray]:
        """J and its gradient."""
        raw = self._exact_coefficients(np.ascontiguousarray(parameters))
        raw.parts[0, -1, 0] = target_factor
        residual = self.profile.scaling.scale_coefficients(self.layout, raw)
        if isinstance(self._source, Gram):
            products, squares = exact_products_with(self._source, residual)
        else:
            squares, rounded = self._source(residual.rounded.T)
            products = DoubleDouble.of(rounded.T)
        return max(squares.item(), 0.0) / (2 * self.profile.weight), self._scaled(products).parts[0, 0]

    @cached
    def curvature(self) -> np.ndarray:
        assert isinstance(self._source, Gram)
        return self._scaled(self._scaled(self._source.table)).rounded * self.profile.weight

    @cached
    def curvature_range(self) -> tuple[float, float]:
        """The smallest curvature that is not rounding (0 if it is unknown), and the largest."""
        if not self.trace:
            return 1.0, 1.0
        if not math.isfinite(self.trace):
            raise overflow("The curvature of the loss")
        if self.has_gram:
            values = np.linalg.eigvalsh(self.curvature)
            return float(values[values > _NULL_CURVATURE * values[-1]][0]), float(values[-1])
        return 0.0, _largest_eigenvalue(lambda vector: self.evaluate(vector, 0.0)[1], len(self.offset))

    def flatness(self, parameters: np.ndarray, closeness: float) -> np.ndarray:
        """The two rows a, b of the test `|slope - a × slope[0]| <= b`, which does not depend on units.

        It says that the residual's mean, and its correlation with each feature, is under `closeness` or is rounding.
        """
        mean_y, std_y = self.profile.mean[-1], self.profile.std[-1]
        sizes = np.hypot(self._means, self._stds)
        centers = np.zeros(len(parameters))
        spreads = sizes
        if self.multiplier[0]:
            centers[1:], spreads = self._means[1:], np.append(1.0, self._stds[1:])
        else:
            std_y = math.hypot(mean_y, std_y)
        rounding = 2 * EPSILON * (sizes @ np.abs(parameters))
        return np.array([centers, spreads * (closeness * (std_y or abs(mean_y)) + rounding) + sizes * rounding / 4])


def _largest_eigenvalue(multiply: Callable[[np.ndarray], np.ndarray], size: int) -> float:
    from scipy.sparse.linalg import LinearOperator, eigsh

    operator = LinearOperator((size, size), matvec=lambda vector: multiply(vector.ravel()), dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(size)
    return float(eigsh(operator, k=1, which="LA", v0=start, tol=_EIGENVALUE_TOLERANCE, return_eigenvectors=False)[0])
