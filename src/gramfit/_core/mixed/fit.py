"""The whole fit of a formula with smooths or random effects."""

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..data.double_double import DoubleDouble
from ..data.levels import Levels
from ..data.spans import spans
from ..fits.accuracy import Accumulator
from ..inference.fit_rows import FitRows
from ..linalg.elimination import unit_scales
from ..linalg.factorization import factorize
from ..ols.design import Design, RandomTerm
from ..ols.panel import Observations, Panel
from ..passes.gram import Gram
from ..solve.combinations import callers_columns, products, rounding_of, term_sizes, zero_margin
from ..solve.newton import Minimum
from ..solve.solution import Quality
from .additive import Optimum, additive_optimum
from .dense_model import DenseModel, Posterior
from .level_gram import LevelGram
from .level_sums import LevelCodes, LevelPass, RandomFactor
from .likelihood import Evaluation, MarginalLikelihood
from .satterthwaite import sensitivities_at

_FIRST_ROWS = 2**18  # whose keys are looked at before any pass


@dataclass(frozen=True, eq=False)
class MixedSolved:
    """A formula's optimum together with its rows."""

    optimum: Optimum
    panel: Panel
    rows: FitRows
    factors: list[RandomFactor]
    levels: list[Levels]
    sensitivities: np.ndarray | None = None  # as `Variance` has them

    def with_method(self, is_restricted: bool) -> Optimum:
        """The optimum of REML or of ML, which needs no row."""
        optimum, model = self.optimum, self.optimum.model
        if not self.factors:
            return additive_optimum(model.gram, *model.arguments, is_restricted)
        nu = model.gram.count - model.free.shape[1] * is_restricted
        likelihood = dataclasses.replace(optimum.point.model, nu=nu, is_restricted=is_restricted)
        return _mixed_optimum(model, likelihood.maximized(), optimum.quality)


def _whitened(gram: Gram, term: RandomTerm, columns: list[int]) -> tuple[DoubleDouble, np.ndarray]:
    """Some design columns, made orthogonal with a mean square of 1 for a row of the mean weight, and that map."""
    raw = callers_columns(gram, np.array(columns))
    units = unit_scales(term_sizes(gram, raw))
    raw = raw * units
    floor = np.array([gram.input_rounding @ np.abs(raw.rounded), np.zeros(len(columns))])
    factor = factorize(products(gram, raw, raw), floor)
    root = factor.inverse_root()
    if factor.rank < len(columns) or (rounding_of(gram, raw @ root) > 1 / zero_margin(gram)).any():
        names = ", ".join(gram.expansion.design_names[column] for column in columns)
        raise ValueError(
            f"The random effects of {':'.join(term.key)} are on columns that are dependent or zero: {names}."
        )
    root = root * math.sqrt(gram.count)
    return raw @ root, units[:, None] * root.rounded


def _factors(gram: Gram, terms: list[RandomTerm]) -> Iterator[RandomFactor]:
    """One factor for each key. Its terms, and the columns of an uncorrelated one, are independent blocks."""
    from scipy.linalg import block_diag

    for key in dict.fromkeys(term.key for term in terms):
        own = [term for term in terms if term.key == key]
        sets = [
            (term, part)
            for term in own
            for part in ([term.columns] if term.is_correlated else [[k] for k in term.columns])
        ]
        names = [gram.expansion.design_names[column] for _, part in sets for column in part]
        if len(set(names)) < len(names):
            raise ValueError(
                f"{':'.join(key)} has a random effect on {max(names, key=names.count)} twice. Write 0 + in one term."
            )
        columns, maps = zip(*(_whitened(gram, *each) for each in sets), strict=True)
        blocks = spans(len(part) for _, part in sets)
        yield RandomFactor(key, tuple(names), DoubleDouble.join(list(columns), axis=1), block_diag(*maps), blocks)


def _mixed_optimum(model: DenseModel, found: Minimum[Evaluation], quality: Quality) -> Optimum:
    point, has_converged = found
    dense = DoubleDouble.join([model.penalized, model.free], axis=1)
    own = slice(point.n_crossed, None)
    residual = model.left - dense @ point.unknowns[own, None]
    return Optimum(model, point, has_converged, Posterior(residual, dense @ point.dense_root), quality)


@dataclass(frozen=True, eq=False)
class _Prepared:
    model: DenseModel
    quality: Quality


def _prepared(design: Design, gram: Gram, _: object) -> _Prepared:
    model = DenseModel(gram, design.has_intercept, design.exogenous)
    return _Prepared(
        model, model.quality(Posterior(model.left, model.free), float(model.reduced.rounded[-1, -1]) or math.inf)
    )


def _require_spare_rows(model: DenseModel) -> None:
    if model.gram.n_samples <= model.free.shape[1]:
        raise ValueError(
            f"The fit needs more observations than unpenalised coefficients, to estimate the noise; there are "
            f"{model.gram.n_samples:,} and {model.free.shape[1]:,}."
        )


def _coder(observations: Observations, design: Design) -> LevelCodes:
    """The coder of the factors. It has seen the first rows, which mostly show if crossed factors are too large."""
    widths = collections.Counter[tuple[str, ...]]()
    for term in design.random:
        widths[term.key] += len(term.columns)
    coder = LevelCodes(design.expansion.column_labels, widths)
    for block in itertools.islice(observations.blocks(), int(len(widths) > 1)):
        coder.encode(block[:_FIRST_ROWS])
    return coder


def solve_mixed(
    panel: Panel, design: Design, is_restricted: bool, n_threads: int, on_step: Callable[[int], None]
) -> MixedSolved:
    """Sum the rows, once more by level if there are random effects, and maximise the marginal likelihood."""
    observations = Observations(panel, design.targets)
    accumulator = Accumulator(observations, design.expansion, "auto", n_threads)
    if not design.random:
        arguments = design.has_intercept, design.exogenous, is_restricted, on_step
        optimum = accumulator.solve(lambda gram, _: additive_optimum(gram, *arguments))
        _require_spare_rows(optimum.model)
        return MixedSolved(optimum, panel, FitRows(observations.blocks, optimum.model.gram, None, n_threads), [], [])
    coder = _coder(observations, design)
    prepared = accumulator.solve(functools.partial(_prepared, design))
    model, gram = prepared.model, prepared.model.gram
    _require_spare_rows(model)
    rows = FitRows(observations.blocks, gram, None, n_threads)
    factors = list(_factors(gram, design.random))
    dense = DoubleDouble.join([model.penalized, model.free, model.left], axis=1)
    fit = model.target_fit(Posterior(model.left, model.free), 1.0)
    levels, sums, pairs = LevelPass(rows, dense, factors, coder).run(fit)
    for factor, own in zip(factors, levels, strict=True):
        if not 1 < len(own) < gram.n_samples:
            raise ValueError(
                f"A random factor needs at least two levels, and fewer than there are rows. {factor.name} has "
                f"{len(own):,} in {gram.n_samples:,} rows."
            )
    n_free = model.free.shape[1]
    likelihood = MarginalLikelihood(
        LevelGram(sums, pairs, products(gram, dense, dense).rounded),
        model.penalties,
        gram.count - n_free * is_restricted,
        n_free,
        [factor.blocks for factor in factors],
        is_restricted,
        float(gram.norms[-1] ** 2),
    )
    del sums, pairs, coder
    steps = itertools.count(1)
    point, has_converged = likelihood.maximized(on_step=lambda _: on_step(next(steps)))
    sensitivities, is_peak = sensitivities_at(point, lambda: on_step(next(steps)))
    optimum = _mixed_optimum(model, Minimum(point, has_converged and is_peak), prepared.quality)
    return MixedSolved(optimum, panel, rows, factors, levels, sensitivities)
