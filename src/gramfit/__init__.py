"""Linear, ridge and Bayesian regression at the speed of memory, with more digits right."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._api.accumulate import accumulate as accumulate
    from ._api.analysis.results import Anova as Anova
    from ._api.analysis.results import Influence as Influence
    from ._api.functions import gradient as gradient
    from ._api.functions import loss as loss
    from ._api.functions import lstsq as lstsq
    from ._api.functions import rmse as rmse
    from ._api.many.groups import GroupFits as GroupFits
    from ._api.many.groups import fit_groups as fit_groups
    from ._api.many.moments import GroupMoments as GroupMoments
    from ._api.many.rolling import RollingFits as RollingFits
    from ._api.many.rolling import fit_rolling as fit_rolling
    from ._api.mixed.fitting import gam as gam
    from ._api.mixed.fitting import lmm as lmm
    from ._api.mixed.result import MixedFit as MixedFit
    from ._api.mixed.result import RandomEffects as RandomEffects
    from ._api.moments import Moments as Moments
    from ._api.ols.fitting import ols as ols
    from ._api.ols.nested import anova as anova
    from ._api.ols.result import OLSFit as OLSFit
    from ._api.ols.table import table as table
    from ._api.scan import scan as scan
    from ._bases.categorical import Categorical as Categorical
    from ._bases.formula import Formula as Formula
    from ._bases.function import Function as Function
    from ._bases.gaussians import SquaredExponential as SquaredExponential
    from ._bases.polynomial import Linear as Linear
    from ._bases.polynomial import Polynomial as Polynomial
    from ._bases.smooth import Smooth as Smooth
    from ._bases.spline import Spline as Spline
    from ._core.analysis.bootstrap import Bootstrap as Bootstrap
    from ._core.analysis.diagnostics import Diagnostic as Diagnostic
    from ._core.analysis.nested import LikelihoodRatioTest as LikelihoodRatioTest
    from ._core.inference.hypotheses import WaldTest as WaldTest
    from ._core.inference.model_table import ModelTable as ModelTable
    from ._core.inference.posterior import PosteriorSummary as PosteriorSummary
    from ._core.inference.summary import Coefficient as Coefficient
    from ._core.inference.summary import Summary as Summary
    from ._core.smooth.fitted import FittedSmooth as FittedSmooth
    from ._errors import AccuracyWarning as AccuracyWarning
    from ._errors import DivergenceError as DivergenceError
    from ._errors import RankWarning as RankWarning
    from ._load import load as load
    from ._models.additive import AdditiveRegression as AdditiveRegression
    from ._models.bayesian import BayesianRegression as BayesianRegression
    from ._models.descent import GradientDescentRegressor as GradientDescentRegressor
    from ._models.lasso import ElasticNet as ElasticNet
    from ._models.lasso import Lasso as Lasso
    from ._models.linear import LinearRegression as LinearRegression
    from ._models.ridge import Ridge as Ridge
    from ._models.selection.degree import DegreeSelection as DegreeSelection
    from ._models.selection.degree import select_degree as select_degree
    from ._models.selection.lasso_cv import ElasticNetCV as ElasticNetCV
    from ._models.selection.lasso_cv import LassoCV as LassoCV
    from ._models.selection.ridge_cv import RidgeCV as RidgeCV
    from ._score import score_files as score_files

__version__ = "0.2.0"

# Names load on first use: scikit-learn takes over a second to import, and `gramfit --help` needs none of it.
_EXPORTS = {
    "_errors": ("AccuracyWarning", "DivergenceError", "RankWarning"),
    "_api.functions": ("gradient", "loss", "lstsq", "rmse"),
    "_models.bayesian": ("BayesianRegression",),
    "_models.descent": ("GradientDescentRegressor",),
    "_models.linear": ("LinearRegression",),
    "_models.ridge": ("Ridge",),
    "_models.selection.ridge_cv": ("RidgeCV",),
    "_models.lasso": ("ElasticNet", "Lasso"),
    "_models.selection.lasso_cv": ("ElasticNetCV", "LassoCV"),
    "_models.selection.degree": (
        "DegreeSelection",
        "select_degree",
    ),
    "_api.many.groups": (
        "GroupFits",
        "fit_groups",
    ),
    "_api.many.rolling": (
        "RollingFits",
        "fit_rolling",
    ),
    "_api.moments": ("Moments",),
    "_api.accumulate": ("accumulate",),
    "_api.many.moments": ("GroupMoments",),
    "_api.ols.fitting": ("ols",),
    "_api.ols.table": ("table",),
    "_core.inference.summary": ("Coefficient", "Summary"),
    "_api.analysis.results": ("Anova", "Influence"),
    "_api.ols.nested": ("anova",),
    "_core.analysis.bootstrap": ("Bootstrap",),
    "_core.analysis.diagnostics": ("Diagnostic",),
    "_api.ols.result": ("OLSFit",),
    "_core.inference.hypotheses": ("WaldTest",),
    "_core.inference.model_table": ("ModelTable",),
    "_core.inference.posterior": ("PosteriorSummary",),
    "_api.mixed.fitting": ("gam", "lmm"),
    "_api.mixed.result": ("MixedFit", "RandomEffects"),
    "_core.smooth.fitted": ("FittedSmooth",),
    "_core.analysis.nested": ("LikelihoodRatioTest",),
    "_models.additive": ("AdditiveRegression",),
    "_bases.categorical": ("Categorical",),
    "_bases.formula": ("Formula",),
    "_bases.function": ("Function",),
    "_bases.gaussians": ("SquaredExponential",),
    "_bases.polynomial": ("Linear", "Polynomial"),
    "_bases.smooth": ("Smooth",),
    "_bases.spline": ("Spline",),
    "_api.scan": ("scan",),
    "_score": ("score_files",),
    "_load": ("load",),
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
