"""The shape of a penalty, apart from its overall strength, and the scalings that it may apply to features."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._immutable import immutable
from ..basis.expansion import Expansion
from ..passes.gram import Gram, Targets

_MOST_CONDITION = 2.0**10  # of a well-conditioned block: it costs three digits at most


def scales_from(scale: str | None, std: np.ndarray, ranges: np.ndarray | None) -> np.ndarray:
    """What each feature is divided by. A constant feature, whose `std` is 0, is left as it is."""
    if scale is None:
        return np.ones(len(std))
    if scale == "standard":
        return np.where(std > 0, std, 1.0)
    if ranges is None:
        raise ValueError(
            'scale="range" needs each feature\'s minimum and maximum, which these moments do not hold. '
            'Collect them with ranges=True, or use scale="standard".'
        )
    return np.where(std > 0, ranges[1] - ranges[0], 1.0)


def feature_scales(gram: Gram, scale: str | None) -> np.ndarray:
    """`scales_from` for the intercept and the caller's features."""
    design_columns = gram.expansion.design_columns
    if scale is None:
        return np.ones(len(design_columns))
    return scales_from(scale, gram.std[design_columns], None if gram.ranges is None else gram.ranges[:, design_columns])


@dataclass(frozen=True, eq=False)
class PenaltyBlock:
    """The penalty `dᵀ matrix d` on the deviations d of some coefficients. Blocks may share columns."""

    columns: np.ndarray  # positions among the intercept and the caller's features
    matrix: np.ndarray  # symmetric and positive semidefinite
    rank: int  # it is stated, since rounding would leave a large weight to penalise the null space too

    @cached_property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The roots of its eigenvalues in ascending order, and its eigenvectors as columns."""
        values, vectors = np.linalg.eigh(self.matrix)
        values[: len(values) - self.rank] = 0.0
        return np.sqrt(np.maximum(values, 0.0)), vectors

    @cached_property
    def root(self) -> np.ndarray:
        """`rank` rows whose Gram is the matrix."""
        roots, vectors = self.axes
        return (vectors * roots).T[len(roots) - self.rank :]

    @property
    def is_well_conditioned(self) -> bool:
        """Whether it penalises every direction, and none far more than another."""
        squares = (self.root**2).sum(axis=1)
        return self.rank == len(self.columns) and bool(squares.max() <= _MOST_CONDITION * squares.min())


def blocks_of(expansion: Expansion, is_diagonal: np.ndarray | None = None) -> Iterator[PenaltyBlock]:
    """The blocks that the terms supply, on those of their features that the caller sees.

    A term that can do without its own penalty does so if `is_diagonal` marks any of its coefficients.
    """
    for term, span in expansion.term_spans:
        if term.needs_own_penalty and not term.penalty():
            continue
        columns = np.flatnonzero((expansion.design_columns >= span.start) & (expansion.design_columns < span.stop))
        goes_without = is_diagonal is not None and not term.needs_own_penalty and is_diagonal[columns].any()
        for matrix, rank in () if goes_without else term.penalty():
            own = expansion.design_columns[columns] - span.start
            if len(own) < term.size:  # a hidden feature's coefficient is 0
                rank = int(np.linalg.matrix_rank(PenaltyBlock(columns, matrix, rank).root[:, own]))
            if rank:
                yield PenaltyBlock(columns, matrix[np.ix_(own, own)], rank)


@immutable
class Penalty:
    """A quadratic in `d = coefficient - mean`, over the intercept and then the caller's features.

    It is the sum of the `blocks` and of a diagonal block, `Σ factor (scale d)²`, which is held as a vector.
    Scaled features are centred too, so with a `scale` the penalised intercept is the prediction at the mean row.
    """

    factor: np.ndarray  # (1 + features,): 0 leaves a coefficient free
    mean: np.ndarray  # (1 + features, targets)
    scale: str | None = None
    blocks: tuple[PenaltyBlock, ...] = ()

    @staticmethod
    def plain(expansion: Expansion, targets: Targets) -> "Penalty":
        """The same penalty on every feature, and none on the intercept."""
        factor = np.ones(1 + expansion.n_features)
        factor[0] = 0.0
        return Penalty(factor, np.zeros((len(factor), targets.count)))

    def of_targets(self, positions: np.ndarray) -> "Penalty":
        return Penalty(self.factor, self.mean[:, positions], self.scale, self.blocks)

    def roots(self, gram: Gram) -> np.ndarray:
        """The root of each coefficient's weight in the diagonal block."""
        roots = np.sqrt(self.factor)
        return roots if self.scale is None else roots * feature_scales(gram, self.scale)

    def diagonal_roots(self, gram: Gram) -> np.ndarray:
        """The root of each diagonal entry of the whole penalty's matrix."""
        roots = self.roots(gram)
        for block in self.blocks:
            roots[block.columns] = np.hypot(roots[block.columns], np.sqrt(block.matrix.diagonal()))
        return roots

    def with_scales_of(self, gram: Gram) -> "Penalty":
        """The penalty with these sums' scales in its factors, so that it is the same for any subset of their rows."""
        return Penalty(self.roots(gram) ** 2, self.mean, None, self.blocks)

    def root_times(self, gram: Gram, deviations: np.ndarray) -> np.ndarray:
        """`R @ deviations`, where `Rᵀ R` is the whole penalty's matrix."""
        diagonal = self.roots(gram)[:, None] * deviations
        return np.vstack([diagonal, *(block.root @ deviations[block.columns] for block in self.blocks)])

    @property
    def has_overlaps(self) -> bool:
        """Whether two blocks share a column."""
        columns = [column for block in self.blocks for column in block.columns.tolist()]
        return len(set(columns)) < len(columns)

    def require_diagonal(self, method: str) -> None:
        if self.blocks:
            raise ValueError(f"{method} cannot take a basis that has a penalty of its own.")
