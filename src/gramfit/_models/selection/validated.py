"""What the estimators that choose their penalty by cross-validation share."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if

from ..._api import checks
from ..._api.moments import Moments
from ..._api.splits import splits_of
from ..._core.basis.expansion import Expansion
from ..._core.fits.splits import Search, Splits, usable
from ..._core.passes.gram import Targets
from ..._core.passes.rows import Rows
from ..._core.selection.folds import Folds
from ..._core.solve.fit import Deferred
from ..._core.solvers.choice import fit_rows
from ..penalized import PenalizedRegressor


def given_penalties(alphas: Any) -> np.ndarray | None:
    """The penalties as an array, or None if `alphas` is only a count."""
    if alphas is None or isinstance(alphas, Integral):
        checks.integer("alphas", alphas, optional=True)
        return None
    given = np.atleast_1d(checks.finite_array("alphas", alphas))
    if given.ndim != 1 or not len(given) or given.min() < 0:
        raise ValueError(f"alphas must be a count, or one or more numbers of at least 0; got {alphas!r}.")
    return given


def _has_partial_fit(model: object) -> bool:
    raise AttributeError(
        f"{type(model).__name__} has no partial_fit. Keep a Moments for each fold, and use fit_moments."
    )


class ValidatedRegressor(PenalizedRegressor):
    alphas: Any
    cv: Any
    partial_fit = available_if(_has_partial_fit)(PenalizedRegressor.partial_fit)

    def _search(self, expansion: Expansion, targets: Targets, splits: Splits | None) -> Search:
        """What the options ask to be chosen, for these features and targets."""
        raise NotImplementedError

    def _alphas(self) -> np.ndarray | int:
        """The penalties to try, or how many."""
        given = given_penalties(self.alphas)
        return int(self.alphas or 100) if given is None else given

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose the penalty, and fit the model to all the rows with it.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The inputs.
        y : array of shape (n_samples,), or (n_samples, n_targets) for `RidgeCV`
            The targets.
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts, in the fits and in the errors. A row is held out with all its weight.
        groups : array of shape (n_samples,), optional
            Labels for a splitter that needs them, such as `GroupKFold`.

        Returns
        -------
        self
            The fitted model.
        """
        accumulator = self._start_fit(X, y, sample_weight, groups)
        splits = self._splits(accumulator.rows, X, y, groups)
        search = self._for(accumulator.expansion)._search(accumulator.expansion, accumulator.rows.targets, splits)
        return self._finish(fit_rows(self._for_rows(search, accumulator.rows, X, y, sample_weight), accumulator))

    def _for_rows(self, search: Search, rows: Rows, X: Any, y: Any, sample_weight: Any) -> Search:
        """The search, with anything that it needs of the caller's own rows."""
        return search

    @property
    def coef_path_(self) -> np.ndarray:
        """The coefficients on all the rows at each penalty."""
        if self._fitted.is_brief:
            raise AttributeError("This model has no coef_path_: it was saved with moments=False.")
        path = self._coef_path.value if isinstance(self._coef_path, Deferred) else self._coef_path
        return path[:, 0] if np.ndim(path) > 1 + self.coef_.ndim else path

    @coef_path_.setter
    def coef_path_(self, path: np.ndarray | Deferred) -> None:
        self._coef_path = path

    def fit_moments(self, moments: Sequence[Moments]) -> Self:  # type: ignore[override]
        """Choose the penalty by holding out each of the moments in turn. `cv` is not used.

        Parameters
        ----------
        moments : sequence of Moments
            One for each fold, as from `accumulate` or `scan` with `folds=`.

        Returns
        -------
        self
            The fitted model.
        """
        self._check_options()
        if isinstance(moments, Moments):
            raise ValueError(
                "Cross-validation needs a Moments for each fold, and leave-one-out needs the rows. "
                "Pass folds= to accumulate or scan, or call fit."
            )
        parts: list[Any] = list(moments) if hasattr(moments, "__iter__") else [moments]
        for part in parts:
            if not isinstance(part, Moments):
                raise TypeError(f"fit_moments takes a list of Moments, one for each fold; got {type(part).__name__}.")
        filled = [self._gram_of(part, "folds") for part in parts if part.n_samples]
        if len(filled) < 2:
            raise ValueError(f"Cross-validation needs at least 2 folds that hold rows; got {len(filled)}.")
        folds = usable(Folds.of_partition(filled, self._threads))
        search = self._for(folds.whole.expansion)._search(folds.whole.expansion, folds.whole.targets, None)
        return self._finish(search.choose(folds, None))

    def get_metadata_routing(self) -> Any:
        """What scikit-learn's routing passes to `fit`: unless told otherwise, groups if the splitter takes them."""
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups") is None:
            wanted = get_routing_for_object(self.cv).split.requests.get("groups")
            request.fit.add_request(param="groups", alias=wanted or False)
        return request

    def _splits(self, rows: Rows, X: Any, y: Any, groups: Any) -> Splits | None:
        return splits_of(self.cv, rows, X, y, groups)
