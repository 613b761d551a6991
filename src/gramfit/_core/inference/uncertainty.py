"""What least squares knows about its own uncertainty: from the sums, and for robust errors from the rows again."""

import math
from dataclasses import dataclass

import numpy as np

from ..._errors import AccuracyWarning, warn
from ..data.pair import Pair
from ..fits.predicting import predict
from ..passes.rows import Rows
from ..passes.sums import Sums
from ..solve.fit import Fit
from ..solve.posterior import DensePosterior
from ..solve.solver import NormalEquations
from . import sandwich
from .summary import Summary


@dataclass(frozen=True, eq=False)
class Robust:
    """A kind of standard errors that needs the rows."""

    kind: str
    rows: Rows
    clusters: np.ndarray | None = None  # each row's, numbered from 0
    lags: int | None = None


@dataclass(frozen=True, eq=False)
class _Middle:
    """Of the sandwich, in coordinates where the features' Gram is the identity."""

    matrix: np.ndarray
    freedom: float  # of tests with it
    floor: np.ndarray  # a variance below the one that this gives is only rounding
    n_clusters: int | None = None


class Uncertainty:
    """Of a `LeastSquares` fit, whose weights are read as "precision" or "frequency"."""

    def __init__(self, fit: Fit, purpose: str, weights: str = "precision") -> None:
        self._fit, self._weights, self.sums = fit, weights, fit.sums_for(purpose)
        if fit.results["held_positive"]:
            raise ValueError(
                f"{purpose} is not valid for coefficients that were held positive, bounded or constrained."
            )
        self._equations = equations = NormalEquations(self.sums, fit.results["has_intercept"])
        self._count = count = self.sums.weight if weights == "frequency" else self.sums.count
        if count <= equations.factor.rank:
            raise ValueError(
                f"{purpose} needs more observations than independent coefficients, to estimate the noise; "
                f"there are {count:g} and {equations.factor.rank}."
            )
        if equations.quality(covariance=True).covariance > 1e-6:
            warn("The features are so nearly dependent that standard errors have under six digits.", AccuracyWarning)
        self._freedom = count - equations.factor.rank
        self._rss = self.sums.weight / np.atleast_1d(fit.results["noise_precision"])

    def interval(self, rows: Rows, tail: float, kind: str, n_threads: int | None) -> tuple[np.ndarray, np.ndarray]:
        from scipy.special import stdtrit

        solution, posterior = self._fit.solution, DensePosterior.of(*self._equations.covariance_roots())
        out = predict(rows, solution, n_threads, posterior, 1.0, float(kind == "observation"))
        half = out[-1:] * (-stdtrit(self._freedom, tail) * np.sqrt(self._rss / self._freedom))[:, None]
        return solution.targets.shaped(out[:-1] - half).T, solution.targets.shaped(out[:-1] + half).T

    def _middle(self, robust: Robust | None, frame_root: np.ndarray, position: int) -> _Middle:
        sums, count, freedom, rank = self.sums, self._count, self._freedom, frame_root.shape[1]
        classical = np.eye(rank) * (self._rss[position] / freedom)
        if robust is None:
            return _Middle(classical, freedom, 0 * classical)
        if robust.rows.targets.count != sums.targets.count:
            raise ValueError(f"y has {robust.rows.targets.count} column(s), but {sums.targets.count} were fitted.")
        pieces = sandwich.Pieces(robust.rows.blocks(), sums, self._fit.solution, frame_root, position)
        floor, n_clusters = 1e-20 * classical, None
        if robust.clusters is not None:
            matrix, apart, n_clusters = sandwich.clustered(pieces, rank, robust.clusters)
            if n_clusters < 2:
                raise ValueError("Clustered errors need at least two groups.")
            matrix, freedom = matrix * n_clusters / (n_clusters - 1) * (count - 1) / freedom, n_clusters - 1
            floor += 1e-12 * apart
        elif robust.lags is not None:
            matrix = sandwich.newey_west(pieces, rank, int(robust.lags))
        else:
            power = max(int(robust.kind[2]) - 1, 0)
            matrix = sandwich.independent_rows(pieces, rank, power, self._weights == "frequency")
            matrix *= count / freedom if robust.kind == "HC1" else 1.0
        _require_training_rows(pieces, sums, position, float(self._rss[position]))
        return _Middle(matrix, freedom, floor, n_clusters)

    def _about_the_mean(self, frame_root: np.ndarray) -> tuple[NormalEquations, np.ndarray] | None:
        """If the features make up a constant, the same fit with an intercept, and the rotation to its coordinates."""
        sums, equations = self.sums, self._equations
        if equations.fit_intercept:
            return equations, np.eye(frame_root.shape[1])
        centered, size = NormalEquations(sums, True), sums.layout.size
        if centered.factor.rank != equations.factor.rank:
            return None
        return centered, (Pair.of(centered.covariance_roots()[0].T) @ sums.gram[:size, :size] @ frame_root).rounded

    def summary(
        self, position: int = 0, level: float = 0.95, robust: Robust | None = None, use_t: bool | None = None
    ) -> Summary:
        """For the target at this position."""
        from scipy import special

        equations, sums, count, freedom = self._equations, self.sums, self._count, self._freedom
        tail, uses_t = (1 - level) / 2, robust is None if use_t is None else use_t
        shown, rss, rank = slice(1 - equations.fit_intercept, None), float(self._rss[position]), equations.factor.rank
        frame_root, root = equations.covariance_roots()
        middle, root = self._middle(robust, frame_root, position), root[shown]

        names = np.array(["intercept", *sums.expansion.feature_names], dtype=object)[shown]
        coef, covariance = self._fit.solution.coefficients[position, shown].copy(), root @ middle.matrix @ root.T
        is_unidentified = equations.unidentified()[shown]
        is_void = (covariance.diagonal() < ((root @ middle.floor) * root).sum(axis=1)) & ~is_unidentified
        covariance[is_unidentified | is_void] = covariance[:, is_unidentified | is_void] = math.nan
        std_err = np.sqrt(np.maximum(covariance.diagonal(), 0.0))
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where((coef == 0) & (std_err == 0), 0.0, coef / std_err)
        p_value = 2 * (special.stdtr(middle.freedom, -abs(t)) if uses_t else special.ndtr(-abs(t)))
        half = std_err * -(special.stdtrit(middle.freedom, tail) if uses_t else special.ndtri(tail))

        centered = self._about_the_mean(frame_root)
        first, (whole, rotation) = int(centered is not None), centered or (equations, np.eye(rank))
        effects, tested = whole.effects()[first:, position], rotation[first:]
        explained = float(effects @ effects)
        unexplained = rss / (rss + explained) if rss else 0.0
        f_statistic = _wald(effects, tested @ middle.matrix @ tested.T, tested @ middle.floor @ tested.T)
        log_likelihood = -count / 2 * (math.log(2 * math.pi * rss / count) + 1) if rss else math.inf
        log_likelihood += sums.log_weight / 2 if self._weights == "precision" else 0.0
        return Summary(
            names=names,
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
            f_p_value=float(special.fdtrc(rank - first, middle.freedom, f_statistic)),
            log_likelihood=log_likelihood,
            aic=2 * rank - 2 * log_likelihood,
            bic=math.log(count) * rank - 2 * log_likelihood,
            n_samples=count,
            df_resid=freedom,
            level=level,
            cov=robust.kind if robust else "classical",
            _target=sums.targets.names[position] if sums.targets.names else f"y{position}" if position else "y",
            _uses_t=bool(uses_t),
            _dependent=tuple(names[is_unidentified]),
            _void=tuple(names[is_void]),
            _is_centered=bool(first),
            _n_clusters=middle.n_clusters,
        )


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


def _wald(effects: np.ndarray, covariance: np.ndarray, floor: np.ndarray) -> float:
    """The F statistic that all effects are zero. NaN if there are none, or too few clusters to test them all."""
    if len(effects) and not covariance.any() and not floor.any():
        return math.inf if effects.any() else 0.0
    values, vectors = np.linalg.eigh(covariance)
    if not len(values) or values[0] <= max(1e-13 * values[-1], vectors[:, 0] @ floor @ vectors[:, 0]):
        return math.nan
    return float(np.mean((effects @ vectors) ** 2 / values))
