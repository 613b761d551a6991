"""The equations of the effects alone: given each level's sum of some columns, the effects that fit them best.

The factor with most levels is eliminated exactly. The rest is solved by conjugate gradients. Those are slow where
levels are weakly connected, which is just where they are cheap to eliminate, so a sparse factor then preconditions.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ..._kernels.absorb import levels, schur
from ..._kernels.absorb.schur import PIVOTS, WORK, Groups, SymmetricMatrix, Triangle
from ..._tasks import each_task
from ..data.factors import level_totals

_NONE = np.zeros((0, 0))
_NO_TRIANGLE = Triangle(np.zeros(0, np.int64), np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0))
_MOST_STEPS = 5000  # of conjugate gradients. With the sparse factor, hard panels take some tens
_MOST_DEGREE = 600  # neighbours of a level that is eliminated, which costs their square
_MOST_STEP_SIZE = 1e8  # times a column's norm. Effects so large would cancel in the rows, and lose half their digits
_NEARLY_DONE = 1e4  # times the goal: from this energy a few more steps cost less than a factor
_NULL_PIVOT = 1e-9  # of a level's weight. Rounding leaves up to about 1e-16 times the number of levels
_WORK_PER_CALL = 2**24  # updates of entries between chances for Ctrl-C


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", a, b)  # not BLAS, whose threads would change the rounding


class LevelSystem:
    """The normal equations of the effects, for factors in which every level has a row.

    Sums and effects are a `(levels, columns)` array for each factor. The last factors are slopes, with `loadings`, and
    `owners` gives each factor's intercept, or -1. `first` is the intercept that has most levels, with its slopes'.

    An *energy* is the weighted sum of squares, over the rows, of what a column's effects still lack.
    """

    def __init__(
        self,
        codes: np.ndarray,
        sizes: list[int],
        loadings: np.ndarray,
        owners: list[int],
        weights: np.ndarray,
        n_threads: int,
    ) -> None:
        self.first = int(np.argmax([size * owners.count(k) for k, size in enumerate(sizes)]))
        self._own = [k for k, owner in enumerate(owners) if owner == self.first]
        self._n_intercepts, self._n_threads, n_rows = len(sizes) - len(loadings), n_threads, codes.shape[1]
        self.totals = [level_totals(own, size, weights) for own, size in zip(codes, sizes, strict=True)]
        self._offsets = np.cumsum([0, *self._others(sizes)])
        self._size = int(self._offsets[-1])
        self.has_converged = True
        self.n_steps = 0
        if not self._size:
            return
        counts = level_totals(codes[self.first], sizes[self.first]) if len(weights) else self.totals[self.first]
        bounds = np.append(0, counts.cumsum()).astype(np.int64)
        factors = np.array(self._others(list(range(len(sizes)))))
        others, sorted_weights = np.empty((n_rows, len(factors)), np.int32), np.empty_like(weights)
        levels.sort_rows(codes, self.first, factors, self._offsets, weights, bounds.copy(), others, sorted_weights)

        def sorted_loadings(chosen: Sequence[int]) -> np.ndarray:
            result = np.ones((n_rows if max(chosen) >= self._n_intercepts else 0, len(chosen)))
            for place, k in enumerate(chosen):
                if k >= self._n_intercepts:
                    levels.sort_values(codes[self.first], bounds.copy(), loadings[k - len(sizes)], result, place)
            return result

        shared = bounds, others, sorted_weights, self.totals[self.first], sorted_loadings(factors.tolist())
        self._each_own = [Groups(*shared, sorted_loadings([k]).ravel()) for k in self._own]
        self._groups = self._each_own[0]
        # Each part has its own sums. They depend on the shape alone, so `n_threads` never changes a bit.
        n_parts = 2 ** int(np.log2(np.clip(n_rows // max(2 * self._size, 2**16), 1, 16)))
        self._cuts = np.searchsorted(bounds, np.arange(n_parts + 1) * n_rows // n_parts).tolist()
        self._weights = np.concatenate(self._others(self.totals))
        self._is_factored = False
        self._set_preconditioner(_NO_TRIANGLE, self._diagonal())

    def _others(self, items: list) -> list:
        return [item for k, item in enumerate(items) if k not in self._own]

    def _diagonal(self) -> np.ndarray:
        cuts, parts = self._cuts, np.zeros((len(self._cuts) - 1, 2, self._size))

        def add(part: int) -> None:
            for groups, k in itertools.product(self._each_own, range(len(self._offsets) - 1)):
                schur.add_diagonal(groups, cuts[part], cuts[part + 1], k, *parts[part])

        each_task(add, len(parts), self._n_threads)
        return parts[:, 1].sum(axis=0)

    def _set_preconditioner(self, triangle: Triangle, pivots: np.ndarray) -> None:
        # A null pivot gets a large one, not infinity: if it was only small, the steps still find that direction.
        self._triangle = triangle
        self._inverses = 1 / np.where(pivots > _NULL_PIVOT * self._weights, pivots, self._weights.sum())

    def _entered(self, lists: tuple[np.ndarray, np.ndarray, np.ndarray], capacity: int) -> SymmetricMatrix | None:
        size = self._size
        links = np.empty((capacity, 2), np.int32), np.full(size, -1, np.int32), np.zeros(size, np.int32)
        entries = SymmetricMatrix(
            np.zeros(size), np.zeros(capacity, np.int64), np.zeros(capacity), *links, np.zeros(3, "i8")
        )
        scratch = np.zeros(size), np.full(size, -1, np.int32), np.empty(size, np.int32)
        for groups, (k, (level, stop)) in itertools.product(
            self._each_own, enumerate(itertools.pairwise(self._offsets))
        ):
            scratch[1][:] = -1
            while level < stop:
                level = schur.add_levels(groups, lists, k, level, stop, capacity // 3, entries, scratch)
                if level < 0:
                    return None
        return entries

    def _matrix(self, most_work: int) -> SymmetricMatrix | None:
        """The Schur complement of the first factor, with room to fill in. None if it would cost too much."""
        flat = self._groups.others.ravel()
        starts = np.append(0, level_totals(flat, self._size).cumsum()[:-1]).astype(np.int64)
        lists = starts, starts.copy(), np.empty(len(flat), np.int32)
        if schur.list_groups(self._groups, *lists) > 20 * most_work:
            return None
        most = max(2**24, 2 ** (len(self._groups.others).bit_length() - 1))
        capacity = min(most, 2 ** (64 * self._size).bit_length())
        while (entries := self._entered(lists, capacity)) is None and capacity < most:
            capacity = min(most, 4 * capacity)
        return entries

    def _factor(self) -> None:
        """Eliminate levels, those with few neighbours first. Any well-connected core is left to its diagonal."""
        self._is_factored, most_work = True, 15 * len(self._groups.others) + 2**24  # as long as a hundred steps
        if (entries := self._matrix(most_work)) is None:
            return
        size, room, counts = self._size, len(entries.keys) * 3 // 4, entries.counts
        triangle = Triangle(np.empty(size, "i8"), np.zeros(size + 1, "i8"), np.empty(room, np.int32), np.empty(room))
        floors, degree, level, before = _NULL_PIVOT * self._weights, 2, 0, 0
        while counts[PIVOTS] < size and degree <= _MOST_DEGREE and counts[WORK] < most_work:
            pause = counts[WORK] + _WORK_PER_CALL
            level = schur.eliminate_levels(entries, level, degree, pause, room, floors, triangle)
            if level == size:
                if 20 * (counts[PIVOTS] - before) < size - before:
                    degree += 1 + degree // 4
                level, before = 0, counts[PIVOTS]
            elif counts[WORK] <= pause:  # the table is full
                break
        self._set_preconditioner(triangle._replace(pivots=triangle.pivots[: counts[PIVOTS]]), entries.diagonal)

    def _is_slow(self, history: list[float]) -> bool:
        """Whether the steps so far, or those that their rate foretells, cost more than a factor may."""
        worth = 25 + min(200, 1000 * self._size / len(self._groups.others))
        if len(history) < 4 or history[-1] < _NEARLY_DONE:
            return False
        return len(history) > worth or 2 * np.log(history[-1]) > worth * np.log(history[-3] / history[-1])

    def _spread(
        self, sums: list[np.ndarray] | None, effects: np.ndarray, own: list[np.ndarray] | None = None
    ) -> np.ndarray:
        """The other factors' level sums of the fitted rows, once the first has fitted what their `effects` leave.

        Given an array for each factor in `own`, it writes the first's effects there instead. No `sums` means zeros.
        """
        cuts, out = self._cuts, np.zeros((len(self._cuts) - 1, *(_NONE if own else effects).shape))

        def spread(part: int) -> None:
            for groups, k in zip(self._each_own, self._own, strict=True):
                arrays = sums[k] if sums else _NONE, effects, own[k] if own else _NONE, out[part]
                schur.spread_effects(groups, groups.others.ravel(), cuts[part], cuts[part + 1], *arrays)

        each_task(spread, len(out), self._n_threads)
        return out.sum(axis=0)

    def _reduced(self, sums: list[np.ndarray]) -> np.ndarray:
        rest = np.concatenate(self._others(sums))
        return rest - self._spread(sums, np.zeros_like(rest))

    def _preconditioned(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The preconditioned residual, its product with the residual, and each column's estimated energy."""
        step = residual.copy()
        schur.precondition(self._triangle, self._inverses, step)
        product = _dots(residual, step)
        return step, product, np.maximum(product, _dots(residual, residual / self._weights[:, None]))

    def energy(self, sums: list[np.ndarray]) -> np.ndarray:
        """The estimated energy of each column, given the level sums of what its effects leave."""
        own = np.sum([_dots(sums[k], sums[k] / self.totals[k][:, None]) for k in self._own], axis=0)
        return own + self._preconditioned(self._reduced(sums))[2] if self._size else own

    def solve(
        self,
        sums: list[np.ndarray],
        goal: np.ndarray,
        squares: np.ndarray,
        on_step: Callable[[int], None],
        out: list[np.ndarray],
    ) -> None:
        """Write to `out` effects that leave each column at most the energy `goal`, and set `has_converged`.

        `squares` are the columns' own sums of squares, and `on_step` is told the number of steps so far.
        """
        if not self._size:
            for k in self._own:
                np.divide(sums[k], self.totals[k][:, None], out=out[k])
            return
        residual = self._reduced(sums)
        effects, direction, earlier = np.zeros_like(residual), np.zeros_like(residual), np.zeros(len(goal))
        is_open, history = np.ones(len(goal), bool), []
        for _ in range(_MOST_STEPS):
            step, product, energy = self._preconditioned(residual)
            is_open &= energy > goal
            if not is_open.any():
                break
            history.append((energy[is_open] / goal[is_open]).max())
            if not self._is_factored and self._is_slow(history):
                self._factor()
                step, product, energy = self._preconditioned(residual)
                earlier = np.zeros(len(goal))
            direction = step + direction * np.divide(product, earlier, np.zeros(len(goal)), where=earlier > 0)
            image = self._spread(None, direction)
            curvature = _dots(direction, image)
            is_open &= curvature > 0  # or only rounding is left
            length = np.divide(product, curvature, np.zeros(len(goal)), where=is_open)
            # Rounding can send a step far along a direction that changes no row. The next pass sees what is left.
            size = length * np.sqrt(_dots(direction, direction * self._weights[:, None]))
            is_open &= size <= _MOST_STEP_SIZE * np.sqrt(squares)
            length *= is_open
            effects += direction * length
            residual -= image * length
            earlier, self.n_steps = product * is_open, self.n_steps + 1
            on_step(self.n_steps)
        self.has_converged = not is_open.any()
        self._spread(sums, effects, out)
        for own, part in zip(self._others(out), np.split(effects, self._offsets[1:-1]), strict=True):
            own[:] = part

    def components(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each other intercept, the connected set of each level of the first and of its own."""
        if not self._size:
            return []
        bounds = self._groups.bounds
        others = self._groups.others
        parents = np.empty(self._size, np.int64)
        levels.connect_levels(bounds, others, parents)
        return [
            (parents[others[bounds[:-1], k]] - start, parents[start:stop] - start)
            for k, (start, stop) in enumerate(itertools.pairwise(self._offsets[: self._n_intercepts]))
        ]
