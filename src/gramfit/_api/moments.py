"""`Moments`."""

import os
from typing import Any

import numpy as np

from .._core.passes.gram import Gram
from . import checks
from .alike import warn_of_alike_levels


class Moments:
    """A small, immutable summary of any number of rows, from which every model can be fitted.

    Make one with `accumulate` or `scan`. `a + b` and `sum(parts)` give the moments of all their rows.
    """

    __slots__ = ("_gram",)

    def __init__(self, gram: Gram) -> None:
        if not isinstance(gram, Gram):
            raise TypeError("Moments are made by gramfit.accumulate, gramfit.scan or gramfit.load.")
        self._gram = gram

    @property
    def n_samples(self) -> int:
        """The number of rows that have a weight above zero."""
        return self._gram.n_samples

    @property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        return self._gram.weight

    @property
    def accuracy(self) -> str:
        """`"extended"` if every row was summed in double-double, else `"fast"`."""
        return "extended" if self._gram.is_extended else "fast"

    @property
    def feature_names(self) -> list[str]:
        """The names of the basis's features."""
        return self._gram.expansion.feature_names

    @property
    def mean(self) -> np.ndarray:
        """The weighted mean of each feature."""
        return self._filled().mean.rounded[self._gram.expansion.design_columns[1:]]

    @property
    def covariance(self) -> np.ndarray:
        """The weighted covariance of the features, divided by the total weight (`ddof=0`)."""
        design_columns = self._gram.expansion.design_columns[1:]
        return self._filled().covariance().rounded[np.ix_(design_columns, design_columns)]

    def _filled(self) -> Gram:
        if not self.n_samples:
            raise ValueError("These moments hold no rows.")
        return self._gram

    def select(self, features: Any) -> "Moments":
        """Keep only some of the features.

        Parameters
        ----------
        features : sequence of str or int
            The features to keep, by name or position, in the order wanted.

        Returns
        -------
        Moments
            Without a basis, the same as accumulating only those columns, so a model fitted to it takes only those.
            With a basis, a model still takes all the original columns.
        """
        names = self.feature_names
        return Moments(self._gram.narrowed(checks.positions("select", features, names, len(names))))

    def decay(self, factor: float) -> "Moments":
        """Make the rows so far count less.

        Parameters
        ----------
        factor : float
            From 0 to 1. Each row then counts that share of what it did in the fit, so standard errors grow. It is
            taken to be as precise as before: decaying all the rows alike leaves the estimate of the noise as it was.

        Returns
        -------
        Moments
            The moments with the new weights.
        """
        checks.number("factor", factor, most=1)
        return Moments(self._gram.decayed(float(factor)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the moments to a file that `gramfit.load` reads, in this release and every later one.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced only once the new one is complete.
        """
        from .._storage import save_gram

        save_gram(path, self._gram)

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        merged = self._gram.merged(other._gram)
        warn_of_alike_levels(merged.expansion, [self._gram.expansion, other._gram.expansion])
        return Moments(merged)

    def __radd__(self, other: int) -> "Moments":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # where sum() starts

    def __repr__(self) -> str:
        features, targets = self._gram.expansion.n_features, self._gram.targets.count
        return f"<Moments of {self.n_samples:,} rows, {features:,} features, {targets} target(s), {self.accuracy}>"


def check_summing_options(accuracy: str, ranges: bool, folds: int | None, n_threads: int | None) -> None:
    checks.choice("accuracy", accuracy, checks.ACCURACIES)
    checks.flag("ranges", ranges)
    checks.integer("folds", folds, least=2, most=10_000, optional=True)
    checks.integer("n_threads", n_threads, optional=True)
