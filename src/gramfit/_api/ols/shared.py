"""`FormulaFit`: what the fit of any formula can do."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.analysis import residuals
from ..._core.analysis.analysis import Analysis
from ..._core.basis.terms.base import numbers_of
from ..._core.data.block import Block
from ..._core.inference.distributions import critical_value
from ..._core.inference.estimate import Estimate
from ..._core.inference.printing import Tabular, TextTable
from ..._core.inference.summary import Summary, summary_of
from ..._core.ols.fit import Fitted
from ..._core.ols.panel import target_values
from ..._core.passes.gram import Targets
from ..._errors import Option
from ..._sources.columns import named_rows
from ..._threads import thread_count
from .. import checks, files
from ..analysis.named import NamedResults
from ..analysis.results import per_row
from ..covariance import StandardErrors
from ..scorer import Scorer
from . import reading
from .fit_data import FitData, FormulaCall, fit_data, index_in
from .questions import Questions

_SAME_FIT = 1e-7  # of a coefficient and of the noise's share in it: how closely rows must repeat a stored fit


def _are_alike(a: Estimate, b: Estimate) -> bool:
    """Whether two tables are those of one fit, but for rounding."""
    if (a.names, a.count) != (b.names, b.count):
        return False
    scales = np.abs(a.coef) + np.hypot.reduce(b.root, axis=1, initial=0.0) * (b.gain * b.residual_norm)
    return bool((np.abs(a.coef - b.coef) <= _SAME_FIT * scales).all()) and abs(a.r2 - b.r2) <= _SAME_FIT


class FormulaFit(NamedResults, Questions, Tabular):
    """The face that the fits of `ols`, `gam` and `lmm` share."""

    def __init__(self, formula: str, fitted: Fitted, source: FitData | None = None) -> None:
        self._fitted, self.formula = fitted, formula
        self._source = source
        self.targets = tuple(estimate.target for estimate in fitted.estimates)
        self.n_samples, self.n_dropped = int(fitted.estimates[0].count), fitted.n_dropped
        self.dropped_features = fitted.dropped

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_source": None}

    def _position(self, target: int | str | None) -> int:
        return checks.target_position(target, self.targets, len(self.targets))

    def _default_summary(self) -> Summary:
        if len(self.targets) > 1:
            raise AttributeError(f"The fit has {len(self.targets)} targets. Read this from summary(target=...).")
        return self._summaries()[0]

    def _csv(self, data: Any) -> dict[str, Any]:
        """The CSV options with which to read some further data."""
        notation = self._fitted.predictor.expansion.notation
        return {} if reading.is_in_memory(data) else files.given_keywords(notation._asdict())

    def _rows(self, data: Any) -> tuple[FitData, list[Analysis]]:
        """The fitted rows, and each target's analysis. Given `data`, the formula is solved on it again."""
        if data is None:
            if self._source is None:
                raise ValueError(
                    "A fit that was saved or pickled has no rows. Pass those that it was fitted to as data=."
                )
            self._source.require_unchanged()
            return self._source, self._analyses(self._source)
        with warnings.catch_warnings(action="ignore"):  # the fit has given them all
            source = self._solved_again(data)
            analyses = self._new_analyses(source)
        if not all(map(_are_alike, self._fitted.estimates, (each.estimate for each in analyses))):
            raise ValueError("data must be the rows that were fitted, but the formula has another fit on these.")
        return source, analyses

    def _analyses(self, source: FitData) -> list[Analysis]:
        """The analysis of each target, given the fit's own rows."""
        raise NotImplementedError

    def _solved_again(self, data: Any) -> FitData:
        """The formula solved on some rows, with the fit's own weights and errors."""
        known, method = self._fitted.estimates[0], getattr(self, "method", None)
        errors = StandardErrors.behind(known.variance)
        return fit_data(FormulaCall(self.formula, known.weights, errors, True, None, self._csv(data), method), data)

    def _new_analyses(self, source: FitData) -> list[Analysis]:
        """The analysis of each target, with the figures of a formula that was solved again."""
        raise NotImplementedError

    def _error_roots(self, subject: Any) -> list[np.ndarray]:
        """What the predictor needs for each target's errors. If there are none, the refusal names the `subject`."""
        raise NotImplementedError

    def _summary(self, estimate: Estimate, level: float) -> Summary:
        checks.tail_probability(level)
        return summary_of(estimate, level, True)

    def _analysis(
        self, data: Any, target: int | str | None, errors: StandardErrors | None = None
    ) -> tuple[Analysis, FitData]:
        position = self._position(target)
        source, analyses = self._rows(data)
        analysis = analyses[position]
        return analysis if errors is None else source.analysis(position, analysis.estimate, errors), source

    def _own_residuals(self) -> tuple[list[Analysis], np.ndarray, Any]:
        source, analyses = self._rows(None)
        return analyses, np.array([residuals.residuals(each) for each in analyses]), source.index

    def _at_rows(self, data: Any, with_targets: bool) -> np.ndarray:
        """The predictions for any rows, `(targets, rows)`, or the targets less those."""
        predictor, targets = self._fitted.predictor, self._fitted.targets if with_targets else ()
        if with_targets and not targets:
            raise ValueError("This fit was saved without the recipe for its target. Fit it again.")
        expansion, names = predictor.expansion, predictor.expansion.column_labels
        numbers = {names[k] for term in (*expansion.terms, *targets) for k in term.number_columns}
        numbers |= {names[k] for k in predictor.covariates}
        labels = {*predictor.key_names, *(names[k] for k in expansion.label_columns)}
        parts = []
        for block in reading.blocks_of(data, names, numbers, labels, self._csv(data)):
            found = predictor.predict(block, thread_count(None))
            parts.append(np.array([target_values(term, block) for term in targets]) - found if targets else found)
        return np.concatenate(parts, axis=1)

    def _per_row(self, values: np.ndarray, index: Any) -> Any:
        return per_row(self._targets.shaped(values).T, index, self.targets)

    def fitted(self, data: Any = None) -> Any:
        """The fitted values, with any absorbed or random effects.

        Parameters
        ----------
        data : as in `ols`, optional
            Any rows. By default those that the fit was given, with NaN at each that it dropped.

        Returns
        -------
        array, series or data frame
            A value for each row and target, with the data's index if it has a pandas one.
        """
        if data is not None:
            return self._per_row(self._at_rows(data, False), index_in(data))
        analyses, left, index = self._own_residuals()
        observed = np.array([residuals.targets(each, k) for k, each in enumerate(analyses)])
        return self._per_row(analyses[0].aligned(observed - left), index)

    def residuals(self, data: Any = None) -> Any:
        """The targets less the fitted values.

        Parameters
        ----------
        data : as in `ols`, optional
            Any rows. By default those that the fit was given, with NaN at each that it dropped.

        Returns
        -------
        array, series or data frame
            A value for each row and target, with the data's index if it has a pandas one.
        """
        if data is not None:
            return self._per_row(self._at_rows(data, True), index_in(data))
        analyses, left, index = self._own_residuals()
        return self._per_row(analyses[0].aligned(left), index)

    def predict(self, data: Any, *, n_threads: int | None = None) -> np.ndarray:
        """The prediction for each row, with any absorbed or random effects.

        Parameters
        ----------
        data : data frame, dict of columns or Dask data frame
            It needs the columns of the features and of the absorbed factors. For files, use `score_files`.
        n_threads : int, optional
            By default, the CPUs that the process may use.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            NaN for a row with a missing value, with an unseen level of an absorbed factor, or with two levels that no
            chain of fitted rows connects. For a Dask frame it is a Dask array.
        """
        checks.integer("n_threads", n_threads, optional=True)
        return self._targets.shaped(self._predicted(data, n_threads)).T

    def _predicted(self, data: Any, n_threads: int | None, roots: Sequence[np.ndarray] = ()) -> np.ndarray:
        predictor = self._fitted.predictor
        names = predictor.expansion.column_labels
        needed = {*predictor.key_names, *(names[k] for k in (*predictor.expansion.used_columns, *predictor.covariates))}
        rows = named_rows(data, names, needed)
        work = functools.partial(predictor.predict, n_threads=thread_count(rows.threads(n_threads)), roots=roots)
        return rows.per_row(work, len(self.targets) + len(roots), None)

    def _half_widths(self, deviations: np.ndarray, tail: float, precisions: Any) -> np.ndarray:
        """Those of the intervals, given the predictions' standard errors and the new observations' precisions."""
        estimates = self._fitted.estimates
        noise = np.array([[each.residual_norm / each.df_resid**0.5] for each in estimates])
        return np.hypot(deviations, noise / precisions**0.5) * critical_value(tail, estimates[0].variance.df)

    def predict_interval(
        self, data: Any, *, level: float = 0.95, kind: str = "observation", weight: str | None = None
    ) -> tuple[Any, Any]:
        """The prediction or confidence interval at each row, under the fit's covariance.

        Parameters
        ----------
        data : data frame, dict of columns or Dask data frame
            It needs the columns of the features.
        level : float, default=0.95
            The probability that the interval holds.
        kind : {"observation", "mean"}, default="observation"
            The interval for a new observation, or for the mean, which leaves out the noise.
        weight : str, optional
            The column of the new observations' precisions, on the scale of the fit's weights. By default 1.

        Returns
        -------
        lower, upper : array, series or data frame
            The ends of the interval, which are NaN at a row with a missing value.
        """
        checks.choice("kind", kind, checks.INTERVAL_KINDS)
        tail, count = checks.tail_probability(level), len(self.targets)
        found = np.asarray(self._predicted(data, None, self._error_roots("predict_interval")))
        precisions: Any = 1.0 if kind == "observation" else np.inf
        if weight is not None and kind == "observation":
            blocks = reading.blocks_of(data, [weight], [weight], (), {})
            precisions = np.concatenate([numbers_of(block.inputs, 0) for block in blocks], dtype=np.float64)
            for row in np.flatnonzero(precisions <= 0)[:1]:
                raise ValueError(
                    f"An interval needs weights above 0, but {weight!r} is {precisions[row]} at row {row}."
                )
        half = self._half_widths(found[count:], tail, precisions)
        index = index_in(data)
        return self._per_row(found[:count] - half, index), self._per_row(found[:count] + half, index)

    @property
    def _targets(self) -> Targets:
        return Targets(len(self.targets), len(self.targets) == 1, self.targets)

    def _scorer(self, interval: float | None) -> Scorer:
        predictor = self._fitted.predictor
        roots = [] if interval is None else self._error_roots(Option("interval"))

        def predicted(block: Block, places: np.ndarray) -> np.ndarray:
            found = predictor.at_places(block, places)
            if interval is None:
                return found
            half = self._half_widths(predictor.deviations(block, places, roots), checks.tail_probability(interval), 1.0)
            return np.vstack([found, found - half, found + half])

        locate = predictor.places if predictor.key_names else None
        return Scorer(
            predictor.expansion,
            self._targets,
            predicted,
            predictor.key_names,
            locate,
            self._fitted.targets,
            frozenset(predictor.covariates),
        )

    def _summaries(self) -> list[Summary]:
        return [self._summary(estimate, 0.95) for estimate in self._fitted.estimates]

    def _tables(self) -> list[TextTable]:
        return [table for summary in self._summaries() for table in summary._tables()]
