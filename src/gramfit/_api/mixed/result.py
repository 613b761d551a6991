"""`MixedFit`: what `gam` and `lmm` return."""

import dataclasses
import functools
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.analysis.analysis import Analysis, TermTest
from ..._core.inference.estimate import Estimate
from ..._core.inference.printing import TextTable
from ..._core.inference.summary import Summary
from ..._core.mixed.predictor import LevelPosterior
from ..._core.mixed.report import MixedFitted, log_likelihood, report_mixed
from ..._core.ols.predictor import keys_in_order
from ..._core.smooth.fitted import FittedSmooth, smooths_of
from ..._storage import Stored
from ..._storage.mixed import read_mixed, save_mixed
from .. import checks
from ..covariance import StandardErrors
from ..ols.fit_data import FitData
from ..ols.shared import FormulaFit


@dataclass(frozen=True, eq=False, repr=False)
class RandomEffects:
    """The random effects of one factor.

    Attributes
    ----------
    names : tuple of str
        The columns that vary with it, such as the intercept.
    covariance : ndarray of shape (len(names), len(names))
        That of a level's effects, in the caller's units.
    effects, std_err : dict
        For each level, its predicted effects, and their standard deviations given the fixed effects.
    """

    names: tuple[str, ...]
    covariance: np.ndarray
    _posterior: LevelPosterior

    @staticmethod
    def _of(posterior: LevelPosterior) -> "RandomEffects":
        return RandomEffects(
            posterior.names, posterior.whitening @ posterior.covariances[0] @ posterior.whitening.T, posterior
        )

    def _by_level(self, values: np.ndarray) -> dict[Any, np.ndarray]:
        keys, order = keys_in_order(self._posterior.levels)
        return dict(zip(keys, values[1:][order], strict=True))

    @functools.cached_property
    def effects(self) -> dict[Any, np.ndarray]:
        return self._by_level(self._posterior.effects @ self._posterior.whitening.T)

    @functools.cached_property
    def std_err(self) -> dict[Any, np.ndarray]:
        whitening = self._posterior.whitening
        variances = np.einsum("ik,lkj,ij->li", whitening, self._posterior.covariances, whitening)
        return self._by_level(np.sqrt(np.maximum(variances, 0.0)))

    def __repr__(self) -> str:
        return f"<RandomEffects on {', '.join(self.names)} for {len(self._posterior.levels):,} levels>"


class _Factors(dict[str, RandomEffects]):
    """The random factors by name. lme4 calls `a / b` by the name `b:a`, which finds `a:b` too."""

    def __missing__(self, name: str) -> RandomEffects:
        for own, effects in self.items():
            if sorted(own.split(":")) == sorted(str(name).split(":")):
                return effects
        raise KeyError(f"No random factor is {name!r}. They are {list(self)}.")


class MixedFit(FormulaFit):
    """A fit by `gam` or `lmm`. It prints as tables of its coefficients, its smooths and its random effects.

    Attributes
    ----------
    formula : str
        As it was given.
    method : {"REML", "ML"}
        The likelihood that was maximised.
    converged : bool
        Whether the optimality conditions hold. If they do not, the fit has warned.
    singular : bool
        Whether a variance is 0, or a correlation is 1 or -1.
    n_samples, n_dropped : int
        The rows that were fitted, and those left out for a missing value or a weight of 0.
    dropped_features : tuple of str
        The features that earlier ones explain.
    """

    def __init__(
        self, formula: str, figures: MixedFitted, source: FitData | None = None, analysis: Analysis | None = None
    ) -> None:
        super().__init__(formula, figures.fitted, source)
        self._figures, self._own_analysis = figures, analysis
        self.method = "REML" if figures.is_restricted else "ML"
        self.singular, self.converged = figures.is_singular, figures.has_converged

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_own_analysis": None}

    @functools.cached_property
    def smooths(self) -> dict[str, FittedSmooth]:
        """Each smooth's figures, in the formula's order, with an entry for each level of a `by`."""
        return smooths_of(self._fitted.predictor.expansion, self._figures.smooths)

    @functools.cached_property
    def random(self) -> dict[str, RandomEffects]:
        """Each random factor's covariance and effects."""
        posteriors: Sequence[LevelPosterior] = getattr(self._fitted.predictor, "random", ())
        return _Factors({":".join(own.levels.names or ()): RandomEffects._of(own) for own in posteriors})

    def _new_analyses(self, source: FitData) -> list[Analysis]:
        return [report_mixed(source.solved, source.design)[1]]

    def _analyses(self, source: FitData) -> list[Analysis]:
        assert self._own_analysis is not None
        return [self._own_analysis]

    def _analysis(
        self, data: Any, target: int | str | None, errors: StandardErrors | None = None
    ) -> tuple[Analysis, FitData]:
        if errors is not None:
            raise ValueError("A fit with smooths or random effects has only its model's errors, and no clustered ones.")
        analysis, source = super()._analysis(data, target)
        tests = [TermTest(name, math.nan, own.df, own.f_statistic, own.p_value) for name, own in self.smooths.items()]
        return dataclasses.replace(analysis, smooth_tests=tests), source

    def summary(self, *, level: float = 0.95, target: int | str | None = None) -> Summary:
        """The coefficients that have no penalty, with their errors and tests.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level.
        target : int or str, optional
            The fit has only one.

        Returns
        -------
        Summary
            With random effects, its `df` are Satterthwaite's, and its `log_likelihood` is lme4's.
        """
        return self._summary(self._fitted.estimates[self._position(target)], level)

    def _by_ml(self) -> Estimate:
        """The fit's figures with its likelihood maximised in full, as a comparison of fixed effects needs."""
        estimate = self._fitted.estimates[0]
        if self.method == "ML" and estimate.likelihood is not None:
            return estimate
        if self._source is None:
            raise ValueError(
                'Fits are compared by ML, and one that was saved cannot be fitted again. Fit with method="ML".'
            )
        optimum = self._source.solved.with_method(False)
        optimum.warn_unless_converged()
        return dataclasses.replace(estimate, likelihood=log_likelihood(optimum))

    def predict(self, data: Any, *, random: bool = True, n_threads: int | None = None) -> np.ndarray:
        """The prediction for each row.

        Parameters
        ----------
        data : data frame, dict of columns or Dask data frame
            It needs the columns of the formula's right-hand side. For files, use `score_files`.
        random : bool, default=True
            Whether to add the random effects. A level that was not seen has an effect of 0.
        n_threads : int, optional
            By default, the CPUs that the process may use.

        Returns
        -------
        ndarray of shape (n_samples,)
            NaN for a row with a missing value. For a Dask frame it is a Dask array.
        """
        return FormulaFit.predict(self._with_effects(random), data, n_threads=n_threads)

    def predict_interval(
        self,
        data: Any,
        *,
        level: float = 0.95,
        kind: str = "observation",
        weight: str | None = None,
        random: bool = True,
    ) -> tuple[Any, Any]:
        """The interval at each row, given the penalties and variances. It is wider for a level that was not seen.

        Parameters
        ----------
        data, level, kind, weight : as for a fit by `ols`
            The rows, the probability, `"observation"` or `"mean"`, and the column of new observations' precisions.
        random : bool, default=True
            Whether the interval is for the row's own levels. Otherwise it is for effects of 0.

        Returns
        -------
        lower, upper : array or series
            The ends of the interval.
        """
        return FormulaFit.predict_interval(self._with_effects(random), data, level=level, kind=kind, weight=weight)

    def _with_effects(self, random: bool) -> "MixedFit":
        checks.flag("random", random)
        fitted = dataclasses.replace(self._fitted, predictor=self._fitted.predictor.without_effects())
        return self if random else MixedFit(self.formula, dataclasses.replace(self._figures, fitted=fitted))

    def _error_roots(self, subject: Any) -> list[np.ndarray]:
        return [np.zeros(0)]  # the predictor has its own

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to a file that `gramfit.load` reads. It holds every level's key and effect, and no row.

        Parameters
        ----------
        path : str or path
            The file. It appears whole or not at all.
        """
        save_mixed(path, self.formula, self._figures, self._targets)

    @classmethod
    def _restored(cls, stored: Stored) -> "MixedFit":
        return cls(*read_mixed(stored))

    def _smooth_table(self) -> TextTable:
        rows = [
            [name, f"{own.edf:.3f}", str(own.most_edf), f"{own.f_statistic:.4g}", f"{own.p_value:.3g}"]
            for name, own in self.smooths.items()
        ]
        tight = [name for name, own in self.smooths.items() if own._is_near_its_limit]
        notes = [f"The edf of {name} is near its limit, so it may need more knots: raise its k" for name in tight]
        return TextTable("", [["smooth", "edf", "limit", "F", "P>F"], *rows], notes)

    def _random_table(self) -> TextTable:
        rows = [["random factor", "levels", "effect", "std dev", "correlations"]]
        for name, own in self.random.items():
            spreads = np.sqrt(np.abs(own.covariance.diagonal()))
            with np.errstate(divide="ignore", invalid="ignore"):
                correlations = own.covariance / spreads / spreads[:, None]
            for k, effect in enumerate(own.names):
                first = [name, f"{len(own._posterior.levels):,}"] if k == 0 else ["", ""]
                rows.append(
                    [*first, effect, f"{spreads[k]:.6g}", " ".join(f"{each:.3f}" for each in correlations[k, :k])]
                )
        notes = ["The fit is singular: a variance is 0, or a correlation is 1 or -1"] if self.singular else []
        return TextTable("", rows, notes)

    def _tables(self) -> list[TextTable]:
        return [
            *super()._tables(),
            *(table for table in (self._smooth_table(), self._random_table()) if table.rows[1:]),
        ]
