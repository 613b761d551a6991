"""The marginal likelihood of a Gaussian linear model, in the weights of its penalties and its covariances.

With the noise profiled out, minus twice its logarithm is `ν log D + log|H| - log|S|₊` and a constant. S is the
penalty, H the penalised Gram, D the penalised residual sum of squares, and ν the observations less the free
coefficients that are integrated out. A smooth's parameters are the logarithms of its weights. A covariance's are the
entries of its symmetric root, so that a variance of 0 is an ordinary point.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..data.double_double import DoubleDouble
from ..linalg.factorization import factorize
from ..linalg.float_cholesky import float_cholesky
from ..linalg.symmetric import with_eigenvalues
from ..solve.newton import Minimum, minimize
from .level_gram import Elimination, LevelGram

_LOG_SCALE = 4.0  # the longest step in the logarithm of a weight
_MOST_LOG = 200.0  # of a weight over its column's square norm: far past where it matters, and far from overflow
_STARTS = (0.0, -8.0, -4.0, 4.0, 8.0, 12.0)  # logarithms of the weights, of which the best is the first point
_FLAT_TAIL = 0.02  # a weight whose curvature is minus its slope, to this share, is on its way to infinity
_LEAST_ROOT = 1e-9  # it keeps a root invertible, and its square is lost beside 1
SINGULAR_ROOT = 1e-4  # of the noise's standard deviation, as lme4 has it
_LEAST_PIVOT = 1e-9  # of a diagonal entry: with less left, a float64 factor has too few digits
_LEAST_SHARE = 2.0**-90  # of the target's square: an exact fit has no finite optimum
_LEAST_NOISE = 1e-11  # of y's square: eliminating the effects in float64 leaves a smaller D fewer than five digits
_LEAST_MISFIT = 1e-200  # it keeps the logarithm finite for a target of zeros
_LEAST_TRACE = 1e-12  # of the effects' degrees of freedom, which a step by moments divides by
_BETTER = 1e-7  # by which another start's criterion must be lower, to be another peak
_VALUE_ROUNDING = 1e-13  # for each observation
_MOMENT_STEPS = 2
_MOMENT_GROWTH = 1e-2, 1e6  # the least and the most that such a step multiplies a variance by, so that none reaches 0
_NEAR = 0.25  # of a root: where a step by moments would move it less, Newton's steps do better
_FEW_LEVELS = 15  # with so few, the likelihood may have several peaks, and other starts cost little
_OTHER_ROOTS = (0.05, 1.0, 10.0)


def _symmetric_quotient(product: np.ndarray, root: np.ndarray) -> np.ndarray:
    """The symmetric T with `root @ T` nearest the product. A solve would divide rounding by a tiny eigenvalue."""
    if len(root) == 1:
        return product / root
    sizes, vectors = np.linalg.eigh(root)
    half = sizes[:, None] * (vectors.T @ product @ vectors)
    return vectors @ ((half + half.T) / np.add.outer(sizes**2, sizes**2)) @ vectors.T


@dataclass(frozen=True, eq=False)
class MarginalLikelihood:
    """The dense columns are the penalised ones, then any `n_free` others, then y.

    `blocks` has each random factor's correlated sets of columns, and `nu` is ν. With `is_restricted`, the free
    columns are integrated out, and otherwise maximised over.
    """

    gram: DoubleDouble | LevelGram
    penalties: np.ndarray  # (weights, penalised columns): the diagonal of each
    nu: float
    n_free: int = 0
    blocks: Sequence[Sequence[slice]] = ()
    is_restricted: bool = True
    target_square: float = 0.0  # before the free columns were projected out, which may leave only rounding

    @property
    def has_exact_hessian(self) -> bool:
        return not self.blocks

    @cached_property
    def units(self) -> list[tuple[int, np.ndarray]]:
        """For each parameter of the covariances, its factor and the derivative of that one's root."""
        result = []
        for factor, blocks in enumerate(self.blocks):
            for block in blocks:
                for i, j in itertools.combinations_with_replacement(range(block.start, block.stop), 2):
                    unit = np.zeros((blocks[-1].stop,) * 2)
                    unit[i, j] = unit[j, i] = 1.0 if i == j else math.sqrt(0.5)
                    result.append((factor, unit))
        return result

    def roots_of(self, parameters: np.ndarray) -> list[np.ndarray]:
        roots = [np.zeros((blocks[-1].stop,) * 2) for blocks in self.blocks]
        for (factor, unit), value in zip(self.units, parameters[len(self.penalties) :], strict=True):
            roots[factor] += value * unit
        return roots

    def with_roots(self, logs: np.ndarray, roots: Sequence[np.ndarray]) -> "Evaluation":
        """The point with these weights and the positive roots of these roots' squares."""
        positive = [np.zeros(root.shape) for root in roots]
        for root, own, blocks in zip(roots, positive, self.blocks, strict=True):
            for block in blocks:
                own[block, block] = with_eigenvalues(
                    root[block, block], lambda sizes: np.maximum(np.abs(sizes), _LEAST_ROOT)
                )
        entries = [np.vdot(positive[factor], unit) for factor, unit in self.units]
        return self.at(np.append(np.clip(logs, -_MOST_LOG, _MOST_LOG), entries))

    def at(self, parameters: np.ndarray) -> "Evaluation":
        return Evaluation(self, parameters)

    def moved(self, point: "Evaluation", step: np.ndarray) -> "Evaluation":
        count = len(self.penalties)
        parameters = point.parameters + step
        if count:  # Newton's steps along such a tail are only 1 long
            slopes, curvatures = point.gradient[:count], point.hessian.diagonal()[:count]
            is_tail = (np.abs(slopes + curvatures) < -_FLAT_TAIL * slopes) & (step[:count] > 0.9)
            parameters[:count] += 7 * step[:count] * is_tail
        return self.with_roots(parameters[:count], self.roots_of(parameters))

    def _start(self, root: float) -> "Evaluation":
        roots = [root * np.eye(blocks[-1].stop) for blocks in self.blocks]
        logs = _STARTS if len(self.penalties) else _STARTS[:1]
        return min(
            (self.with_roots(np.full(len(self.penalties), log), roots) for log in logs), key=lambda own: own.value
        )

    def maximized(
        self, start: np.ndarray | None = None, on_step: Callable[[int], None] = lambda _: None
    ) -> Minimum["Evaluation"]:
        """The best point that is found, from the given parameters or from a start of its own."""
        point = self._start(1.0) if start is None else self.at(start)
        if not math.isfinite(point.value):
            raise ValueError("The likelihood cannot be computed, since the model's columns are too nearly dependent.")
        for _ in range(_MOMENT_STEPS if self.blocks else 0):
            roots = point.moment_roots()
            pairs = zip(roots, point.roots, strict=True)
            if all(np.linalg.norm(new - old) < _NEAR * np.linalg.norm(old) for new, old in pairs):
                break
            if (better := self.with_roots(point.parameters[: len(self.penalties)], roots)).value < point.value:
                point = better
        best = minimize(self, point, on_step)
        if isinstance(self.gram, LevelGram) and self.gram.size - self.gram.n_sparse < 500 and self.gram.size < 20_000:
            is_doubtful = best.point.is_singular or not best.has_converged or min(self.gram.counts) <= _FEW_LEVELS
            for root in _OTHER_ROOTS if is_doubtful else ():
                if math.isfinite((other := self._start(root)).value):
                    found = minimize(self, other, on_step)
                    best = found if found.point.value < best.point.value - _BETTER else best
        if isinstance(self.gram, LevelGram) and best.point.misfit < _LEAST_NOISE * self.gram.y_square:
            return Minimum(best.point, False)  # rounding may have made this peak
        return best


class Evaluation:
    """The criterion at one point. Its unknowns are crossed effects, over their roots, and dense coefficients."""

    def __init__(self, model: MarginalLikelihood, parameters: np.ndarray) -> None:
        self.model, self.parameters, self.rounding = model, parameters, _VALUE_ROUNDING * model.nu
        self.roots = model.roots_of(parameters)
        self.weighted = np.exp(parameters[: len(model.penalties), None]) * model.penalties
        self.penalty, gram = self.weighted.sum(axis=0), model.gram
        self.n_crossed, logdet = 0, -float(np.log(self.penalty).sum())
        if isinstance(gram, LevelGram):
            self.levels, self.elimination = gram, Elimination(gram, self.roots)
            self.rounding *= 1 + math.sqrt(gram.size) / 100  # the levels are added up in float64
            self.n_crossed, logdet = gram.n_random - gram.n_sparse, logdet + self.elimination.logdet
            matrix = self.times_roots(self.times_roots(self.elimination.rest.copy()).T).T
        else:
            matrix = gram.rounded.copy()
        self.penalized = slice(self.n_crossed, self.n_crossed + len(self.penalty))
        self._prior = np.concatenate([np.ones(self.n_crossed), self.penalty, np.zeros(model.n_free + 1)])
        matrix.reshape(-1)[:: len(matrix) + 1] += self._prior
        self.value = math.inf
        if (found := self._solve(matrix)) is not None:
            self.value = model.nu * math.log(self.misfit) + logdet + found

    def _crossed_columns(self, factor: int) -> slice:
        place, first = self.levels.places[factor], self.levels.n_sparse
        return slice(place.start - first, place.stop - first)

    def times_roots(self, matrix: np.ndarray) -> np.ndarray:
        """Multiply the columns of each crossed level by their root, in place. Returns the matrix."""
        for k in self.levels.crossed:
            columns, width = matrix[:, self._crossed_columns(k)], self.levels.widths[k]
            if width == 1:
                columns *= self.roots[k][0, 0]
            else:
                columns[:] = (columns.reshape(-1, width) @ self.roots[k]).reshape(columns.shape)
        return matrix

    def _solve(self, matrix: np.ndarray) -> float | None:
        """Set the inverse, the unknowns and the misfit D. Returns the log-determinant, or None if there is none."""
        gram, rounded = self.model.gram, float_cholesky(matrix[:-1, :-1])
        pivots = np.zeros(1) if rounded is None else rounded.upper.rounded.diagonal() ** 2 / matrix.diagonal()[:-1]
        if isinstance(gram, DoubleDouble) and not (pivots >= _LEAST_PIVOT).all():
            factor = factorize(gram + np.diag(self._prior), np.zeros((2, len(matrix) - 1)))
            if factor.rank < len(matrix) - 1:
                return None
            root = factor.inverse_root().rounded
            self.inverse, logdet = root @ root.T, factor.logdet()
            self.unknowns = factor.solve(gram[:-1, -1:]).rounded[:, 0]
        elif rounded is None or not (pivots > 0).all():
            return None
        else:
            self.inverse = rounded.inverse()
            logdet = rounded.logdet()
            self.unknowns = self.inverse @ matrix[-1, :-1]
        if isinstance(gram, DoubleDouble):  # as a sum of two squares, D keeps its digits in a close fit
            residual = DoubleDouble.of(np.append(-self.unknowns, 1.0)[None])
            misfit = float(
                (residual @ gram @ residual.T).rounded[0, 0] + self.penalty @ self.unknowns[self.penalized] ** 2
            )
        else:
            misfit = float(matrix[-1, -1] - matrix[:-1, -1] @ self.unknowns)
        self.misfit = max(misfit, 0.0) + max(
            _LEAST_SHARE * max(matrix[-1, -1], self.model.target_square), _LEAST_MISFIT
        )
        if not self.model.is_restricted:
            logdet += np.linalg.slogdet(self.inverse[self.penalized.stop :, self.penalized.stop :])[1]
        return logdet

    def given(self, first: int) -> np.ndarray:
        """The inverse when the unknowns from `first` on are held fixed."""
        tail = self.inverse[first:]
        return self.inverse - tail.T @ (np.linalg.inv(tail[:, first:]) @ tail) if len(tail) else self.inverse

    @cached_property
    def integrated_inverse(self) -> np.ndarray:
        return self.inverse if self.model.is_restricted else self.given(self.penalized.stop)

    @cached_property
    def dense_root(self) -> np.ndarray:
        """A root of the dense coefficients' covariance at unit noise."""
        return np.linalg.cholesky(self.inverse[self.n_crossed :, self.n_crossed :])

    def effects_inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """The effects' covariance at unit noise, given the dense coefficients, as `Elimination.blocks` takes it."""
        dense = self.times_roots(self.times_roots(np.pad(self.given(self.n_crossed), (0, 1))).T).T
        return self.elimination.inverted(dense)[1], dense

    def level_covariances(self) -> list[np.ndarray]:
        """For each factor, that covariance within each of its levels."""
        inverses = self.effects_inverse()
        codes = list(map(np.arange, self.levels.counts))
        return [self.elimination.blocks(inverses, k, k, codes) for k in range(len(codes))]

    @cached_property
    def residual(self) -> np.ndarray:
        """The residual as a combination of all the columns: minus the effects and the coefficients, and 1 for y."""
        return self.elimination.completed(self.times_roots(np.append(-self.unknowns, 1.0)[None]))[0]

    @cached_property
    def _level_residuals(self) -> np.ndarray:
        return self.levels.times(self.residual[None])[0]

    @cached_property
    def traces(self) -> list[np.ndarray]:
        """The derivative of `log|H|` in each factor's covariance."""
        levels = self.levels
        half = np.zeros(self.elimination.rest.shape)
        products = {}
        half[:-1, :-1] = self.integrated_inverse
        self.times_roots(half)
        for k in levels.crossed:
            rows, shape = self._crossed_columns(k), (levels.counts[k], levels.widths[k], -1)
            products[k] = np.einsum(
                "lin,ljn->ij", half[rows].reshape(shape), self.elimination.rest[rows].reshape(shape)
            )
        traces = self.elimination.inverted(self.times_roots(half.T).T)[0]
        traces |= {k: _symmetric_quotient(own, self.roots[k]) for k, own in products.items()}
        return [(traces[k] + traces[k].T) / 2 for k in range(len(self.roots))]

    @cached_property
    def _squares(self) -> list[np.ndarray]:
        """Minus the derivative of `ν log D` in each factor's covariance."""
        parts = (self.levels.by_level(k, self._level_residuals) for k in range(len(self.roots)))
        return [self.model.nu / self.misfit * (own.T @ own) for own in parts]

    @cached_property
    def _changes(self) -> list[np.ndarray]:
        """The derivative of its factor's covariance in each parameter."""
        return [self.roots[k] @ unit + unit @ self.roots[k] for k, unit in self.model.units]

    @cached_property
    def gradient(self) -> np.ndarray:
        own = self.penalized
        squares = self.model.nu / self.misfit * self.unknowns[own] ** 2
        of_weights = self.weighted @ (squares + self.integrated_inverse.diagonal()[own] - 1 / self.penalty)
        pairs = zip(self.model.units, self._changes, strict=True)
        return np.append(of_weights, [np.vdot(self.traces[k] - self._squares[k], change) for (k, _), change in pairs])

    @cached_property
    def hessian(self) -> np.ndarray:
        """It is exact among the weights. Among the covariances it is the average information."""
        own, count, ratio = self.penalized, len(self.weighted), self.model.nu / self.misfit
        hessian = np.zeros((len(self.parameters),) * 2)
        gradients = self.weighted * self.unknowns[own]
        shares = self.weighted / self.penalty
        squares = gradients @ self.unknowns[own]
        hessian[:count, :count] = (
            np.diag(self.gradient[:count])
            - ratio * (2 * gradients @ self.inverse[own, own] @ gradients.T + np.outer(squares, squares) / self.misfit)
            - self.weighted @ self.integrated_inverse[own, own] ** 2 @ self.weighted.T
            + shares @ shares.T
        )
        if self.roots:
            hessian[count:, count:] = ratio * self._information
            for (a, (k, one)), (b, (j, other)) in itertools.product(enumerate(self.model.units, count), repeat=2):
                hessian[a, b] += 2 * np.vdot(self.traces[k] - self._squares[k], one @ other) if j == k else 0.0
        return hessian

    @cached_property
    def _information(self) -> np.ndarray:
        levels, residuals = self.levels, self._level_residuals
        moves = np.zeros((len(self._changes), levels.size))
        for move, (k, _), change in zip(moves, self.model.units, self._changes, strict=True):
            np.matmul(levels.by_level(k, residuals), change, out=levels.by_level(k, move))
        images, slopes = levels.times(moves), moves @ residuals
        squares = moves @ images.T
        through_chain, rest = self.elimination.reduced(images)
        rest = self.times_roots(rest)[:, :-1]
        return squares - through_chain - rest @ self.inverse @ rest.T - np.outer(slopes, slopes) / self.misfit

    @property
    def dense_covariance(self) -> np.ndarray:
        return self.inverse[self.n_crossed :, self.n_crossed :] * (self.misfit / self.model.nu)

    def _times_change(self, number: int, matrix: np.ndarray) -> np.ndarray:
        """`Λ⁻¹ Ψ' Λ⁻¹` times some rows of a crossed factor, where Ψ' is its covariance's derivative in a parameter."""
        k, unit = self.model.units[number]
        half = np.linalg.solve(self.roots[k], unit)
        by_level = matrix.reshape(self.levels.counts[k], len(unit), -1)
        return np.einsum("ij,ljn->lin", half + half.T, by_level).reshape(matrix.shape)

    def crossed_derivatives(self, numbers: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The exact Hessian among some of the `units` of crossed factors, and the derivatives of `dense_covariance`.

        The dense inverse holds all that they need, so they cost no factorisation.
        """
        units = self.model.units
        first = len(self.weighted)
        nu = self.model.nu
        dense = slice(self.n_crossed, None)
        slopes = np.array([np.vdot(self._squares[k], own) for (k, _), own in zip(units, self._changes, strict=True)])
        hessian = self.hessian[first:, first:] + nu / self.misfit * self._information + np.outer(slopes, slopes) / nu
        columns = {a: self._crossed_columns(units[a][0]) for a in numbers}
        learned = np.eye(len(self.inverse)) - self.integrated_inverse
        for a, b in itertools.combinations_with_replacement(numbers, 2):
            block = learned[columns[a], columns[b]]
            trace = np.einsum(
                "ij,ji", self._times_change(a, block), self._times_change(b, learned[columns[b], columns[a]])
            )
            hessian[a, b] = hessian[b, a] = hessian[a, b] - trace
        changes = np.zeros((len(numbers), *self.dense_covariance.shape))
        for a, change in zip(numbers, changes, strict=True):
            across = self.inverse[columns[a], dense]
            change[:] = (
                self.misfit * across.T @ self._times_change(a, across) - slopes[a] * self.dense_covariance
            ) / nu
        return hessian[np.ix_(numbers, numbers)], changes

    def _block_pairs(self) -> list[tuple[int, Any]]:
        return [(k, np.s_[block, block]) for k, blocks in enumerate(self.model.blocks) for block in blocks]

    def moment_roots(self) -> list[np.ndarray]:
        """The roots at which the effects would be as large as they are expected to be, if they stayed as they are."""
        result = [root.copy() for root in self.roots]
        for k, block in self._block_pairs():
            root = self.roots[k][block]
            half = with_eigenvalues(
                root @ self.traces[k][block] @ root, lambda sizes: np.maximum(sizes, _LEAST_TRACE) ** -0.5
            )
            growth = with_eigenvalues(
                half @ root @ self._squares[k][block] @ root @ half, lambda sizes: np.clip(sizes, *_MOMENT_GROWTH)
            )
            result[k][block] = with_eigenvalues(root @ growth @ root, lambda sizes: np.sqrt(np.abs(sizes)))
        return result

    @cached_property
    def scales(self) -> np.ndarray:
        of_roots = [
            np.abs(self.roots[k][unit.any(axis=0)]).max() + math.sqrt(self.levels.counts[k] / self.model.nu)
            for k, unit in self.model.units
        ]
        return np.append(np.full(len(self.weighted), _LOG_SCALE), of_roots)

    @property
    def is_singular(self) -> bool:
        return any(np.linalg.eigvalsh(root)[0] < SINGULAR_ROOT for root in self.roots)

    @property
    def effective_counts(self) -> tuple[np.ndarray, list[float]]:
        """The effective degrees of freedom of each penalised column, and of each factor's effects."""
        of_columns = 1 - self.integrated_inverse.diagonal()[self.penalized] * self.penalty
        return of_columns, [float(np.vdot(self.traces[k], root @ root)) for k, root in enumerate(self.roots)]
