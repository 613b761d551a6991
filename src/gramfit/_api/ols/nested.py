"""`anova`: one fit against a larger one."""

from typing import Any

import numpy as np

from ..._core.analysis import residuals
from ..._core.analysis.nested import LikelihoodRatioTest, likelihood_ratio_test, nested_test
from ..._core.inference.hypotheses import WaldTest
from .result import OLSFit
from .table import summaries_of


def _distance(small: Any, large: Any) -> float | None:
    """The weighted norm of the difference of two fits' residuals, or None unless both have their rows."""
    if not all(isinstance(fit, OLSFit) and fit._source is not None for fit in (small, large)):
        return None
    first, source = small._analysis(None, None)
    second, _ = large._analysis(None, None)
    differences, norms = residuals.residuals(first) - residuals.residuals(second), []
    first.visit(lambda batch: norms.append(np.hypot.reduce(differences[batch.positions] * np.sqrt(batch.weights))))
    return float(np.hypot.reduce(norms)) * source.solved.panel.weight_scale**0.5


def anova(small: Any, large: Any) -> WaldTest | LikelihoodRatioTest:
    """The F test that a model explains as much as a larger one that contains it.

    Parameters
    ----------
    small, large : fits by `ols`, `gam` or `lmm`, summaries, or fitted `LinearRegression`s
        They must have one target, and the same rows and weights. The test uses the larger one's covariance.

    Returns
    -------
    WaldTest or LikelihoodRatioTest
        Its `statistic`, its `df` and its `p_value`. Fits with smooths or random effects get a likelihood ratio test,
        for which those by REML are maximised again by ML.
    """
    summaries = [summaries_of(model, "anova") for model in (small, large)]
    if any(len(own) > 1 for own in summaries):
        raise ValueError("anova compares fits of one target. Pass a summary(target=...) of each.")
    estimates = [own[0]._estimate for own in summaries]
    if any(own.is_penalized for own in estimates):
        if any(
            own.is_penalized and not hasattr(fit, "_by_ml") for own, fit in zip(estimates, (small, large), strict=True)
        ):
            raise TypeError("anova needs the fits of gam and lmm themselves, and not their summaries.")
        pairs = zip(estimates, (small, large), strict=True)
        return likelihood_ratio_test(*(fit._by_ml() if own.is_penalized else own for own, fit in pairs))
    return nested_test(estimates[0], estimates[1], lambda: _distance(small, large))
