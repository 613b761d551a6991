"""The kernels against plain NumPy, at every boundary, dtype and layout. CI runs these for a generic CPU too."""

import tracemalloc
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramfit._core.basis.layout import layout_of
from gramfit._core.basis.terms import Indicators, Monomials
from gramfit._core.basis.terms.bumps import Bumps
from gramfit._core.data.block import Block, Columns
from gramfit._core.passes import dense, streaming
from gramfit._core.passes.gram import Precision
from tests.exact import fractions

ROW_COUNTS = [
    1,
    2,
    3,
    4,
    5,
    7,
    8,
    9,
    15,
    16,
    17,
    31,
    32,
    33,
    127,
    128,
    129,
    255,
    256,
    257,
    511,
    512,
    513,
    991,
    992,
    993,
    1025,
]
DTYPES = ["f8", "f4", "i8", "u8", "i4", "u4", "i2", "u2", "i1", "u1", "?"]
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "inner columns": lambda X: np.pad(X, ((0, 0), (2, 3)))[:, 2:-3],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "reversed columns": lambda X: X[:, ::-1].copy()[:, ::-1],
    "unaligned and read-only": lambda X: np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
}


def plain(X, y, weights=None):
    block = Block(Columns(X), Columns(y), None if weights is None else Columns([weights]))
    return layout_of((Monomials(tuple(range(X.shape[1]))),), y.shape[1]), block


def check_every_pass(X, y, weights, rng):
    layout, block = plain(X, y, weights)
    scaling = streaming.sample_scaling(layout, block)
    slots = (np.column_stack([np.ones(len(X)), X, y]) - scaling.shift) * scaling.gain
    w = np.ones(len(X)) if weights is None else weights
    expected = slots.T @ (slots * w[:, None])
    close = {"rtol": 0, "atol": 1e-12 * np.abs(expected).max()}
    for precision in Precision:
        gram, count, log_weight = dense.sum_gram(layout, block, scaling, precision, None)
        assert_allclose(gram.rounded, expected, **close)
        assert count == np.count_nonzero(w)
        assert log_weight == pytest.approx(np.log(w[w > 0]).sum(), abs=1e-9)

    factors = rng.uniform(-1, 1, (2, layout.width))
    squares, products = streaming.sum_residuals(layout, block, scaling, factors, True, None)
    assert_allclose(squares, w @ (slots @ factors.T) ** 2, rtol=1e-10)
    assert_allclose(products, factors @ expected, **close)

    features, root = slots[:, : layout.size], rng.normal(size=(layout.size, 3))
    out, factors = np.empty((3, len(X))), factors[:, : layout.size].copy()
    arguments = scaling.take(slice(layout.size)), factors, out, None, streaming.triangular_root(root), 0.5
    assert streaming.predict(layout_of(layout.terms, 0), block, *arguments)
    assert_allclose(out[:2], factors @ features.T, atol=1e-12)
    assert_allclose(out[2], np.sqrt(0.5 + ((features @ root) ** 2).sum(axis=1)), rtol=1e-11)


@pytest.mark.parametrize("n_rows", ROW_COUNTS)
def test_row_counts_around_every_boundary(n_rows, rng):
    for n_columns, order, dtype in [(1, "C", "f8"), (3, "C", "f4"), (9, "C", "f8"), (9, "C", "f4"), (46, "F", "f8")]:
        X = np.asarray(rng.normal(3, 2, (n_rows, n_columns)), dtype, order)
        weights = rng.random(n_rows) * (np.arange(n_rows) % 5 != 1)
        check_every_pass(X, rng.normal(size=(n_rows, 1)), None, rng)
        check_every_pass(X, rng.normal(size=(n_rows, 2)), weights, rng)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_dtype_and_layout(dtype, layout, rng):
    for n_columns in (2, 7):
        low = 0 if np.dtype(dtype).kind in "ub" else -100
        values = rng.uniform(low, 2 if dtype == "?" else 250 + 2 * low, (301, n_columns + 1))
        values = (values.astype(int) if dtype == "?" else values).astype(dtype)
        check_every_pass(LAYOUTS[layout](values[:, 1:]), values[:, :1], None, rng)


@pytest.mark.parametrize("n_columns", [*range(1, 34), 64, 129, 170, 330])
def test_every_width(n_columns, rng):
    check_every_pass(rng.normal(size=(270, n_columns)), rng.normal(size=(270, 1)), None, rng)


@pytest.mark.parametrize("prefetches_to_l1", [False, True])
@pytest.mark.parametrize("n_columns", [1, 2, 3, 8, 33])
def test_long_separate_columns_keep_their_slots_with_either_prefetch(n_columns, prefetches_to_l1, resize, rng):
    resize(prefetches_to_l1=prefetches_to_l1)
    X = np.asfortranarray(rng.normal(size=(5001, n_columns)) + np.arange(n_columns))
    check_every_pass(X, rng.normal(size=(5001, 1)), None, rng)
    weights = rng.random(5001) * (np.arange(5001) % 3 != 1)
    check_every_pass(X, np.asfortranarray(rng.normal(size=(5001, 2)), "f4"), weights, rng)
    X[weights == 0] = 1e9  # which a scaling must not see
    layout, block = plain(X, np.asfortranarray(rng.normal(size=(5001, 2))), weights)
    shifts = streaming.sample_scaling(layout, block).shift
    assert_allclose(shifts, [0, *range(n_columns), 0, 0], atol=0.7)


@pytest.mark.parametrize("n_columns", [3, 40, 260])
def test_no_rows_sum_to_nothing(n_columns):
    layout, block = plain(np.zeros((0, n_columns)), np.zeros((0, 1)), None)
    gram, count, _ = dense.sum_gram(layout, block, layout.unscaled, Precision.FLOAT64, 2)
    assert count == 0 and not gram.parts.any()


@pytest.mark.parametrize("n_columns", [23, 53, 260])
def test_rounds_and_bands_cover_everything_once(n_columns, resize, rng):
    resize(task_work=2e5)
    resize(chunk_work=1e4)
    check_every_pass(rng.normal(size=(9001, n_columns)), rng.normal(size=(9001, 1)), rng.random(9001), rng)


@pytest.mark.parametrize("shape", [(400_003, 1), (100_001, 9), (9_001, 70)])
def test_threads_change_no_bit(shape, rng):
    layout, block = plain(rng.normal(size=shape), rng.normal(size=(shape[0], 1)), rng.random(shape[0]))
    scaling, factors = streaming.sample_scaling(layout, block), rng.normal(size=(1, layout.width))

    def everything(n_threads):
        grams = [dense.sum_gram(layout, block, scaling, precision, n_threads)[0].parts for precision in Precision]
        return [*grams, *streaming.sum_residuals(layout, block, scaling, factors, True, n_threads)]

    alone = everything(1)
    for n_threads in (2, 3, 7):
        for found, expected in zip(everything(n_threads), alone, strict=True):
            assert_array_equal(found, expected)


@pytest.mark.parametrize(("precision", "most"), [(Precision.EXTENDED, 1e-31), (Precision.COMPENSATED, 2.0**-96)])
def test_extended_sums_have_thirty_digits(rng, precision, most):
    X, y, weights = rng.integers(2**62, 2**63 - 1, (300, 2)), rng.normal(size=(300, 1)), rng.random(300)
    block = Block(Columns(X), Columns(y), Columns([weights]))
    layout = layout_of((Monomials((0, 1), 2),), 1)
    scaling = streaming.sample_scaling(layout, block)
    a, b, target = (
        (fractions(column) - Fraction(scaling.shift[slot])) * Fraction(scaling.gain[slot])
        for column, slot in [(X[:, 0], 1), (X[:, 1], 2), (y[:, 0], 6)]
    )
    slots = np.array([a**0, a, b, a * a, a * b, b * b, target])
    expected = (slots * fractions(weights)) @ slots.T
    errors = (
        fractions(dense.sum_gram(layout, block, scaling, precision, None)[0].parts).sum(axis=0) - expected
    ).astype(float)
    norms = np.sqrt(expected.diagonal().astype(float))
    assert np.abs(errors / np.outer(norms, norms)).max() < most


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("count", "most"), [(64, 2.0**-95), (8, Precision.COMPENSATED.value)])
def test_compensated_sums_hold_their_bound_on_outliers_offsets_and_repeats(rng, is_weighted, count, most):
    repeats = 6336 // count  # with few distinct rows, a lane rounds the same way at every step
    X = rng.normal(size=(count, 5)) * [1, 1, 1e-9, 1, 1] + [0, 3, 0, 1e7, 0]
    X[5, 0], X[:, 4], weights = 1e9, np.abs(X[:, 4]), 10 ** rng.uniform(-6, 6, count) if is_weighted else np.ones(count)
    layout, block = plain(
        np.tile(X[:, :4], (repeats, 1)),
        np.tile(X[:, 4:], (repeats, 1)),
        np.tile(weights, repeats) if is_weighted else None,
    )
    scaling = streaming.sample_scaling(layout, block)
    slots = (fractions(np.column_stack([np.ones(count), X])) - fractions(scaling.shift)) * fractions(scaling.gain)
    expected = repeats * (slots.T * fractions(weights)) @ slots
    found = fractions(dense.sum_gram(layout, block, scaling, Precision.COMPENSATED, None)[0].parts).sum(axis=0)
    norms = np.sqrt(expected.diagonal().astype(float))
    assert np.abs((found - expected).astype(float) / np.outer(norms, norms)).max() < most


def test_the_vector_exponential_is_right_to_an_ulp_or_so(rng):
    x = np.concatenate([[0.0, 30.0, 1e100], rng.integers(0, 18 * 2**20, 500) / 2**20])  # squares are exact
    layout = layout_of((Bumps((0,), ((0.0,),), 1.0),), 0)
    [(slots, _)] = streaming.design_blocks(layout, Block(Columns([x])), layout.unscaled)
    assert list(slots[1, :3]) == [1, 0, 0]
    with mpmath.workdps(30):
        assert_allclose(slots[1, 3:], [float(mpmath.exp(-each * each / 2)) for each in x[3:]], rtol=3.4e-16)


def test_rows_are_read_in_the_given_order(rng):
    X, order = np.column_stack([rng.normal(size=100), rng.integers(0, 3, 100)]), rng.permutation(100)[:77]
    layout = layout_of((Monomials((0,), 2), Indicators((1,), (0, 1, 2))), 0)
    [(slots, _)] = streaming.design_blocks(layout, Block(Columns(X), order=order), layout.unscaled)
    a, b = X[order].T
    assert_array_equal(slots, [a**0, a, a * a, b == 0, b == 1, b == 2])


@pytest.mark.parametrize("dtype", ["f4", "i4", "f8"])
def test_a_memory_map_is_read_without_a_copy(dtype, tmp_path, rng):
    np.save(tmp_path / "X.npy", rng.integers(0, 1000, (500_000, 8)).astype(dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    layout, block = plain(X, X[:, :1])
    dense.sum_gram(layout, block[:10], layout.unscaled, Precision.FLOAT64, 2)
    tracemalloc.start()
    gram = dense.sum_gram(layout, block, layout.unscaled, Precision.FLOAT64, 2)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 20
    assert gram.rounded[0, 3] == X[:, 2].sum(dtype=float)
