"""Fits with far more features than rows, from the rows themselves and without a features-by-features matrix."""

import dataclasses
import itertools
import math
from collections.abc import Iterable

import numpy as np

from ..._machine import memory_bytes
from ..basis.expansion import Expansion
from ..basis.faults import no_weight
from ..data.block import Block
from ..data.double_double import DoubleDouble
from ..linalg.float_cholesky import probes
from ..linalg.rounding import EPSILON, TINY
from ..linalg.svd import thin_svd
from ..passes import streaming
from ..passes.clean import clean_design_blocks
from ..passes.gram import LIGHT, Targets
from ..passes.rows import Rows
from ..solve.penalty import Penalty, scales_from
from ..solve.posterior import WidePosterior
from ..solve.solution import GOAL, Quality, Solution
from ..solve.spectrum import Spectrum
from .declined import require_squarable

ROUNDING = 2.0**-50  # of a decomposition, against the size of what it decomposes
_GRAM_CONDITION = 100.0  # up to it, the rows' Gram is decomposed, which squares it
_WHOLE_INTEGERS = 2.0**52  # beyond it, reading a target may round away its spread
_DECIDED = 1e-8  # of a feature's axis: with less of it outside the rows' span, the rows decide its coefficient
_RANK_MARGIN = 8  # times the input's rounding: a singular value of unit columns below it counts as zero


def _heavy_rows(block: Block) -> Block:
    """The block without its rows of little weight, which may lie anywhere without moving its mean."""
    if block.weights is None:
        return block
    weights = block.picked(block.weights.column(0))
    rows = block.picked(np.arange(block.inputs.n_rows))
    return dataclasses.replace(block, order=rows[~(weights < LIGHT * weights.max())])


class Dual:
    """Ridge regression at any penalty from a float64 SVD of the rows, which pays where the rows are few."""

    def __init__(
        self,
        blocks: Iterable[Block],
        n_rows: int,
        expansion: Expansion,
        targets: Targets,
        fit_intercept: bool,
        penalty: Penalty,
        *,
        is_exact: bool = False,
        may_decline: bool = False,
    ) -> None:
        """Read and decompose the rows.

        If `is_exact`, rows that differ only by the rounding of their dtype still count as different. That is right
        under a penalty, which makes the fit unique however alike the rows are. With `may_decline`, values at which the
        error bounds would not hold raise `Declined`.
        """
        expansion.require_at_most(memory_bytes() // (32 * n_rows), f"for {n_rows:,} rows in this machine's memory")
        self.expansion, self.targets, self._penalty = expansion, targets, penalty
        features, outcomes, weights = self._read(blocks, n_rows)
        self._row_precision = EPSILON if is_exact else self._precision
        self.n_samples, self.weight = len(weights), float(weights.sum())
        if not self.n_samples:
            raise no_weight()

        # `features` become what the coefficients multiply: the scaling's design columns minus `self._offset`.
        shift, mean = self._scaling.shift[expansion.design_columns], weights @ features / self.weight
        self._is_centered = fit_intercept and (penalty.factor[0] == 0 or penalty.scale is not None)
        target_shift = self._scaling.shift[-targets.count :]
        with np.errstate(over="ignore"):
            self.std = np.sqrt(weights @ (features - mean) ** 2 / self.weight)
        self.std[self.std <= self._precision * np.abs(mean + shift) + 4 * EPSILON * np.abs(mean)] = 0.0
        self.sizes = np.hypot(self.std, mean + shift)
        if may_decline:
            require_squarable(np.array([self.sizes.max(), self.std.max() + TINY, self.weight]))
        ranges = np.array([features.min(axis=0), features.max(axis=0)]) if penalty.scale == "range" else None
        self.roots = roots = np.sqrt(penalty.factor) * scales_from(penalty.scale, self.std, ranges)
        self._offset = mean.copy() if self._is_centered else -shift
        self._offset[0] = 0.0
        features -= self._offset
        outcomes -= features @ penalty.mean if penalty.mean.any() else 0.0
        level = weights @ outcomes / self.weight if fit_intercept and roots[0] == 0 else -target_shift
        self.level = DoubleDouble.of(level) + target_shift  # what the intercept starts from
        outcomes = (outcomes - level) * np.sqrt(weights)[:, None]
        self.target_sizes = np.hypot.reduce(outcomes, axis=0) / math.sqrt(self.weight)
        if (weights != 1).any():
            features *= np.sqrt(weights)[:, None]

        roots = roots.copy()
        for block in penalty.blocks:  # along its eigenvectors a block is diagonal
            self.roots[block.columns] = np.sqrt(block.matrix.diagonal())
            roots[block.columns], axes = block.axes
            features[:, block.columns] = features[:, block.columns] @ axes

        is_free = roots == 0
        is_free[0] &= fit_intercept
        self._free = np.flatnonzero(is_free)
        self.inverse_roots = np.divide(1.0, roots, out=np.zeros_like(roots), where=roots > 0)
        self.inverse_roots[0] *= fit_intercept
        free = features[:, self._free]
        sizes = np.linalg.norm(free, axis=0) + TINY
        left, values, right = np.linalg.svd(free / sizes)
        n_free = int((values > _RANK_MARGIN * self._precision).sum())
        self._free_root = right[:n_free].T / values[:n_free] / sizes[:, None]
        features *= self.inverse_roots
        self._coupling, self._free_shares = left[:, :n_free].T @ features, left[:, :n_free].T @ outcomes

        basis = left[:, n_free:]
        svd = self._decompose(features, basis)
        outcomes = basis.T @ outcomes
        self.row_space = basis, svd[0], outcomes  # what the free features leave; in it, the left vectors and y
        log_det = 2 * float(np.log(values[:n_free]).sum() + np.log(sizes[sizes > TINY]).sum())
        self.spectrum = Spectrum.of(svd, outcomes, n_free, log_det)

    @staticmethod
    def of(rows: Rows, expansion: Expansion, fit_intercept: bool, penalty: Penalty, **options: bool) -> "Dual":
        return Dual(rows.blocks(), rows.n_rows, expansion, rows.targets, fit_intercept, penalty, **options)

    def _read(self, blocks: Iterable[Block], n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        expansion, layout = self.expansion, self.expansion.layout(self.targets.count)
        features, outcomes = np.empty((n_rows, len(expansion.design_columns))), np.empty((n_rows, self.targets.count))
        weights, count = np.empty(n_rows), 0
        self._scaling = layout.unscaled
        self._precision: float = EPSILON
        for block in blocks:
            if not count and block.n_rows:
                shift = streaming.sample_scaling(layout, _heavy_rows(block)).shift
                is_target = np.arange(layout.width) >= layout.size
                is_shifted = np.where(is_target, np.abs(shift) >= _WHOLE_INTEGERS, not len(layout.products))
                self._scaling = self._scaling.changed(shift=np.where(is_shifted, shift, 0.0))
            self._precision = max(self._precision, layout.input_precision(block).max())
            for design_columns, own, _ in clean_design_blocks(block, expansion, self.targets.count, self._scaling):
                rows = slice(count, count + len(own))
                shown = slice(layout.size) if expansion.shows_all else expansion.design_columns
                features[rows] = design_columns[shown].T
                outcomes[rows] = design_columns[layout.size :].T
                weights[rows] = own
                count = rows.stop
        return features[:count], outcomes[:count], weights[:count]

    def _decompose(self, features: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The SVD of `basis.T @ features`: through the rows' Gram, several times faster, where that loses little."""
        kernel = features @ features.T
        squares, vectors = np.linalg.eigh(basis.T @ kernel @ basis)
        self._condition = _GRAM_CONDITION
        if not len(squares) or squares[0] * _GRAM_CONDITION**2 > np.linalg.eigvalsh(kernel)[-1]:
            values = np.sqrt(squares)
            return vectors, values, (basis @ vectors / values).T @ features
        design = basis.T @ features
        vectors, values, directions = thin_svd(design)
        sizes = np.linalg.norm(features, axis=0)
        balanced = np.linalg.svd(design / (sizes + TINY), compute_uv=False)
        floor = _RANK_MARGIN * self._row_precision * balanced[0]  # repeated rows leave only rounding
        rank = int((balanced > floor).sum())
        self._condition = float(balanced[0] / balanced[rank - 1]) if rank else 1.0
        return vectors[:, :rank], values[:rank], directions[:rank]

    def extremes(self) -> tuple[float, float, float]:
        """The rows' largest and least singular values, and what decomposing them has cost, against the largest."""
        values = self.spectrum.values
        largest = values.max(initial=0.0)
        least = values.min() if 0 < len(values) == self.row_space[0].shape[1] else 0.0
        return largest, least, ROUNDING * (largest / least if largest < _GRAM_CONDITION * least else 1.0)

    def quality(self, alpha: float) -> Quality:
        dependent: tuple[str, ...] = ()
        if not alpha > 0:
            is_undecided = np.einsum("ij,ij->j", *[self.spectrum.directions[:, 1:]] * 2) < 1 - _DECIDED
            dependent = tuple(itertools.compress(self.expansion.feature_names, is_undecided))
        error = 4 * ROUNDING * min(self._condition, self._damped_condition(alpha))
        return Quality(max(error, self._error_beside_rows(alpha)), dependent=dependent)

    def _error_beside_rows(self, alpha: float) -> float:
        """The relative error that each column's own rounding gives, in the directions that the rows leave open.

        It matters for columns of a far larger scale than the rest. docs/numerics.md derives it.
        """
        values, directions = self.spectrum.values, self.spectrum.directions
        spreads = self.std * self.inverse_roots
        norms = (self.std if self._is_centered else self.sizes) * self.inverse_roots * math.sqrt(self.weight)
        duals = np.hypot.reduce(self.spectrum.shares / (values**2 + alpha)[:, None], axis=0, initial=0.0)
        largest = np.abs(self.std[:, None] * self._coefficients(alpha)).max(axis=0)
        scale = ROUNDING * float((duals / (largest + TINY)).max())
        if (error := scale * spreads.max() * norms.max()) <= GOAL:
            return float(error)
        moves = norms[:, None] * probes(len(norms))
        moves -= directions.T @ ((values**2 / (values**2 + alpha))[:, None] * (directions @ moves))
        return scale * float((spreads * np.hypot.reduce(moves, axis=1)).max())

    def _damped_condition(self, alpha: float) -> float:
        """How much the coefficients magnify a relative error in the rows, under a penalty."""
        values = self.spectrum.values
        if not len(values):
            return 1.0
        # The coefficients are a sum of the rows, each times its dual weight, and those terms may cancel.
        denominators = values**2 + alpha
        duals = self.spectrum.shares * (denominators.min() / denominators)[:, None]
        gram = np.hypot.reduce(duals * (values / values.max())[:, None], axis=0)
        cancellation = np.hypot.reduce(duals, axis=0)[gram > 0] / gram[gram > 0]
        return float(cancellation.max(initial=values.max() / math.sqrt(denominators.min())))

    def _coefficients(self, alpha: float | np.ndarray) -> np.ndarray:
        """Those of the `features`, with a column for each target."""
        scaled = self.spectrum.deviations(alpha)
        deviations = self.inverse_roots[:, None] * scaled
        for block in self._penalty.blocks:
            deviations[block.columns] = block.axes[1] @ deviations[block.columns]
        theta = self._penalty.mean + deviations
        theta[self._free] += self._free_root @ (self._free_shares - self._coupling @ scaled)
        return theta

    def solution(self, alpha: float | np.ndarray, base: float | np.ndarray = 0.0) -> Solution:
        """The function that predicts the targets less `base`."""
        design_columns, size = self.expansion.design_columns, self.expansion.layout(0).size
        coefficients = DoubleDouble.of(self._coefficients(alpha))
        coefficients[0] = coefficients[0] + (self.level - base)
        if self._is_centered:
            centers = DoubleDouble.of(self._offset) + self._scaling.shift[design_columns]
            coefficients[0] = coefficients[0] - (centers[None] @ coefficients)[0]
        return Solution.from_coefficients(self.expansion, self.targets, self._scaling.take(slice(size)), coefficients)

    def posterior(self, alpha: float) -> WidePosterior:
        """The coefficients' covariance at unit noise."""
        shift = self._scaling.shift[self.expansion.design_columns]
        return WidePosterior(
            self._offset,
            self._offset + shift,
            self._free,
            np.ascontiguousarray(self._free_root),
            np.ascontiguousarray(self._coupling),
            self.inverse_roots,
            np.ascontiguousarray(self.spectrum.directions),
            1 / np.sqrt(self.spectrum.values**2 + alpha),
            1 / math.sqrt(alpha),
        )
