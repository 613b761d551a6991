"""The command's models. Plain least squares does without its estimator, since scikit-learn takes a second to import."""

from dataclasses import dataclass
from typing import Any

from .._api.moments import Moments
from .._core.fits.accuracy import checked
from .._core.fits.least_squares import LeastSquares
from .._core.passes.gram import Gram
from .._core.solve.fit import Fit
from .._storage import save_fit

_CLASSES = {
    "ols": "LinearRegression",
    "ridge": "Ridge",
    "bayes": "BayesianRegression",
    "lasso": "Lasso",
    "descent": "GradientDescentRegressor",
}
_LONG_PATH = 1e-8  # the lasso's `eps` if its weakest penalty won, as it does for columns in unlike units
KINDS = {name: kind for kind, name in _CLASSES.items()} | {"ElasticNet": "elastic net"}


def _class(name: str) -> Any:
    from .._models.kinds import ESTIMATORS

    return ESTIMATORS[name]


@dataclass(frozen=True, eq=False)
class Model:
    kind: str  # as --model names it
    fit: Fit
    _estimator: Any = None

    def estimator(self) -> Any:
        return _class(_CLASSES[self.kind])()._adopt(self.fit) if self._estimator is None else self._estimator

    def save(self, path: str) -> None:
        if self._estimator is None:
            save_fit(path, _CLASSES[self.kind], {}, self.fit)
        else:
            self._estimator.save(path)


def fitted(kind: str, alpha: float | str | None, folds: list[Gram]) -> Model:
    if kind == "ols":
        return Model(kind, checked(LeastSquares(folds[0].expansion.allows_intercept).solve(folds[0])))
    parts = list(map(Moments, folds))
    if alpha == "auto":
        estimator = _class(f"{_CLASSES[kind]}CV")().fit_moments(parts)
        if kind == "lasso" and estimator.alpha_ == estimator.alphas_.min():
            estimator.set_params(eps=_LONG_PATH).fit_moments(parts)
    else:
        options = {} if alpha is None else {"alpha": alpha}
        estimator = _class(_CLASSES[kind])(**options).fit_moments(parts[0])
    return Model(kind, estimator._fitted, estimator)


def refitted(estimator: Any, gram: Gram) -> Model:
    return Model(KINDS[type(estimator).__name__], estimator.fit_moments(Moments(gram))._fitted, estimator)
