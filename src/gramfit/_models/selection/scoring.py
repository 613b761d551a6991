"""`RidgeCV`'s penalty by a scikit-learn scorer, and each row's leave-one-out result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV

from ..._core.fits.ridge_search import Validation
from ..._core.passes.folds import Part
from ..._core.passes.rows import Rows
from ..._sources import targets_of
from ..ridge import Ridge

_RIDGE_OPTIONS = "penalty_factor", "scale", "basis", "fit_intercept", "accuracy", "n_threads"


class _Predictions(RegressorMixin, BaseEstimator):
    """Hands a scorer the predictions that it is given in place of X."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions


@dataclass(frozen=True, eq=False)
class LeftOutScoring:
    """Scores the leave-one-out predictions of all the rows at once, as scikit-learn does."""

    model: Any
    rows: Rows

    def _outcomes(self) -> tuple[np.ndarray, np.ndarray | None]:
        targets, weights = [], []
        for block in self.rows.blocks():
            assert block.targets is not None
            targets.append(np.array(block.targets.listed(), np.float64).T)
            if block.weights is not None:
                weights.append(block.row_weights())
        return np.concatenate(targets), np.concatenate(weights) if weights else None

    def __call__(self, found: Validation) -> tuple[np.ndarray | None, dict[str, Any]]:
        assert found.residuals is not None
        y, weights = self._outcomes()
        residuals = found.residuals()
        scores = None
        kept = slice(None) if weights is None else np.flatnonzero(weights)
        stored = np.zeros((len(found.alphas), *y.shape))
        if self.model.scoring is None:
            stored[:, kept] = residuals**2
        else:
            options = {} if weights is None else {"sample_weight": weights[kept]}
            predictions = y[kept] - residuals / np.sqrt(options.get("sample_weight", np.ones(1)))[:, None]
            scores = np.array([self._score(each, y[kept], options) for each in predictions])
            stored[:] = np.nan  # a row of weight 0 is not predicted
            stored[:, kept] = predictions
        stored = stored.transpose(1, 2, 0)
        results = {"cv_results": stored[:, 0].copy() if self.rows.targets.is_flat else stored.copy()}
        return scores, results if self.model.store_cv_results else {}

    def _score(self, predictions: np.ndarray, y: np.ndarray, options: dict[str, Any]) -> Any:
        scorer = get_scorer(self.model.scoring)
        with config_context(enable_metadata_routing=False):
            if y.shape[1] > 1 and not self.model.alpha_per_target:
                return scorer(_Predictions(), predictions, y, **options)
            scores = [scorer(_Predictions(), *pair, **options) for pair in zip(predictions.T, y.T, strict=True)]
        return scores if len(scores) > 1 else scores[0]


@dataclass(frozen=True, eq=False)
class FoldScoring:
    """Scores a `Ridge` for each penalty and fold, and averages over the folds."""

    model: Any
    pairs: list[tuple[Part, Part]]
    X: Any
    y: Any
    sample_weight: Any

    def __call__(self, found: Validation) -> tuple[np.ndarray | None, dict[str, Any]]:
        y, names = targets_of(self.X, self.y)
        if names or isinstance(self.sample_weight, str):
            raise ValueError("With scoring and cv, pass y and sample_weight as values, not as names of columns.")
        weights = self.sample_weight
        numbers = np.arange(len(y))
        options = {} if weights is None else {"sample_weight": np.broadcast_to(weights, len(y))}
        ridge = Ridge(**{name: getattr(self.model, name) for name in _RIDGE_OPTIONS})
        splits = [(numbers[train], numbers[test]) for train, test in self.pairs]
        grid = {"alpha": found.alphas.tolist()}
        search = GridSearchCV(ridge, grid, scoring=self.model.scoring, cv=splits, refit=False, error_score="raise")
        is_apart = self.model.alpha_per_target and np.ndim(y) == 2 and np.shape(y)[1] > 1
        with config_context(enable_metadata_routing=False):
            scores = [
                search.fit(self.X, each, **options).cv_results_["mean_test_score"]
                for each in (np.asarray(y).T if is_apart else [y])
            ]
        return np.transpose(scores) if is_apart else scores[0], {}
