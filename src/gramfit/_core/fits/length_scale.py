"""Learn the length scales of Gaussian bumps, by the evidence."""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np

from ..basis.expansion import Expansion
from ..basis.terms.bumps import Bumps
from ..solve.fit import Fit

_STEP = math.log(2) / 2  # the evidence may have several peaks, none much narrower than this
_NARROWEST, _WIDEST = 4.0, 4.0  # a fraction of the centres' spacing, and a multiple of their extent
_LOG_TOLERANCE = 1e-3  # of a scale's logarithm: the evidence cannot tell scales apart that are this close
_ROUNDS = 3  # over several scales in turn


def fit_with_best_scales(expansion: Expansion, fit: Callable[[Expansion], Fit]) -> Fit:
    """The fit at the length scales of greatest evidence.

    Each trial is a pass over the rows: a grid of a few dozen, and then Brent's method about the best.
    """
    from scipy.optimize import minimize_scalar

    open_ = list(dict.fromkeys(leaf for leaf in expansion.leaves if isinstance(leaf, Bumps) and leaf.is_tentative))

    def scaled(logs: tuple[float, ...]) -> Expansion:
        scales = zip(open_, logs, strict=True)
        new = {term: dataclasses.replace(term, length_scale=math.exp(log), is_tentative=False) for term, log in scales}
        return expansion.with_leaves(lambda leaf: new[leaf] if getattr(leaf, "is_tentative", False) else leaf)

    @functools.cache
    def misfit(logs: tuple[float, ...]) -> float:
        return -fit(scaled(logs)).result("log_evidence")

    best = tuple(math.log(term.length_scale) for term in open_)
    for k, term in list(enumerate(open_)) * (_ROUNDS if len(open_) > 1 else 1):

        def along(log: float, k: int = k, others: tuple[float, ...] = best) -> float:
            return misfit((*others[:k], float(log), *others[k + 1 :]))

        extent = max(float(np.linalg.norm(np.ptp(term.centers, axis=0))), term.length_scale)
        grid = np.arange(math.log(term.length_scale / _NARROWEST), math.log(extent * _WIDEST) + _STEP, _STEP)
        peak = min(grid, key=along)
        polished = minimize_scalar(along, bounds=(peak - _STEP, peak + _STEP), options={"xatol": _LOG_TOLERANCE}).x
        best = (*best[:k], float(min(best[k], peak, polished, key=along)), *best[k + 1 :])
    return fit(scaled(best))
