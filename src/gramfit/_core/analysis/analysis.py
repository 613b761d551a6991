"""`Analysis`: one target's fit together with its rows, which is all that the questions after a fit need."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..basis.expansion import Expansion
from ..data.factors import Factor
from ..inference.covariance.base import CovarianceOptions
from ..inference.estimate import Estimate, Variance
from ..inference.fit_rows import FitRows, RowBatch
from ..inference.summary import Summary, summary_of
from ..inference.target_fit import Regressors, TargetFit


@dataclass(frozen=True)
class TermTest:
    """A row of an analysis of variance."""

    name: str
    sum_sq: float
    df: float
    f_statistic: float
    p_value: float


class Hat(NamedTuple):
    """The hat matrix at given variances. A row's leverage is its weight times `design` squared plus `of_effects`."""

    design: np.ndarray  # (rank, rows): the whitened regressors, less what the effects take up of them
    of_effects: np.ndarray
    misfit: float  # the penalised residual sum of squares
    df: float  # what that is divided by for the noise's variance
    n_fixed: float  # the effective number of the other coefficients


class RandomEffectRows(Protocol):
    """What random effects change in the rows of a fit. Each method takes a pass."""

    def residuals(self) -> np.ndarray:
        """What the effects leave, in the fit's units."""

    def hat(self) -> Hat: ...


@dataclass(frozen=True, eq=False)
class Analysis:
    """`variance` is in the fit's whitened coordinates. With absorbed effects, `estimate` leaves out their constant."""

    fit: TargetFit
    estimate: Estimate
    variance: Variance
    options: CovarianceOptions
    uses_t: bool
    predictors: Expansion  # the leading terms of the fit's expansion: all but any instruments
    rows: FitRows | None = None
    n_rows: int = 0  # of those, with any of weight 0
    is_kept: np.ndarray | None = None  # which of the data's rows they are, if not all
    instruments: Regressors | None = None  # with the exogenous features
    target_mean: float = 0.0  # where effects are absorbed, which leaves the fit's own target without one
    random: RandomEffectRows | None = None
    smooth_tests: Sequence[TermTest] = ()

    @property
    def noise_variance(self) -> float:
        return float(self.variance.matrix[0, 0]) if self.estimate.is_penalized else self.fit.noise_variance

    @property
    def has_leverage(self) -> bool:
        return self.instruments is None

    @property
    def absorbed(self) -> Sequence[Factor]:
        return () if self.options.effects is None else self.options.effects.factors

    def visit(self, take: Callable[[RowBatch], None], design: np.ndarray | None = None) -> None:
        """One pass, which gives `take` each batch in order. It raises if the rows are not those that were fitted.

        A `design` for all the rows takes the place of the batches' own.
        """
        assert self.rows is not None
        left = None if self.random is None else self.random.residuals()

        def give(batches: list[RowBatch]) -> None:
            [batch] = batches
            if left is not None:
                batch = dataclasses.replace(batch, residuals=left[batch.positions])
            if design is not None:
                batch = dataclasses.replace(batch, design=design[:, batch.positions])
            take(batch)

        self.rows.visit([self.fit], give, are_checked=True)

    def aligned(self, values: np.ndarray) -> np.ndarray:
        """Values for the kept rows, along the last axis, as values for all the data's, with NaN for the others."""
        if self.is_kept is None:
            return values
        result = np.full((*values.shape[:-1], len(self.is_kept)), np.nan)
        result[..., self.is_kept] = values
        return result

    def combinations(
        self, names: Sequence[str], values: np.ndarray, errors: np.ndarray, title: str, level: float
    ) -> Summary:
        """The table of some linear combinations, given their values and a row of whitened coordinates for each."""
        estimate = dataclasses.replace(self.estimate, variance=self.variance)
        return summary_of(estimate.derived(names, values, errors / self.fit.gain, title), level, self.uses_t)
