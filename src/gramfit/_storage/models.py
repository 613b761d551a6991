"""The record of a fitted estimator."""

from typing import Any

import numpy as np

from .._core.basis.expansion import Expansion
from .._core.passes.sums import Targets
from .._core.solve.solution import Quality
from .._models.base import Fit, MomentsRegressor
from .._models.bayesian import BayesianRegression
from .._models.descent import GradientDescentRegressor
from .._models.lasso import ElasticNet, Lasso
from .._models.lasso_cv import ElasticNetCV, LassoCV
from .._models.linear import LinearRegression
from .._models.ridge import Ridge
from .._models.ridge_cv import RidgeCV
from . import values
from .fields import Fields
from .options import constructed, kind_of, options_record

_CLASSES: dict[str, type[MomentsRegressor]] = {
    "LinearRegression": LinearRegression,
    "Ridge": Ridge,
    "BayesianRegression": BayesianRegression,
    "GradientDescentRegressor": GradientDescentRegressor,
    "RidgeCV": RidgeCV,
    "Lasso": Lasso,
    "ElasticNet": ElasticNet,
    "LassoCV": LassoCV,
    "ElasticNetCV": ElasticNetCV,
}
_PATH = ("alpha", "alphas", "mse_path", "coef_path")
_RESULTS = {
    "LinearRegression": ("rank", "noise_precision", "has_intercept", "held_positive"),
    "Ridge": (),
    "BayesianRegression": ("prior_precision", "noise_precision", "log_evidence"),
    "GradientDescentRegressor": (
        *("loss_history", "coef_history", "intercept_history"),
        *("learning_rate", "n_iter", "converged"),
    ),
    "RidgeCV": _PATH,
    "Lasso": ("n_iter",),
    "ElasticNet": ("n_iter",),
    "LassoCV": (*_PATH, "l1_ratio", "n_iter"),
    "ElasticNetCV": (*_PATH, "l1_ratio", "n_iter"),
}
_PRIVATE = {"has_intercept": "_has_intercept", "held_positive": "_is_constrained"}


def _attribute(key: str) -> str:
    return _PRIVATE.get(key, f"{key}_")


def model_record(model: Any) -> values.Record:
    kind, fit = kind_of(model, _CLASSES), model._fitted
    return {
        "kind": kind,
        "features": values.expansion_record(fit.solution.expansion),
        "targets": values.targets_record(fit.solution.targets),
        "options": options_record(model),
        "results": {key: fit.attributes[_attribute(key)] for key in _RESULTS[kind]},
        "dependent_features": fit.quality.dependent,
        "solution": values.solution_record(fit.solution),
        "moments": None if fit.sums is None else values.sums_record(fit.sums),
        "posterior": None if fit.posterior is None else values.posterior_record(fit.posterior),
    }


def read_model(fields: Fields, expansion: Expansion, targets: Targets) -> MomentsRegressor:
    kind, results = fields.choice("kind", _CLASSES), fields.part("results")
    has_posterior = kind == "BayesianRegression"
    fit = Fit(
        solution=values.read_solution(fields.part("solution"), expansion, targets),
        sums=values.read_sums(fields.part("moments"), expansion, targets) if fields.has("moments") else None,
        quality=Quality(dependent=fields.names("dependent_features")),
        attributes={_attribute(key): results.get(key, bool, int, float, np.ndarray) for key in _RESULTS[kind]},
        posterior=values.read_posterior(fields.part("posterior"), expansion) if has_posterior else None,
    )
    return constructed(_CLASSES[kind], fields.part("options"))._adopt(fit)
