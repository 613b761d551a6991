"""What least squares knows about its own uncertainty."""

import dataclasses
import math
from typing import Any, Self

import numpy as np

from .._api import checks
from .._core.inference import sandwich
from .._core.inference.summary import Summary
from .._core.passes.sums import Sums
from .._core.solve.posterior import DensePosterior
from .._core.solve.solver import NormalEquations
from .._errors import AccuracyWarning, warn
from .base import Fit, MomentsRegressor

_COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")
_WEIGHT_KINDS = ("precision", "frequency")


class InferringRegressor(MomentsRegressor):
    """Standard errors and intervals, from the sums and, for robust errors, from rows that the caller passes again."""

    noise_precision_: Any
    _has_intercept: bool
    _is_constrained: bool

    def _options_for_inference(self) -> dict[str, bool]:
        """Inference must describe the fit, even if set_params has changed the options since."""
        return {"_has_intercept": bool(self.fit_intercept), "_is_constrained": bool(getattr(self, "positive", False))}

    def _finish(self, fit: Fit) -> Self:
        return super()._finish(dataclasses.replace(fit, attributes=fit.attributes | self._options_for_inference()))

    @property
    def condition_(self) -> float:
        """The condition number of the independent features, centred and scaled to unit variance in the frame."""
        if self._fitted.sums is None:
            return math.inf
        return NormalEquations(self._sums_for("condition_"), self._has_intercept).condition()

    def _uncertainty(self, purpose: str, weights: str) -> tuple[NormalEquations, float, float, np.ndarray]:
        """The equations, the number of observations, the residual degrees of freedom and each target's RSS."""
        checks.choice("weights", weights, _WEIGHT_KINDS)
        sums = self._sums_for(purpose)
        if self._is_constrained:
            raise ValueError(f"{purpose} is not valid for coefficients that were held positive.")
        equations = NormalEquations(sums, self._has_intercept)
        count = sums.weight if weights == "frequency" else sums.n_samples
        if count <= equations.factor.rank:
            raise ValueError(
                f"{purpose} needs more observations than independent coefficients, to estimate the noise; "
                f"there are {count:g} and {equations.factor.rank}."
            )
        if equations.quality(covariance=True).covariance > 1e-6:
            warn("The features are so nearly dependent that standard errors have under six digits.", AccuracyWarning)
        return equations, count, count - equations.factor.rank, sums.weight / np.atleast_1d(self.noise_precision_)

    def predict_interval(
        self, X: Any, *, level: float = 0.95, kind: str = "observation", weights: str = "precision"
    ) -> tuple[np.ndarray, np.ndarray]:
        """The classical prediction or confidence interval at each row.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The same columns as in `fit`.
        level : float, default=0.95
            The probability that the interval holds.
        kind : {"observation", "mean"}, default="observation"
            The interval for a new observation of weight 1, or for the mean, which leaves out the noise.
        weights : {"precision", "frequency"}, default="precision"
            Read the training weights as precisions, as statsmodels' WLS does, or as counts of rows.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The ends of the interval.
        """
        from scipy.special import stdtrit

        checks.choice("kind", kind, checks.INTERVAL_KINDS)
        tail, rows, solution = checks.tail_probability(level), self._query_rows(X), self._fitted.solution
        equations, _, freedom, rss = self._uncertainty("predict_interval", weights)
        posterior = DensePosterior.of(*equations.covariance_roots())
        out = rows.predict(solution, self.n_threads, posterior, 1.0, float(kind == "observation"))
        half = out[-1:] * (-stdtrit(freedom, tail) * np.sqrt(rss / freedom))[:, None]
        return solution.targets.shaped(out[:-1] - half).T, solution.targets.shaped(out[:-1] + half).T

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        cov: str = "classical",
        groups: Any = None,
        lags: int | None = None,
        level: float = 0.95,
        target: int | str | None = None,
        weights: str = "precision",
        use_t: bool | None = None,
    ) -> Summary:
        """Standard errors, tests and measures of fit, with statsmodels' conventions.

        Parameters
        ----------
        X, y, sample_weight : arrays or data frames, optional
            The training rows again. The model keeps none, and every covariance but the classical one needs them.
        cov : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}, default="classical"
            The kind of standard errors. `"HAC"` is Newey and West's, for rows in time order.
        groups : array of shape (n_samples,), optional
            Each row's cluster, for `cov="cluster"`.
        lags : int, optional
            The longest lag, for `cov="HAC"`.
        level : float, default=0.95
            The confidence level.
        target : int or str, optional
            Which target, if there are several.
        weights : {"precision", "frequency"}, default="precision"
            Read the weights as precisions, as statsmodels' WLS does, or as counts of rows.
        use_t : bool, optional
            Take p-values and intervals from Student's t, not the normal distribution. By default, as in statsmodels,
            only for classical errors.

        Returns
        -------
        Summary
            Arrays with the intercept first, and scalars. It prints as a table.
        """
        from scipy import special

        _check_covariance(cov, groups, lags, weights, has_rows=X is not None and y is not None)
        tail, uses_t = checks.tail_probability(level), cov == "classical" if use_t is None else use_t
        checks.flag("use_t", uses_t)
        equations, count, freedom, all_rss = self._uncertainty("summary", weights)
        sums, solution, first = equations.sums, self._fitted.solution, int(self._has_intercept)
        position = _target_position(sums, target)
        rss, rank, test_freedom = float(all_rss[position]), equations.factor.rank, freedom
        frame_root, root = equations.covariance_roots()

        middle = np.eye(rank) * (rss / freedom)
        if cov != "classical":
            rows = self._training_rows(X, y, sample_weight)
            self._require_same_inputs(rows)
            if rows.targets.count != sums.targets.count:
                raise ValueError(f"y has {rows.targets.count} column(s), but {sums.targets.count} were fitted.")
            pieces = sandwich.Pieces(rows.blocks(), sums, solution, frame_root, position)
            if cov == "cluster":
                middle, n_clusters = sandwich.clustered(pieces, rank, _cluster_codes(groups, rows.n_rows))
                if n_clusters < 2:
                    raise ValueError("Clustered errors need at least two groups.")
                middle, test_freedom = middle * n_clusters / (n_clusters - 1) * (count - 1) / freedom, n_clusters - 1
            elif lags is not None:
                checks.integer("lags", lags, least=0, most=rows.n_rows)
                middle = sandwich.newey_west(pieces, rank, int(lags))
            else:
                middle = sandwich.independent_rows(pieces, rank, max(int(cov[2]) - 1, 0), weights == "frequency")
                middle *= count / freedom if cov == "HC1" else 1.0
            _require_training_rows(pieces, sums, position, rss)

        root, coef = root[1 - first :], solution.coefficients[position, 1 - first :].copy()
        covariance = root @ middle @ root.T
        std_err = np.sqrt(np.maximum(covariance.diagonal(), 0.0))
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where(coef == 0, 0.0, coef / std_err)
        p_value = 2 * (special.stdtr(test_freedom, -abs(t)) if uses_t else special.ndtr(-abs(t)))
        half = std_err * -(special.stdtrit(test_freedom, tail) if uses_t else special.ndtri(tail))

        effects = equations.effects()[first:, position]
        explained = float(effects @ effects)
        unexplained = rss / (rss + explained) if rss else 0.0
        f_statistic = _wald(effects, middle[first:, first:])
        log_likelihood = -count / 2 * (math.log(2 * math.pi * rss / count) + 1) if rss else math.inf
        log_likelihood += sums.log_weight / 2 if weights == "precision" else 0.0
        return Summary(
            names=np.array(["intercept"] * first + sums.expansion.feature_names, dtype=object),
            coef=coef,
            std_err=std_err,
            t=t,
            p_value=p_value,
            conf_int=np.column_stack([coef - half, coef + half]),
            covariance=covariance,
            r2=explained / (rss + explained) if rss else 1.0,
            adj_r2=1 - unexplained * (count - first) / freedom,
            residual_std=math.sqrt(rss / freedom),
            f_statistic=f_statistic,
            f_p_value=float(special.fdtrc(rank - first, test_freedom, f_statistic)),
            log_likelihood=log_likelihood,
            aic=2 * rank - 2 * log_likelihood,
            bic=math.log(count) * rank - 2 * log_likelihood,
            n_samples=count,
            df_resid=freedom,
            level=level,
            cov=cov,
            _target=sums.targets.names[position] if sums.targets.names else f"y{position}" if target else "y",
            _uses_t=bool(uses_t),
            _dependent=self._fitted.quality.dependent,
        )


def _check_covariance(cov: str, groups: Any, lags: Any, weights: str, *, has_rows: bool) -> None:
    checks.choice("cov", cov, _COVARIANCES)
    for kind, name, value in (("cluster", "groups", groups), ("HAC", "lags", lags)):
        if (cov == kind) != (value is not None):
            raise ValueError(f"{name}= and cov={kind!r} go together; got cov={cov!r} with{'out' * (value is None)} it.")
    if cov != "classical" and not has_rows:
        raise ValueError(
            f"{cov} errors need the training rows, which a model does not keep: summary(X, y, cov={cov!r})."
        )
    if cov == "HAC" and weights == "frequency":
        raise ValueError('HAC errors need one row per time step, so they cannot take weights="frequency".')


def _target_position(sums: Sums, target: int | str | None) -> int:
    if target is None and sums.targets.count > 1:
        raise ValueError(f"A summary is for one target, and the model has {sums.targets.count}: pick one with target=.")
    return checks.positions("target", [target or 0], sums.targets.names, sums.targets.count)[0]


def _cluster_codes(groups: Any, n_rows: int) -> np.ndarray:
    groups = np.asarray(groups)
    if groups.shape != (n_rows,):
        raise ValueError(f"groups must have shape ({n_rows},), one per row, but it has shape {groups.shape}.")
    for row in np.flatnonzero(groups != groups)[:1] if groups.dtype.kind in "fmM" else ():
        raise ValueError(f"groups has a missing value at row {row}.")
    try:
        return np.unique(groups, return_inverse=True)[1]
    except TypeError as error:
        raise ValueError(f"groups must be of one kind, with no missing values: {error}.") from None


def _require_training_rows(pieces: sandwich.Pieces, sums: Sums, target: int, rss: float) -> None:
    slot = sums.layout.size + target
    rounding = 1e-9 * sums.norms[slot] / sums.frame[1, slot]
    is_same_fit = math.isclose(math.sqrt(pieces.rss), math.sqrt(rss), rel_tol=1e-6, abs_tol=rounding)
    if pieces.n_samples != sums.n_samples or not math.isclose(pieces.weight, sums.weight) or not is_same_fit:
        raise ValueError(
            "Robust errors need the same X, y and sample_weight that the model was fitted to. It saw "
            f"{sums.n_samples:,} rows of total weight {sums.weight:.7g} and a residual sum of squares of {rss:.7g}; "
            f"these have {pieces.n_samples:,}, {pieces.weight:.7g} and {pieces.rss:.7g}."
        )


def _wald(effects: np.ndarray, covariance: np.ndarray) -> float:
    """The F statistic that all effects are zero. NaN if there are none, or too few clusters to test them all."""
    if len(effects) and not covariance.any():
        return math.inf if effects.any() else 0.0
    values, vectors = np.linalg.eigh(covariance)
    if not len(values) or values[0] <= 1e-13 * values[-1]:
        return math.nan
    return float(np.mean((effects @ vectors) ** 2 / values))
