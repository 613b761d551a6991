"""Ordinary and two-stage least squares from a Gram. Everything here is a combination of the Gram's columns."""

from dataclasses import dataclass

import numpy as np

from ..._errors import listing
from ..data.pair import Pair
from .ordered import Ordered


@dataclass(frozen=True)
class Roles:
    """Positions among the columns. An intercept is the first exogenous one."""

    exogenous: list[int]
    endogenous: list[int]
    instruments: list[int]
    targets: list[int]


@dataclass(frozen=True, eq=False)
class Stage:
    """Some targets regressed on the same columns."""

    regressors: list[int]
    targets: list[int]
    residuals: Pair  # (targets, columns)
    features: Pair  # (rank, columns): the regressors, as the instruments predict them, whitened
    root: Pair  # (rank, columns): coefficients are `effects @ root`, where `effects` are the slopes on the features
    error: float
    has_constant: bool  # whether the regressors make up column 0

    def rss(self, gram: Pair) -> np.ndarray:
        return np.maximum(((self.residuals @ gram) * self.residuals).T.column_sums().rounded, 0.0)


def _unit(columns: list[int], size: int) -> Pair:
    return Pair.of(np.eye(size)[columns])


def _stage(ordered: Ordered, targets: list[int], projection: Pair | None = None) -> Stage:
    residuals, root = _unit(targets, ordered.gram.shape[0]) - ordered.slopes(targets), ordered.whitened()
    features = root if projection is None else root @ projection
    return Stage(ordered.kept, targets, residuals, features, root, ordered.error(), ordered.explains(0))


class Stages:
    """`last` is the fit, and `first` that of the endogenous columns, if there are any."""

    def __init__(self, gram: Pair, floors: np.ndarray, roles: Roles, names: list[str]) -> None:
        plain = Ordered(gram, floors, roles.exogenous + roles.endogenous)
        self.dropped, self.first = plain.dropped, None
        endogenous = [column for column in roles.endogenous if column in plain.kept]
        if not endogenous:
            self.last = _stage(plain, roles.targets)
            return
        exogenous = [column for column in roles.exogenous if column in plain.kept]
        given = Ordered(gram, floors, exogenous + roles.instruments)
        self.dropped, self._n_instruments = plain.dropped + given.dropped, len(given.kept) - len(exogenous)
        if self._n_instruments < len(endogenous):
            lost = f" Other columns explain {listing([names[k] for k in given.dropped])}." if given.dropped else ""
            raise ValueError(
                f"There are too few instruments: {self._n_instruments} for the {len(endogenous)} instrumented "
                f"column(s) {listing([names[k] for k in endogenous])}.{lost}"
            )
        self.first = _stage(given, endogenous)
        projection = given.slopes(range(len(names)))
        projected = Ordered(projection @ gram @ projection.T, floors, plain.kept, np.sqrt(gram.rounded.diagonal()))
        if projected.dropped:
            raise ValueError(
                f"The instruments do not identify {listing([names[k] for k in projected.dropped])}: they predict "
                "nothing of it that the other features do not."
            )
        self.last = _stage(projected, roles.targets, projection)
        self._explained = (self.first.features[len(exogenous) :] @ gram[:, endogenous]).rounded
        self._unexplained = (self.first.residuals @ gram @ self.first.residuals.T).rounded

    def strengths(self, freedom: float) -> tuple[np.ndarray, float]:
        """Each first stage's classical F, and Cragg and Donald's, which is that of their weakest combination."""
        scale = freedom / self._n_instruments
        inverse = np.linalg.inv(np.linalg.qr(self._explained, mode="r"))
        largest = np.linalg.eigvalsh(inverse.T @ self._unexplained @ inverse)[-1]
        with np.errstate(divide="ignore"):
            each = (self._explained**2).sum(axis=0) / np.maximum(self._unexplained.diagonal(), 0)
            return scale * each, float(scale / np.maximum(largest, 0))
