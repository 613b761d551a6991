"""Linear, ridge and Bayesian regression at the speed of memory, with more digits right."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._bases import Categorical as Categorical
    from ._bases import Function as Function
    from ._bases import Linear as Linear
    from ._bases import Polynomial as Polynomial
    from ._bases import SquaredExponential as SquaredExponential
    from ._errors import AccuracyWarning as AccuracyWarning
    from ._errors import DivergenceError as DivergenceError
    from ._errors import RankWarning as RankWarning
    from ._functions import gradient as gradient
    from ._functions import loss as loss
    from ._functions import lstsq as lstsq
    from ._functions import rmse as rmse
    from ._models.bayesian import BayesianRegression as BayesianRegression
    from ._models.degree import select_degree as select_degree
    from ._models.descent import GradientDescentRegressor as GradientDescentRegressor
    from ._models.groups import fit_groups as fit_groups
    from ._models.lasso import ElasticNet as ElasticNet
    from ._models.lasso import Lasso as Lasso
    from ._models.lasso_cv import ElasticNetCV as ElasticNetCV
    from ._models.lasso_cv import LassoCV as LassoCV
    from ._models.linear import LinearRegression as LinearRegression
    from ._models.ridge import Ridge as Ridge
    from ._models.ridge_cv import RidgeCV as RidgeCV
    from ._models.rolling import fit_rolling as fit_rolling
    from ._moments import Moments as Moments
    from ._moments import accumulate as accumulate
    from ._scan import scan as scan
    from ._storage import load as load

__version__ = "0.1.0"

# Names load on first use: scikit-learn takes over a second to import, and `gramfit --help` needs none of it.
_EXPORTS = {
    "_bases": ("Categorical", "Function", "Linear", "Polynomial", "SquaredExponential"),
    "_errors": ("AccuracyWarning", "DivergenceError", "RankWarning"),
    "_functions": ("gradient", "loss", "lstsq", "rmse"),
    "_models.bayesian": ("BayesianRegression",),
    "_models.descent": ("GradientDescentRegressor",),
    "_models.linear": ("LinearRegression",),
    "_models.ridge": ("Ridge",),
    "_models.ridge_cv": ("RidgeCV",),
    "_models.lasso": ("ElasticNet", "Lasso"),
    "_models.lasso_cv": ("ElasticNetCV", "LassoCV"),
    "_models.degree": ("select_degree",),
    "_models.groups": ("fit_groups",),
    "_models.rolling": ("fit_rolling",),
    "_moments": ("Moments", "accumulate"),
    "_scan": ("scan",),
    "_storage": ("load",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module(".plot", __name__)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
