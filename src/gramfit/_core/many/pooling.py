"""Partial pooling: each key's fit is shrunk towards a common one, as in the mixed model `(features | key)` by REML."""

import math

import numpy as np

from ..._machine import memory_bytes
from ..data.double_double import DoubleDouble
from ..mixed.additive import Optimum
from ..mixed.dense_model import DenseModel, Posterior
from ..mixed.level_gram import LevelGram, LevelSums
from ..mixed.likelihood import Evaluation, MarginalLikelihood
from ..smooth.blocks import smooth_blocks
from ..solve.combinations import callers_columns, products
from .groups import GroupTable
from .keyed import KeyedGrams
from .local import LocalModels
from .shape import Method

MOST_POOLED = {"correlated": 20, "diagonal": 100}  # coefficients: a step costs the square of the variances' number
_STEP_ARRAYS = 4  # a step holds about this many numbers for each effect and each variance or covariance


def _require_poolable(keyed: KeyedGrams, method: Method) -> None:
    if smooth_blocks(keyed.expansion):
        raise ValueError("A basis with smooths cannot be pooled. Use gramfit.lmm, which takes both kinds of term.")
    n_keys = np.count_nonzero(keyed.n_samples)
    n_rows = keyed.n_samples.sum()
    if not 1 < n_keys < n_rows:
        raise ValueError(
            f"Pooling needs at least two keys, and fewer than there are rows. There are {n_keys:,} in {n_rows:,} rows."
        )
    width = keyed.expansion.n_features + method.fit_intercept
    if width > MOST_POOLED[str(method.pool)]:
        raise ValueError(
            f"Each key has {width} coefficients, and the limit for pooling is {MOST_POOLED['correlated']}, or "
            f"{MOST_POOLED['diagonal']} if it is diagonal."
        )
    n_variances = width if method.pool == "diagonal" else width * (width + 1) // 2
    if (size := 8 * _STEP_ARRAYS * n_variances * width * len(keyed.keys)) > memory_bytes() / 2:
        raise ValueError(
            f"Pooling {n_keys:,} keys with {width} coefficients each needs {size / 2**30:,.0f} GB, and the limit is "
            "half of this machine's memory. Use fewer features."
        )


def _random_columns(model: DenseModel, method: Method) -> tuple[np.ndarray, list[slice]]:
    """The columns with effects, as combinations of the free ones with norm 1, and their correlated sets."""
    gram, width = model.gram, len(model.shown)
    if method.pool != "diagonal":
        return np.eye(width), [slice(0, width)]
    raw = callers_columns(gram, gram.expansion.design_columns[model.shown])
    columns = products(gram, model.free, raw).rounded
    return columns / np.hypot.reduce(columns, axis=0), [slice(k, k + 1) for k in range(width)]


def _standard_errors(point: Evaluation, of_free: np.ndarray, of_effects: np.ndarray) -> np.ndarray:
    """For each key, the errors of some sums of fixed coefficients and its effects, `(sums, keys)`."""
    elimination, given_fixed = point.elimination, point.level_covariances()[0]
    responses = point.levels.by_level(0, elimination.completed(np.pad(point.dense_root.T, ((0, 0), (0, 1)))))
    moves = responses @ of_effects.T + (of_free @ point.dense_root).T[:, None]
    units = np.hypot.reduce(of_free, axis=1)[:, None]  # squares in the caller's units could overflow
    own = of_effects / units
    variances = np.einsum("si,kij,sj->sk", own, given_fixed, own, optimize=True) + (
        (moves.T / units[..., None]) ** 2
    ).sum(2)
    return units * np.sqrt(variances * (point.misfit / point.model.nu))


def fit_pooled(keyed: KeyedGrams, method: Method) -> GroupTable:
    """Each key's coefficients, which are the common ones plus its effects. The last of the models is the common fit."""
    expansion = keyed.expansion
    method = method.suited_to(expansion)
    _require_poolable(keyed, method)
    gram, n_keys = keyed.total(), len(keyed.keys)
    model = DenseModel(gram, method.fit_intercept, range(expansion.n_features))
    # Decay makes no row noisier, so the noise is learned as from the whole rows that these are worth.
    count, width = (gram.weight if method.are_counts else gram.count) / gram.mean_decay, len(model.shown)
    if not 0 < width < count:
        raise ValueError(
            f"Pooling needs a coefficient, and more observations than coefficients; there are {count:.6g} for {width}."
        )
    explained = np.append(False, model.equations.dropped)
    if not method.drops:
        model.warn_of_dropped("Dropped from every key's fit")

    keyed = keyed.with_gains(gram.scaling.gain)
    anchor = gram.scaling.shift * gram.scaling.gain
    dense = DoubleDouble.join([model.free, model.left], axis=1)
    sums = keyed.about(np.tile(anchor, (n_keys, 1))).products(dense)
    random, blocks = _random_columns(model, method)
    random = random * math.sqrt(count)
    with_dense = random.T @ sums[:, :width]
    levels = LevelGram(
        [LevelSums("the key", with_dense[:, :, :width] @ random, with_dense)], {}, products(gram, dense, dense).rounded
    )
    point, has_converged = MarginalLikelihood(levels, np.zeros((0, 0)), count - width, width, [blocks]).maximized()
    posterior = Posterior(model.left, model.free)
    quality = model.quality(posterior, point.misfit)
    Optimum(model, point, has_converged, posterior, quality).warn_unless_converged()
    quality.warn_of_lost_digits()

    effects = np.pad(-levels.by_level(0, point.residual), ((0, 1), (0, 0)))
    changes = point.unknowns + effects @ random.T  # from the least-squares fit to all the rows
    fits = (model.target - model.left + model.free @ changes.T) / model.gain
    shown = expansion.design_columns[model.shown]
    coefficients, errors = np.zeros((len(explained), n_keys + 1)), np.zeros((len(explained), n_keys))
    coefficients[explained] = errors[explained] = np.nan
    coefficients[model.shown] = model.in_callers_units(fits)[shown]
    of_free = model.in_callers_units(model.free)[shown] / model.gain
    errors[model.shown] = _standard_errors(point, of_free, of_free @ random)
    root = np.zeros((len(explained), width))
    root[explained] = np.nan
    root[model.shown] = of_free @ random @ point.roots[0] * math.sqrt(point.misfit / point.model.nu)
    with np.errstate(over="ignore"):
        covariance = root @ root.T
    if method.pool == "diagonal":  # the map to the caller's units leaves rounding elsewhere
        covariance = np.diag(covariance.diagonal())

    residuals = np.column_stack([-changes[:-1], np.ones(n_keys)])
    misfits = np.maximum(np.einsum("ki,kij,kj->k", residuals, sums, residuals), 0.0)
    totals = keyed.target_squares(method.fit_intercept)
    r2 = 1 - np.divide(misfits, totals, out=np.full(n_keys, np.nan), where=totals > 0)
    size = gram.layout.size
    anchors = np.tile(np.append(anchor[1:size], 0.0)[:, None], n_keys + 1)
    factors = fits.rounded[:size] * model.gain
    models = LocalModels(
        expansion, gram.scaling.changed(shift=0.0), anchors, factors, [], np.zeros((0, n_keys + 1), bool)
    )
    ok = np.ones(n_keys, bool)
    own, common = coefficients[:, :-1].copy(), coefficients[:, -1].copy()
    rest = r2, keyed.n_samples.copy(), ok, np.outer(explained, ok)
    return GroupTable(method, models, own, errors, *rest, common, covariance)
