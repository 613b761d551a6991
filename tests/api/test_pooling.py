"""Pooled fits are those of the mixed model `(features | key)`, from rows, moments, files and the command."""

import numpy as np
import pandas as pd
import pytest

import gramfit as gf
from gramfit import _cli
from gramfit._machine import contained_by

FEATURES = ["a", "b"]


@pytest.fixture
def data():
    rng = np.random.default_rng(3)
    key = np.append(rng.integers(0, 30, 400), 30)  # the last has one row
    X, w = rng.normal(3, 1, (401, 2)), rng.uniform(0.5, 2, 401)
    coef = rng.normal([5, 2, -1], [2, 1, 0.7], (31, 3))[key]
    y = coef[:, 0] + (coef[:, 1:] * X).sum(axis=1) + rng.normal(size=401) / np.sqrt(w)
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "key": key, "y": y, "w": w})


def pooled(data, pool=True, **options):
    return gf.fit_groups(data[[*FEATURES, "key"]], data.y, "key", pool=pool, **options)


def moments(data):
    return gf.accumulate(data[[*FEATURES, "key"]], data.y, groups="key")


def table(fits):
    return np.column_stack([fits.intercept, fits.coef, fits.intercept_std_err, fits.std_err])


def with_unseen(data):
    return data.assign(key=data.key.where(data.index % 5 > 0, 99))


@pytest.mark.parametrize(("pool", "bar"), [(True, "|"), ("diagonal", "||")])
@pytest.mark.parametrize("start", ["", "0 + "])
def test_it_is_the_mixed_model(data, pool, bar, start):
    fits = pooled(data, pool, sample_weight=data.w, fit_intercept=not start)
    mixed, new = gf.lmm(f"y ~ {start}a + b + ({start}a + b {bar} key)", data, weight="w"), with_unseen(data)
    assert fits.ok.all()
    assert fits.predict(new[[*FEATURES, "key"]], "key") == pytest.approx(np.asarray(mixed.predict(new)), abs=1e-5)
    shown = slice(bool(start), None)
    assert np.append(fits.common_intercept, fits.common_coef)[shown] == pytest.approx(mixed.coef, abs=1e-5)
    assert fits.covariance[shown, shown] == pytest.approx(mixed.random["key"].covariance, abs=1e-4)

    # Henderson's equations on the rows, at those variances
    X = np.column_stack([np.ones(len(data)), data[FEATURES]])[:, bool(start) :]
    width, noise = X.shape[1], mixed.summary().residual_std ** 2
    design = np.hstack([X, *(X * (data.key.to_numpy() == k)[:, None] for k in range(31))])
    weighted = design.T * data.w.to_numpy() / noise
    precision = weighted @ design
    precision[width:, width:] += np.kron(np.eye(31), np.linalg.inv(mixed.random["key"].covariance))
    sums, covariance = np.hstack([np.tile(np.eye(width), (31, 1)), np.eye(31 * width)]), np.linalg.inv(precision)
    coef, errors = (own[:, bool(start) :].ravel() for own in np.hsplit(table(fits), 2))
    assert coef == pytest.approx(sums @ covariance @ weighted @ data.y.to_numpy(), abs=1e-5)
    assert errors == pytest.approx(np.sqrt(np.diag(sums @ covariance @ sums.T)), rel=1e-4)
    own = data[data.key == 0]
    misfit = own.w @ (own.y - fits.intercept[0] - own[FEATURES] @ fits.coef[0]) ** 2
    center = 0 if start else np.average(own.y, weights=own.w)
    assert fits.r2[0] == pytest.approx(1 - misfit / (own.w @ (own.y - center) ** 2))


def test_powers_and_categories(data):
    data["c"] = np.array(list("pqr"))[data.index % 3]
    data["y"] += data.a**2 * (data.key % 4) + (data.c == "q") * (data.key % 3) + (data.c == "r") * (data.key % 5)
    X = data[["a", "c", "key"]]
    fits = gf.fit_groups(X, data.y, "key", basis=gf.Polynomial(2, columns=["a"]) + gf.Categorical("c"), pool=True)
    mixed = gf.lmm("y ~ a + I(a**2) + c + (a + I(a**2) + c | key)", data)
    assert fits.predict(X, "key") == pytest.approx(np.asarray(mixed.predict(data)), abs=1e-3)


def test_merged_and_decayed_moments(data):
    old, new, expected = moments(data[:200]), moments(data[200:]), table(pooled(data))
    assert table((old + new).fit(pool=True)) == pytest.approx(expected, abs=1e-5)
    assert table((old + new).decay(0.1).fit(pool=True)) == pytest.approx(expected, abs=1e-5)
    decays = np.where(data.index < 200, 0.5, 1.0)
    worth = pooled(data, sample_weight=decays * decays.sum() / (decays @ decays), weights="frequency")
    assert table((old.decay(0.5) + new).fit(pool=True)) == pytest.approx(table(worth), abs=1e-5)


def test_frequencies_repeat_rows(data):
    counts = 1 + data.index % 3
    fits = pooled(data, sample_weight=counts.to_numpy(), weights="frequency")
    assert table(fits) == pytest.approx(table(pooled(data.loc[data.index.repeat(counts)])), abs=1e-5)


def test_units_and_offsets_do_not_matter(data):
    moved = data.assign(a=data.a + 1e8, b=data.b * 1e-120, y=data.y + 1e7)
    fits, plain = pooled(moved), pooled(data)
    assert fits.coef * [1, 1e-120] == pytest.approx(plain.coef, abs=1e-5)
    assert fits.std_err * [1, 1e-120] == pytest.approx(plain.std_err, abs=1e-5)
    expected = plain.predict(data[FEATURES], data.key)
    assert fits.predict(moved[FEATURES], data.key) - 1e7 == pytest.approx(expected, abs=1e-5)


def test_missing_rows_and_keys_without_weight(data):
    data.loc[data.key == 30, "w"] = 0.0
    holed = data.assign(a=data.a.where(data.index % 7 > 0))
    with pytest.warns(UserWarning, match="58"):
        fits = pooled(holed, sample_weight=data.w, missing="drop")
    assert table(fits) == pytest.approx(table(pooled(holed.dropna(), sample_weight=holed.dropna().w)), abs=1e-6)
    row = data[FEATURES][:1]
    assert fits.predict(row, [30]) == pytest.approx(fits.predict(row, [99]))
    assert np.isnan(fits.predict(row, [99], unknown="nan")).all()


def test_a_dependent_feature_is_dropped(data):
    with pytest.warns(gf.RankWarning, match="every key's fit.*twice"):
        fits = gf.fit_groups(data[FEATURES].assign(twice=2 * data.a), data.y, data.key, pool=True)
    assert np.isnan(fits.coef[:, 2]).all()
    assert fits.coef[:, :2] == pytest.approx(pooled(data).coef, abs=1e-5)


def test_pooling_that_would_fill_the_memory_is_refused(data, tmp_path):
    for name, text in {"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": "30000"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    with contained_by(tmp_path), pytest.raises(ValueError, match="31 keys with 3 coefficients each needs"):
        pooled(data)


def test_separate_fits_have_no_common_one(data):
    fits = pooled(data[:400], False)
    assert fits.common_coef is fits.common_intercept is fits.covariance is None


def test_refusals(data):
    for rows, options, message in [
        (data, {"pool": "full"}, "pool must be"),
        (data, {"alpha": 1.0}, "alpha"),
        (data.assign(key=1), {}, "two keys"),
        (data.assign(key=data.index), {}, "fewer than there are rows"),
        (data.assign(key=data.key.where(data.index > 0)), {}, "row 0"),
        (data, {"basis": gf.Polynomial(6)}, "limit for pooling"),
        (data, {"basis": gf.Polynomial(13), "pool": "diagonal"}, "105 coefficients"),
        (data, {"basis": gf.Smooth(columns=["a"])}, "smooths cannot be pooled"),
        (data[:3].assign(key=[0, 0, 1]), {}, "more observations than coefficients"),
    ]:
        with pytest.raises(ValueError, match=message):
            pooled(rows, **options)


@pytest.mark.parametrize(("pool", "words"), [(True, []), ("diagonal", ["diagonal"])])
def test_the_command_updates_saves_and_scores(data, tmp_path, monkeypatch, pool, words):
    monkeypatch.chdir(tmp_path)
    new = with_unseen(data)
    for name, rows in {"old": data[:200], "new": data[200:], "plan": new}.items():
        rows.drop(columns="w").to_csv(f"{name}.csv", index=False)
    assert not _cli.main(["fit", "old.csv", "--target", "y", "--by", "key", "--pool", *words, "--save", "m.model"])
    assert not _cli.main(["fit", "new.csv", "--update", "m.model"])
    loaded, expected = gf.load("m.model"), pooled(data, pool)
    assert table(loaded) == pytest.approx(table(expected), abs=1e-5)
    assert loaded.covariance == pytest.approx(expected.covariance, abs=1e-4)
    assert loaded.common_coef == pytest.approx(expected.common_coef, abs=1e-5)
    gf.score_files(loaded, "plan.csv", "out.csv")
    assert pd.read_csv("out.csv").prediction.to_numpy() == pytest.approx(
        expected.predict(new[FEATURES], new.key), abs=1e-5
    )


@pytest.mark.parametrize("pool", [False, True])
def test_a_named_series_of_tuples_is_saved_and_may_have_gaps(data, tmp_path, pool):
    X, halves = data[FEATURES], np.arange(len(data)) % 2
    pairs = pd.Series(
        [(key % 5, half if row else None) for row, (key, half) in enumerate(zip(data.key, halves, strict=True))],
        name="pair",
    )
    with pytest.warns(UserWarning, match="pair"):
        fits = gf.fit_groups(X, data.y, pairs, pool=pool, missing="drop")
    fits.save(tmp_path / "fits")
    expected = gf.fit_groups(X[1:], data.y[1:], [data.key[1:] % 5, halves[1:]], pool=pool)
    np.testing.assert_allclose(gf.load(tmp_path / "fits").coef, expected.coef, rtol=1e-6)


def merged_after_one_row(rows):
    parts = (gf.accumulate(own[FEATURES], own.y, own.w, groups=own.key) for own in (rows[:1], rows[1:]))
    return (next(parts) + next(parts)).fit()


@pytest.mark.parametrize(
    "fit",
    [
        lambda rows: pooled(rows, sample_weight=rows.w),
        lambda rows: pooled(rows, False, sample_weight=rows.w),
        merged_after_one_row,
    ],
)
def test_a_fill_value_with_a_weight_to_match_changes_nothing(data, fit):
    muted = data[:400].copy()
    muted.loc[0, "w"] = 1e-100
    filled = muted.copy()
    filled.loc[0, ["a", "y"]] = 1e37
    found, expected = fit(filled), fit(muted)
    np.testing.assert_allclose([found.coef, found.std_err], [expected.coef, expected.std_err], rtol=1e-7)


def with_a_late_key(rng, fill):
    """Rows whose first is the only one of its key for thousands of rows, and is muted by its weight."""
    key = np.r_[0, rng.integers(1, 30, 5000), np.zeros(100, int)]
    X, w = rng.normal(3, 1, (len(key), 2)), np.r_[1e-200, rng.uniform(0.5, 2, len(key) - 1)]
    y = (rng.normal([2, -1], 1, (30, 2))[key] * X).sum(axis=1) + rng.normal(size=30)[key] + rng.normal(size=len(key))
    X[0, 0] = y[0] = fill
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "key": key, "y": y, "w": w})


@pytest.mark.parametrize("basis", [None, gf.Polynomial(2)])
@pytest.mark.parametrize("pool", [False, "diagonal"])
def test_a_fill_value_that_comes_long_before_its_keys_other_rows_changes_nothing(resize, pool, basis):
    resize(keyed_cells=1)
    tables = (with_a_late_key(np.random.default_rng(5), fill) for fill in (1e20, 3.0))
    found, expected = (
        gf.accumulate(rows[FEATURES], rows.y, rows.w, groups=rows.key, basis=basis).fit(pool=pool) for rows in tables
    )
    np.testing.assert_allclose([found.coef, found.std_err], [expected.coef, expected.std_err], rtol=1e-6)
    np.testing.assert_array_equal(found.n_samples, expected.n_samples)


def test_a_pooled_fit_warns_if_merges_kept_a_fill_value_as_an_anchor(rng):
    rows = with_a_late_key(rng, 1.2345e13)
    # Each part outweighs those before it, but by too little to replace their anchor.
    rows.loc[0, "w"], ramp = 1e-40, [rows[-1:].assign(w=10.0**power) for power in range(-38, 1, 2)]
    parts = [rows[:1], *ramp, rows[1:]]
    moments = sum(gf.accumulate(own[FEATURES], own.y, own.w, groups=own.key) for own in parts)
    with pytest.warns(gf.AccuracyWarning):
        moments.fit(pool=True)
