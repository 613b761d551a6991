"""The common `fit`, `partial_fit`, `fit_moments` and `predict`. An estimator adds little more than its formula.

What a plain fit does not use is imported where it is used, so that a script starts sooner.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import os
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from .._api import checks
from .._api.binding import expansion_of, require_basis, unlearned_scale
from .._api.moments import Moments
from .._api.read_only import ReadOnly
from .._api.scorer import Scorer, no_interval
from .._bases.base import Basis
from .._core.basis.expansion import Expansion
from .._core.basis.faults import no_rows
from .._core.data.block import Block
from .._core.fits.accuracy import Accumulator, checked
from .._core.fits.predicting import predict
from .._core.fits.problem import GramProblem
from .._core.fits.scores import Score
from .._core.passes.gram import Gram, Targets
from .._core.passes.rows import BlockRows, Rows
from .._core.solve.fit import Fit
from .._core.solvers.choice import allows_small, fit_rows
from .._errors import listing, warn
from .._sources import query_rows, targets_of, training_rows
from .._sources.naming import labels_of
from .._sources.pairing import index_of, shared_index
from .namesakes import check_idle_options, fitted_namesake, threads_of_jobs

if TYPE_CHECKING:
    from .._storage import Stored


class MomentsRegressor(RegressorMixin, BaseEstimator):
    """A model that is a function of the moments."""

    _has_many_targets: ClassVar[bool] = True
    _flattens_one_target: ClassVar[bool] = False  # whether a y of one column gives flat coefficients and predictions
    _results: ClassVar[tuple[str, ...]] = ()  # of its `Fit`. Each is an attribute too, with a final underscore
    _private_results: ClassVar[tuple[str, ...]] = ()
    _optional_results: ClassVar[tuple[str, ...]] = ()  # as `_results`, but a fit or an older file may lack them
    _result_attributes: ClassVar[tuple[tuple[str, str], ...]]  # the key and the name of each of those attributes

    basis: Basis | None
    fit_intercept: bool
    n_threads: int | None
    n_jobs: int | None = None  # only some estimators have this option
    accuracy: str
    _fit: Fit

    coef_ = ReadOnly()
    intercept_ = ReadOnly()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._result_attributes = tuple((key, f"{key}_") for key in cls._results + cls._optional_results)

    def _problem(self, expansion: Expansion, targets: Targets) -> GramProblem:
        """What the options ask to be fitted, for these features and targets."""
        raise NotImplementedError

    def _solve(self, gram: Gram) -> Fit:
        return self._for(gram.expansion)._problem(gram.expansion, gram.targets).solve(gram)

    def _fit_rows(self, accumulator: Accumulator) -> Fit:
        return fit_rows(self._problem(accumulator.expansion, accumulator.rows.targets), accumulator)

    def _fit_small(self, X: Any, y: Any) -> Fit | None:
        """The model by the short way for small and plain arrays, if its options allow that."""
        return None

    def _check_options(self) -> None:
        checks.flag("fit_intercept", self.fit_intercept)
        checks.integer("n_threads", self.n_threads, optional=True)
        checks.choice("accuracy", self.accuracy, checks.ACCURACIES)
        threads_of_jobs(self.n_jobs)
        check_idle_options(self.__dict__)

    @property
    def _threads(self) -> int | None:
        return threads_of_jobs(self.n_jobs) if self.n_threads is None else self.n_threads

    def _for(self, expansion: Expansion) -> Self:
        """The estimator that does the work: this one, or a copy without an intercept if a formula rules that out."""
        return self if expansion.allows_intercept else copy.copy(self).set_params(fit_intercept=False)

    def _expansion_of(self, rows: Rows) -> Expansion:
        return expansion_of(self.basis, rows)

    def _first_expansion(self, rows: Rows) -> Expansion:
        """The expansion for the first rows of `partial_fit`, which must be final."""
        return expansion_of(self.basis, rows)

    def _accumulator(self, rows: Rows, expansion: Expansion) -> Accumulator:
        return Accumulator(rows, expansion, self.accuracy, self._threads, getattr(self, "scale", None) == "range")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to rows, which are read in place.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The inputs.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array of shape (n_samples,), optional
            Each row's weight in the sum of squares. A row of weight 0 is ignored. Where the noise is estimated,
            [Options](options.md#differences) says whether a weight is a count or a precision.

        Returns
        -------
        self
            The fitted model.
        """
        self._check_options()
        is_plain = sample_weight is None and self.basis is None and self.accuracy != "fast"
        if is_plain and allows_small() and (fit := self._fit_small(X, y)):
            return self._adopt(fit)
        accumulator = self._bind(X, y, sample_weight)
        return self._finish(self._for(accumulator.expansion)._fit_rows(accumulator))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The model is then the same as one fit of all the rows so far.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The new inputs. Zero rows change nothing.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        self
            The updated model.
        """
        self._check_options()
        before = self._fitted.gram_for("partial_fit") if self.__sklearn_is_fitted__() else None
        rows = (self._training_rows if before is None else self._later_rows)(X, y, sample_weight)
        if before is not None:
            self._require_own_basis(before.expansion, "the rows so far")
        if not rows.most_rows:
            return self
        expansion = self._first_expansion(rows) if before is None else rows.with_levels(before.expansion)
        gram = self._accumulator(rows, expansion).for_merging()[0]
        if not gram.n_samples:
            return self
        fit = self._solve(gram if before is None else before.merged(gram))
        return self._adopt(checked(fit))  # a reference level may still be to come

    def fit_moments(self, moments: Moments) -> Self:
        """Fit the model to a summary of rows.

        Parameters
        ----------
        moments : Moments
            From `accumulate` or `scan`. Their basis comes with them.

        Returns
        -------
        self
            The fitted model.
        """
        self._check_options()
        if not isinstance(moments, Moments):
            raise TypeError(f"fit_moments takes Moments, as from gramfit.accumulate; got {type(moments).__name__}.")
        gram = self._gram_of(moments, "moments")
        return self._finish(self._solve(gram))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the targets.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The same columns as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, in float64.
        """
        solution = self._fitted.solution
        predictions = predict(self._query_rows(X), solution, self._threads)
        return predictions[0] if self._is_flat(solution.targets) else predictions.T

    def _is_flat(self, targets: Targets) -> bool:
        """Whether `coef_` and predictions have no axis for the targets, as in scikit-learn's class of this name."""
        return targets.is_flat or (self._flattens_one_target and targets.count == 1)

    def _scorer(self, interval: float | None) -> Scorer:
        solution = self._fitted.solution
        if interval is not None and not hasattr(self, "predict_interval"):
            raise no_interval(f"a {type(self).__name__}")

        def predicted(block: Block, places: np.ndarray) -> np.ndarray:
            rows = BlockRows(block, solution.expansion.input_names)
            ends = () if interval is None else self.predict_interval(rows, level=interval)
            return np.vstack([predict(rows, solution, self._threads), *(end.T for end in ends)])

        return Scorer(solution.expansion, solution.targets, predicted)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination R² of the predictions, as in scikit-learn.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The same columns as in `fit`. A Dask collection is scored where its partitions are.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            The observed targets. The scores of several are averaged.
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        float
            R².
        """
        solution = self._fitted.solution
        targets, target_names = targets_of(X, y)
        checks.same_targets(labels_of(targets), solution.targets.names)
        is_plain = not (hasattr(X, "__dask_graph__") or isinstance(sample_weight, str) or target_names)
        if is_plain and (sample_weight is None or np.all(np.asarray(sample_weight) != 0)):
            shared_index(index_of(X), y=y, sample_weight=sample_weight)
            return super().score(X, y, sample_weight)
        rows = training_rows(X, y, sample_weight, like=solution.expansion.beside(sample_weight))
        checks.same_inputs(type(self).__name__, rows, solution.expansion)
        if rows.targets.count != solution.targets.count:
            raise ValueError(f"y has {rows.targets.count} column(s), but {solution.targets.count} were fitted.")
        shortcut = functools.partial(Score.of_compressed, solution) if solution.expansion.is_plain else None
        score = rows.reduce(functools.partial(Score.of, solution, rows.threads(self._threads)), Score.joined, shortcut)
        if not score.spread.weight:
            raise ValueError("There are no rows with weight to score.")
        return score.r2

    def save(self, path: str | os.PathLike[str], *, moments: bool = True) -> None:
        """Write the fitted model to a file that `gramfit.load` reads, in this release and every later one.

        A file holds no code. A `Function` basis must therefore be a NumPy ufunc, and a `cv` or `random_state` that is
        not a number is left out: the loaded model asks for it if it is fitted afresh.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced only once the new one is complete.
        moments : bool, default=True
            False keeps only what `predict` needs. The loaded model then has no `partial_fit`, `summary` or
            `moments_`, and no attribute that is a path or a history.
        """
        from .._storage import save_fit
        from .options import kind_of, options_record

        checks.flag("moments", moments)
        kind = kind_of(self)
        fit = self._fitted if moments else self._fitted.brief()
        results = {key: fit.result(key) for key in self._results + self._private_results}
        results |= {key: fit.results[key] for key in self._optional_results if key in fit.results}
        save_fit(path, kind, options_record(self), dataclasses.replace(fit, results=results))

    def to_sklearn(self) -> Any:
        """The fitted model as scikit-learn's own estimator, for tools that know only those, such as ONNX and shap.

        It predicts from `coef_` in float64, so it may lose digits that this model keeps for columns far from zero.

        Returns
        -------
        estimator or Pipeline
            scikit-learn's class of the same name, or else its `LinearRegression`. With a basis, that follows
            `basis_` in a pipeline.
        """
        from sklearn.pipeline import make_pipeline

        is_plain = self._fitted.solution.expansion.is_plain
        peer = fitted_namesake(self, has_names=is_plain)
        return peer if is_plain else make_pipeline(self.basis_, peer)

    @classmethod
    def _restored(cls, stored: Stored) -> Self:
        from .options import constructed

        for key in cls._results + cls._private_results:
            stored.fields.part("results").get(key)
        return constructed(cls, stored.fields.part("options"))._adopt(stored.fit())

    @property
    def moments_(self) -> Moments:
        """The moments of all the rows so far."""
        fit = self._fitted
        try:
            return Moments(fit.gram_for("moments_"))
        except ValueError as error:
            raise AttributeError(str(error)) from None

    @property
    def feature_names_(self) -> np.ndarray:
        """The name of each entry of `coef_`."""
        return np.array(self._fitted.solution.expansion.feature_names, dtype=object)

    @property
    def basis_(self) -> Basis:
        """The fitted basis, with any centres or levels that it learned."""
        from .._bases.kinds import fitted_basis

        return fitted_basis(self._fitted.solution.expansion)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._has_many_targets
        tags.input_tags.sparse = True
        return tags

    @property
    def _fitted(self) -> Fit:
        if "_fit" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' with some rows first.")
        return self._fit

    def _gram_of(self, moments: Moments, noun: str) -> Gram:
        gram = moments._filled()
        self._require_own_basis(gram.expansion, "these moments")
        if self.basis is not None and any(getattr(leaf, "_is_tentative", False) for leaf in self.basis._leaves()):
            raise unlearned_scale()
        if self.accuracy == "extended" and not gram.is_extended:
            raise ValueError(f'These {noun} were summed in float64: accumulate them with accuracy="extended" too.')
        if not self._has_many_targets:
            self._require_one_target(gram.targets.count)
            gram = dataclasses.replace(gram, targets=dataclasses.replace(gram.targets, is_flat=True))
        return gram

    def _require_one_target(self, count: int) -> None:
        if count > 1:
            raise ValueError(f"{type(self).__name__} fits one target, but y has {count} columns.")

    def _require_own_basis(self, expansion: Expansion, source: str) -> None:
        if self.basis is not None and not require_basis(self.basis)._describes(expansion):
            raise ValueError(
                f"The model's basis is {self.basis!r}, but {source} have the features "
                f"{listing(expansion.feature_names)}. A basis travels with its moments: leave basis=None."
            )

    def _training_rows(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> Rows:
        rows = training_rows(X, y, sample_weight, **options)
        rows.survey_threads = self._threads
        if not self._has_many_targets and not rows.targets.is_flat:
            self._require_one_target(rows.targets.count)
            warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
            rows.targets = dataclasses.replace(rows.targets, is_flat=True)
        return rows

    def _later_rows(self, X: Any, y: Any, sample_weight: Any, *groups: Any) -> Rows:
        """Rows with targets, for a model that has been fitted."""
        solution = self._fitted.solution
        rows = self._training_rows(X, y, sample_weight, like=solution.expansion.beside(sample_weight, *groups))
        checks.same_inputs(type(self).__name__, rows, solution.expansion)
        checks.same_targets(rows.targets.names, solution.targets.names)
        return rows

    def _query_rows(self, X: Any) -> Rows:
        expansion = self._fitted.solution.expansion
        rows = query_rows(X, like=expansion)
        checks.same_inputs(type(self).__name__, rows, expansion)
        return rows

    def _start_fit(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Accumulator:
        self._check_options()
        return self._bind(X, y, sample_weight, groups)

    def _bind(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Accumulator:
        """The rows with the basis bound to them, once the options have been checked."""
        rows = self._training_rows(X, y, sample_weight, beside=[groups])
        if not rows.most_rows:
            raise no_rows()
        return self._accumulator(rows, self._expansion_of(rows))

    def _finish(self, fit: Fit) -> Self:
        fit.solution.expansion.require_references()
        return self._adopt(checked(fit))  # a warning may be an error

    def _adopt(self, fit: Fit) -> Self:
        expansion = fit.solution.expansion
        coef, intercept = fit.solution.split()
        if self._is_flat(fit.solution.targets):
            coef = coef.ravel()
        state = self.__dict__
        state.update(coef_=coef, intercept_=intercept, _fit=fit, n_features_in_=expansion.n_inputs)
        state.pop("feature_names_in_", None)
        if expansion.input_names is not None:
            state["feature_names_in_"] = np.array(expansion.input_names, dtype=object)
        for key, name in self._result_attributes:
            if (value := fit.results.get(key)) is None:
                state.pop(name, None)
            else:
                setattr(self, name, value)
        return self
