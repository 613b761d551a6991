"""The normal equations in the scaling, with the penalties and constraints that are stated in the caller's units."""

import math

import numpy as np

from ..._immutable import immutable
from ..._kernels.solve.equations import add_gram, add_to_diagonal
from ..data.double_double import DoubleDouble
from ..linalg.factorization import Digits, Factorization, factorize, with_diagonal
from ..linalg.float_cholesky import FLOAT64_SIZE, LAPACK_SIZE
from ..linalg.rounding import TINY
from ..passes.gram import EXTENDED_ERROR, FAST_ERROR, Gram
from .combinations import zero_floor
from .penalty import Penalty
from .redundancies import Redundancies
from .reparameterization import Reparameterization, Substitution

_STIFF = 1e4  # a penalty below this multiple of a column's norm costs under 8 of the 32 digits
_DEPENDENT_FORM = 1e-8  # of a row of a penalty block: with less of it left, the rows of other blocks stand for it
_LEAST_NORM = 1e-100  # against the constant's: it keeps an empty column from dividing by zero

Equalities = tuple[np.ndarray, DoubleDouble]  # independent rows over the features, and what each gives for each target


def needed_columns(gram: Gram, wanted: np.ndarray) -> np.ndarray:
    """A mask of the feature columns that the wanted ones are made of, in any scaling."""
    needed = np.zeros(gram.layout.width, bool)
    needed[0] = needed[wanted] = True
    if len(gram.layout.products):
        entries = gram.layout.mixing_entries
        needed[entries[needed[entries[:, 0]], 1]] = True
    return needed[: gram.layout.size]


def rescaled_for_fit(gram: Gram, fit_intercept: bool, penalty: Penalty, alpha: float) -> Gram:
    """The sums without the targets' shifts, if a penalty leaves the whole fit next to nothing beside those."""
    if not alpha or (fit_intercept and not penalty.factor[0]):
        return gram
    design_columns, first = gram.expansion.design_columns, int(not fit_intercept)
    if fit_intercept and penalty.scale is None and float(penalty.factor[0]) * alpha < _STIFF**2 * gram.weight:
        return gram  # the usual case, which the intercept alone decides
    with np.errstate(over="ignore"):
        sizes = np.hypot(gram.std, gram.mean.rounded)[design_columns] * gram.norms[0]
        if not (penalty.roots(gram) * math.sqrt(alpha) >= _STIFF * sizes)[first:].all():
            return gram
    scaling = gram.scaling.changed(np.s_[gram.layout.size :], shift=0.0)
    return gram.rescaled(scaling)


@immutable
class System:
    """The penalised Gram of `size` unknowns and then the targets, with bounds on its errors."""

    gram: Gram
    variables: Reparameterization
    cells: DoubleDouble  # square, or the Gram's own table, which has only the unknowns' rows in full
    diagonal: DoubleDouble | None  # if given, it replaces that of `cells`, so a plain penalty needs no copy
    noise: np.ndarray  # each column's rounding in the sums and in the factorisation, as `Gram.rounding`
    disturbing: np.ndarray  # `noise` as it disturbs the features' equations, which a penalty can make less
    input_rounding: np.ndarray  # each column's rounding in the input, as `Gram.input_rounding`
    is_penalized: bool = False
    redundancies: Redundancies | None = None

    @property
    def size(self) -> int:
        return len(self.noise) - self.gram.targets.count

    def matrix(self) -> DoubleDouble:
        """The whole square matrix."""
        square = self.gram.augmented if self.cells is self.gram.table else self.cells
        return square if self.diagonal is None else with_diagonal(square, self.diagonal)

    def norms(self) -> np.ndarray:
        if self.cells is self.gram.table and self.diagonal is None:
            return self.gram.norms
        return _norms(self.cells, self.diagonal)

    def floor(self) -> np.ndarray:
        """The norms below which `factorize` takes a combination of columns for zero."""
        return zero_floor(self.gram, self.input_rounding[: self.size], self.noise[: self.size])

    def factorize(self) -> Factorization:
        if not self.gram.is_extended:
            return factorize(self.cells, self.floor(), Digits.FLOAT64, self.diagonal)
        block = self._largest_indicators() if self.size >= LAPACK_SIZE else None
        return factorize(self.cells, self.floor(), Digits.SOLVES, self.diagonal, block)

    def _largest_indicators(self) -> slice | None:
        """The unknowns of the term that has the most levels. No row has two of them, so their block is diagonal."""
        kept = np.arange(self.size) if self.variables.kept is None else self.variables.kept
        ends = [(span.start, span.stop) for term, span in self.gram.expansion.term_spans if term.band == 1]
        return slice(*np.searchsorted(kept, max(ends, key=np.ptp))) if ends else None


def reduced_system(
    gram: Gram,
    fit_intercept: bool,
    penalty: Penalty | None,
    alpha: float,
    zero: np.ndarray | None = None,
    equalities: Equalities | None = None,
    skips_redundant: bool = False,
) -> System:
    """The system of the coefficients that are left free, with `alpha` times the penalty."""
    if penalty is not None and not (alpha > 0 and (penalty.blocks or np.count_nonzero(penalty.factor))):
        penalty = None
    if penalty is None and fit_intercept and zero is None and gram.expansion.shows_all:
        variables = Reparameterization(gram.layout.width)
        return System(gram, variables, gram.table, None, gram.rounding, gram.rounding, gram.input_rounding)
    is_free = np.ones(len(gram.expansion.design_columns), bool)
    is_free[0] = fit_intercept
    if zero is not None:
        is_free[1:] = ~zero

    free_columns = gram.expansion.design_columns[is_free]
    work = _Elimination(gram, free_columns)
    redundancies = work.skip_redundant(free_columns) if skips_redundant and gram.is_extended else None
    constraints = _constraint_forms(gram, free_columns, work.is_kept, equalities, redundancies)
    if penalty is None:
        work.eliminate(constraints, DoubleDouble.zeros(0, gram.layout.width))
        return work.system(False, redundancies)

    is_mixed = work.is_mixed()[gram.expansion.design_columns]
    roots = penalty.roots(gram) * (math.sqrt(alpha) * is_free)
    work.add_diagonal(np.where(is_mixed, 0.0, roots), penalty.mean)
    [mixed] = ((roots > 0) & is_mixed).nonzero()
    forms, roots = _deviation_forms(gram, penalty, mixed), roots[mixed]
    is_exempt: list[bool] = []  # for each row of a block. A well-conditioned one is as harmless as the diagonal
    for block in penalty.blocks:
        rows = DoubleDouble.of(block.root) @ _deviation_forms(gram, penalty, block.columns)
        forms = DoubleDouble.join([forms, rows], axis=0)
        is_exempt += [block.is_well_conditioned and not is_mixed[block.columns].any()] * block.rank

    forms = work.eliminate(constraints, forms)
    if forms.shape[0]:
        work.isolate(forms, roots, np.array(is_exempt, bool))
        all_roots = np.concatenate([roots, np.full(len(is_exempt), math.sqrt(alpha))]) if is_exempt else roots
        add_gram((forms * all_roots[:, None]).parts, work.matrix().parts, work.input_rounding)
    return work.system(True, redundancies)


def _norms(cells: DoubleDouble, diagonal: DoubleDouble | None) -> np.ndarray:
    return np.sqrt(np.abs(cells.rounded.diagonal() if diagonal is None else diagonal.rounded))


def _factor_error(gram: Gram, size: int) -> float:
    """The relative rounding of an entry to which a penalty is added, in the arithmetic that will factor it."""
    return EXTENDED_ERROR if gram.is_extended or size < FLOAT64_SIZE else FAST_ERROR / 8


def _coefficient_forms(gram: Gram, design_columns: np.ndarray) -> DoubleDouble:
    """For each design column, the row that gives the caller's coefficient, times the target's gain."""
    if not len(design_columns):
        return DoubleDouble.zeros(0, gram.layout.width)
    units = DoubleDouble.zeros(gram.layout.width, len(design_columns))
    units.rounded[design_columns, np.arange(len(design_columns))] = 1.0
    return gram.scaling.scale_features(gram.layout, units).T.copy()


def _deviation_forms(gram: Gram, penalty: Penalty, columns: np.ndarray) -> DoubleDouble:
    """The forms of some of the caller's coefficients, less the penalty's mean."""
    size = gram.layout.size
    forms = _coefficient_forms(gram, gram.expansion.design_columns[columns])
    if penalty.scale is not None and 0 in columns[:1]:  # the intercept of scaled features is the mean prediction
        forms[0, :size] = gram.xx[0] / gram.xx[0, 0]
    if np.count_nonzero(penalty.mean[columns]):
        forms[:, size:] = forms[:, size:] + penalty.mean[columns] * gram.scaling.gain[size:]
    return forms


def _constraint_forms(
    gram: Gram,
    free_columns: np.ndarray,
    is_kept: np.ndarray,
    equalities: Equalities | None,
    redundancies: Redundancies | None,
) -> DoubleDouble:
    """The forms that must be zero: the equalities, and the coefficients of columns that only others are made of."""
    size, design_columns = gram.layout.size, gram.expansion.design_columns
    is_fixed = is_kept[:size].copy()
    is_fixed[free_columns] = False
    forms = _coefficient_forms(gram, is_fixed.nonzero()[0])
    if redundancies is not None:  # the coefficients must be 0 once the shares are moved
        shares = _coefficient_forms(gram, redundancies.design_columns)
        forms = forms - redundancies.relations[is_fixed.nonzero()[0]] @ shares
    if equalities is None or not len(equalities[0]):
        return forms
    tied = DoubleDouble.of(equalities[0]) @ _coefficient_forms(gram, design_columns[1:])
    tied[:, size:] = equalities[1] * gram.scaling.gain[size:]
    return DoubleDouble.join([tied, forms], axis=0)


class _Elimination:
    """The scratch state of `reduced_system`: the Gram and its error bounds, as forms are made unknowns one by one."""

    def __init__(self, gram: Gram, free_columns: np.ndarray) -> None:
        self._gram = gram
        self._cells = gram.table
        self._diagonal: DoubleDouble | None = gram.diagonal.copy()  # None once the cells are a copy, and hold it
        self._noise = gram.rounding.copy()
        self.input_rounding = gram.input_rounding.copy()
        self._steps: list[Substitution] = []
        self.is_kept = np.ones(gram.layout.width, bool)
        self.is_kept[: gram.layout.size] = needed_columns(gram, free_columns)
        self._is_open = self.is_kept.copy()  # the unknowns that are not yet a form
        self._is_open[gram.layout.size :] = False

    def matrix(self) -> DoubleDouble:
        """The whole matrix, which may be written to."""
        if self._diagonal is not None:
            self._cells = with_diagonal(self._gram.augmented, self._diagonal)
            self._diagonal = None
        return self._cells

    def is_mixed(self) -> np.ndarray:
        """A mask of the design columns whose coefficient in the caller's units depends on more than one unknown."""
        columns, divisors = self._gram.layout.mixed_pairs
        is_mixed = np.zeros(len(self.is_kept), bool)
        is_mixed[divisors[self.is_kept[columns]]] = True
        return is_mixed

    def skip_redundant(self, free_columns: np.ndarray) -> Redundancies | None:
        """Drop the unknowns whose constraints other design columns make idle, if keeping them would cost digits."""
        fixed = np.setdiff1d(np.flatnonzero(self._is_open), free_columns)
        found = Redundancies.among(self._gram, fixed, _coefficient_forms(self._gram, fixed), free_columns)
        if found is not None:
            self.is_kept[found.design_columns] = self._is_open[found.design_columns] = False
        return found

    def add_diagonal(self, roots: np.ndarray, means: np.ndarray) -> None:
        """Add these penalties of the caller's coefficients. Each that has one must be a multiple of one unknown."""
        gram, size, own = self._gram, self._gram.layout.size, self._gram.expansion.design_columns
        gains = gram.scaling.whole_gains(gram.layout)
        scaled = np.multiply(roots, gains[own], out=np.zeros(len(own)), where=roots > 0)  # a gain may have overflowed
        assert self._diagonal is not None
        add_to_diagonal(scaled, own, self._diagonal.parts, self.input_rounding)
        if np.count_nonzero(means):
            matrix = self.matrix()
            offsets = DoubleDouble.of(means * gains[size:]) * roots[:, None]
            matrix[own, size:] = cross = matrix[own, size:] + offsets * scaled[:, None]
            matrix[size:, own] = cross.T

    def eliminate(self, constraints: DoubleDouble, others: DoubleDouble) -> DoubleDouble:
        """Drop an unknown for each form that must be zero. Returns the `others`, over the unknowns that are left."""
        count = constraints.shape[0]
        forms = DoubleDouble.join([constraints, others], axis=0) if count else others
        if np.count_nonzero(self.is_kept) < len(self.is_kept):
            forms[:, ~self.is_kept] = 0.0
        for row in reversed(range(count)):
            pivot = int(self._relative_sizes(forms[row : row + 1]).argmax())
            self._substitute(forms, row, pivot)
            self.is_kept[pivot] = False
            forms[:, pivot] = 0.0
        return forms[count:]

    def isolate(self, forms: DoubleDouble, roots: np.ndarray, is_exempt: np.ndarray) -> None:
        """Make each stiff form an unknown, the stiffest first.

        Those beyond the `roots` are the rows of blocks. They count as stiff, unless they are marked in `is_exempt`.
        """
        waiting = roots.copy()
        if forms.shape[0] > len(roots):
            sizes = self._relative_sizes(forms[len(roots) :]).max(axis=1)
            waiting = np.append(roots, _STIFF / _DEPENDENT_FORM / np.where((sizes > 0) & ~is_exempt, sizes, np.inf))
        while np.count_nonzero(waiting):
            stiffness = self._relative_sizes(forms) * waiting[:, None]
            row, pivot = divmod(int(stiffness.argmax()), forms.shape[1])
            if stiffness[row, pivot] < _STIFF:
                break
            self._substitute(forms, row, pivot)
            waiting[row] = 0.0

    def system(self, is_penalized: bool, redundancies: Redundancies | None) -> System:
        """The result, without the unknowns that were dropped."""
        gram, kept = self._gram, self.is_kept.nonzero()[0]
        cells, diagonal = self._cells, self._diagonal
        if diagonal is not None and 2 * len(kept) < len(self.is_kept):  # a few are not worth a whole copy
            cells, diagonal = gram.cells(kept), diagonal[kept]
        elif len(kept) < len(self.is_kept):
            cells, diagonal = self.matrix().shrunk_to(kept), None
        size, of_sums = len(kept) - gram.targets.count, self._noise[kept]
        noise = np.hypot(of_sums, math.sqrt(_factor_error(gram, size)) * _norms(cells, diagonal))
        disturbing = noise
        if is_penalized and not self._steps and size > 1 and kept[0] == 0:
            # A penalty's rounding is in no product with the constant or a target, so those count for less.
            disturbing = noise * (of_sums[1:size] / (noise[1:size] + TINY)).max()
            disturbing[1:size] = noise[1:size]
        is_identity = len(kept) == len(self.is_kept) and not self._steps
        variables = Reparameterization(len(self.is_kept), None if is_identity else kept, tuple(self._steps))
        input_rounding = self.input_rounding[kept]
        return System(gram, variables, cells, diagonal, noise, disturbing, input_rounding, is_penalized, redundancies)

    def _relative_sizes(self, forms: DoubleDouble) -> np.ndarray:
        """The size of each open unknown in each form, against its norm in the data."""
        norms = _norms(self._cells, self._diagonal) + self.input_rounding + _LEAST_NORM * self._gram.norms[0]
        return np.abs(forms.rounded) / norms * self._is_open

    def _substitute(self, forms: DoubleDouble, row: int, pivot: int) -> None:
        """Make `forms[row]` the unknown at `pivot`, so that it has no other open unknown or target."""
        self._is_open[pivot] = False
        is_other = self._is_open.copy()
        is_other[self._gram.layout.size :] = True
        others = np.flatnonzero(is_other & (forms.rounded[row] != 0))
        if not len(others):
            return
        ratios = forms[row, others] / forms[row, pivot]
        for matrix in (forms, self.matrix(), self.matrix().T):
            matrix[:, others] = matrix[:, others] - matrix[:, pivot : pivot + 1] @ ratios[None]
        forms[row, others] = 0.0
        self._noise[others] = np.hypot(self._noise[others], ratios.rounded * self._noise[pivot])
        self.input_rounding[others] += np.abs(ratios.rounded) * self.input_rounding[pivot]
        self._steps.append(Substitution(pivot, others, ratios))
