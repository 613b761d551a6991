"""The estimators that a file may name."""

from .additive import AdditiveRegression
from .base import MomentsRegressor
from .bayesian import BayesianRegression
from .descent import GradientDescentRegressor
from .lasso import ElasticNet, Lasso
from .linear import LinearRegression
from .ridge import Ridge
from .selection.lasso_cv import ElasticNetCV, LassoCV
from .selection.ridge_cv import RidgeCV

_ALL = (
    LinearRegression,
    Ridge,
    BayesianRegression,
    AdditiveRegression,
    GradientDescentRegressor,
    RidgeCV,
    Lasso,
    ElasticNet,
    LassoCV,
    ElasticNetCV,
)

ESTIMATORS: dict[str, type[MomentsRegressor]] = {estimator.__name__: estimator for estimator in _ALL}
