"""Long integers that became floats would merge with their neighbours, so every user of keys refuses them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramfit as gf

TOO_LARGE = "too large for floats to tell apart"


@pytest.fixture
def rows(rng):
    unit = np.arange(200) // 10
    x = rng.normal(size=200)
    return pd.DataFrame({"id": 2**60 + 50 * unit, "x": x, "y": unit + x + rng.normal(size=200)})


def scanned(rows, folder):
    rows.to_parquet(folder / "rows.parquet")
    return gf.scan(folder / "rows.parquet", target="y", groups="id")


def clustered(rows):
    return gf.LinearRegression().fit(rows[["x"]], rows.y).summary(rows[["x"]], rows.y, cov="cluster", groups=rows.id)


MODELS = {
    "absorbed": lambda rows: gf.ols("y ~ x | id", rows),
    "formula's category": lambda rows: gf.ols("y ~ x + C(id)", rows),
    "random effect": lambda rows: gf.lmm("y ~ x + (1 | id)", rows),
    "category": lambda rows: gf.Ridge(basis=gf.Categorical("id")).fit(rows, "y"),
    "groups": lambda rows: gf.fit_groups(rows, "y", "id"),
    "pooled groups": lambda rows: gf.fit_groups(rows, "y", "id", pool="diagonal"),
}
USES = MODELS | {
    "formula's clusters": lambda rows: gf.ols("y ~ x", rows, cluster="id"),
    "estimator's clusters": clustered,
    "second key": lambda rows: gf.fit_groups(rows.assign(k=0), "y", ["k", "id"]),
    "moments": lambda rows: gf.accumulate(rows, "y", groups="id"),
    "windows": lambda rows: gf.fit_rolling(rows, "y", window=5, groups="id"),
}


@pytest.mark.parametrize("use", USES)
def test_rounded_ids_are_refused(rows, use):
    USES[use](rows)
    with pytest.raises(ValueError, match=TOO_LARGE):
        USES[use](rows.astype({"id": float}))


def test_rounded_ids_in_a_file_are_refused(rows, tmp_path):
    assert len(scanned(rows, tmp_path)) == 20
    with pytest.raises(ValueError, match=f"'id' has keys that are {TOO_LARGE}"):
        scanned(rows.astype({"id": float}), tmp_path)


@pytest.mark.parametrize("name", MODELS)
def test_a_rounded_id_is_not_predicted_as_its_neighbour(rows, name):
    model = MODELS[name](rows)
    rounded = rows[10:20].astype({"id": float})
    assert rounded.id.iloc[0] == rows.id[0]
    with pytest.raises(ValueError, match=TOO_LARGE):
        model.predict(rounded, "id") if "groups" in name else model.predict(rounded)


def test_an_infinite_key_is_a_key_and_hides_no_rounded_one(rows):
    bins = rows.assign(id=np.where(rows.index < 100, 1.0, np.inf))
    assert gf.fit_groups(bins, "y", "id").groups.tolist() == [1.0, np.inf]
    expected = gf.ols("y ~ x | id", rows.assign(id=rows.index < 100))
    assert_allclose(gf.ols("y ~ x | id", bins).predict(bins), expected.fitted())
    with pytest.raises(ValueError, match=TOO_LARGE):
        gf.fit_groups(bins.replace(1.0, 2.0**60), "y", "id")
