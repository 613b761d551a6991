"""What lets an estimator stand in for scikit-learn's class of the same name, and turn into one."""

import inspect
import os
from typing import Any

import numpy as np

from .._api import checks

_CHOICES = {
    "solver": ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
    "selection": ("cyclic", "random"),
    "gcv_mode": (None, "auto", "svd", "eigen"),
}
_IDLE = {*_CHOICES, "copy_X", "warm_start"}  # those without choices are flags
_SHARED_OPTIONS = "alpha", "l1_ratio", "fit_intercept", "positive"
_SHARED_ATTRIBUTES = "alpha_", "l1_ratio_", "rank_", "n_iter_", "dual_gap_"


def check_idle_options(options: dict[str, Any]) -> None:
    """Refuse values that scikit-learn would, of those options that cannot change an exact answer."""
    for name in sorted(options.keys() & _IDLE):
        if name in _CHOICES:
            checks.choice(name, options[name], _CHOICES[name])
        else:
            checks.flag(name, options[name])


def threads_of_jobs(n_jobs: Any) -> int | None:
    """`n_threads` for joblib's count of jobs, in which -1 is all the CPUs, -2 all but one, and so on."""
    if n_jobs is None:
        return None
    checks.integer("n_jobs", n_jobs, least=-(2**16), optional=True)
    if n_jobs == 0:
        raise ValueError("n_jobs must be a count of threads, or negative to count down from all the CPUs; got 0.")
    if n_jobs == -1:
        return None
    return int(n_jobs) if n_jobs > 0 else max(1, (os.cpu_count() or 1) + 1 + int(n_jobs))


def fitted_namesake(model: Any, has_names: bool) -> Any:
    """scikit-learn's class of the model's name, or else its `LinearRegression`, with the model's coefficients."""
    from sklearn import linear_model

    names = (kind.__name__ for kind in type(model).__mro__ if kind.__module__.startswith("gramfit."))
    kind = getattr(linear_model, next(names), linear_model.LinearRegression)
    own = model.get_params(deep=False)
    accepted = inspect.signature(kind).parameters
    peer = kind(**{name: own[name] for name in _SHARED_OPTIONS if name in own and name in accepted})
    peer.coef_ = np.array(model.coef_)
    peer.intercept_ = np.array(model.intercept_)[()]
    peer.n_features_in_ = peer.coef_.shape[-1]
    if has_names and hasattr(model, "feature_names_in_"):
        peer.feature_names_in_ = model.feature_names_in_.copy()
    for name in _SHARED_ATTRIBUTES:
        if hasattr(model, name):
            setattr(peer, name, getattr(model, name))
    return peer
