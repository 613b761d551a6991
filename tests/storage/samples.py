"""What the files in tests/fixtures hold. `python -m tests.storage.samples` writes those that the current format lacks.

A file, once written, is never written again: it stands for the files that users have kept.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import gramfit as gf
from gramfit._storage.envelope import VERSION

FOLDER = Path(__file__).parents[1] / "fixtures"


def scattered(n_rows, n_columns):
    """Numbers in [-1, 1] that are the same on every machine and with every NumPy."""
    k = np.arange(1, 1 + n_rows * n_columns).reshape(n_rows, n_columns)
    return (k**3 % 10007 * k % 257 - 128) / 128


_VALUES = scattered(48, 5)
X, WEIGHTS = _VALUES[:, :3] + [0, 5, 0], 1.5 + _VALUES[:, 3]
Y = 1 + X @ [2, -1, 0] + _VALUES[:, 4] / 4
TARGETS = np.column_stack([Y, X[:, 2] - _VALUES[:, 4]])
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "city": ["Oslo", "Genève", "Lima"] * 16})
WIDE = scattered(4, 1001)
ALPHAS = [1.0, 0.1, 0.01]


def every_basis():
    return (
        gf.Polynomial(2, columns=["a", "b"])
        + gf.SquaredExponential([-0.5, 0.5], length_scale=0.4, columns="c")
        + gf.Function(np.log, columns="b", name="ln")
        + gf.Linear([2])
        + gf.Categorical("city")
    )


SAMPLES = {
    "moments": lambda: gf.accumulate(X, TARGETS, WEIGHTS, ranges=True, accuracy="fast"),
    "linear": lambda: gf.LinearRegression().fit(X, Y, WEIGHTS),
    "ridge": lambda: gf.Ridge(0.5, basis=every_basis()).fit(FRAME, pd.Series(Y, name="fare")),
    "bayesian": lambda: gf.BayesianRegression(2.0, noise_precision=9.0).fit(X, Y),
    "bayesian-wide": lambda: gf.BayesianRegression(2.0, noise_precision=9.0).fit(WIDE, Y[:4]),
    "descent": lambda: gf.GradientDescentRegressor(0.05, max_iter=4, tol=0, scale=None).fit(X, Y),
    "ridge-cv": lambda: gf.RidgeCV(tuple(ALPHAS), cv=3).fit(X, Y),
    "lasso": lambda: gf.Lasso(0.05).fit(X, TARGETS),
    "elastic-net": lambda: gf.ElasticNet(0.05, l1_ratio=0.3).fit(X, Y),
    "lasso-cv": lambda: gf.LassoCV(np.array(ALPHAS), cv=3).fit(X, Y),
    "elastic-net-cv": lambda: gf.ElasticNetCV([0.3, 0.9], alphas=ALPHAS, cv=3).fit(X, Y),
}

KEYS = [FRAME.city, np.datetime64("2024-05-01") + np.arange(48) % 2]
GROUP_SAMPLES = {  # since version 2
    "group-moments": lambda: gf.accumulate(X, Y, WEIGHTS, groups=KEYS).decay(0.5),
    "group-fits": lambda: gf.fit_groups(X, Y, KEYS, sample_weight=WEIGHTS),
    "group-fits-with-moments": lambda: gf.accumulate(X, Y, WEIGHTS, groups=KEYS).fit(singular="drop"),
}

MANY = scattered(48, 200) + Y[:, None]
TABLE = pd.DataFrame(scattered(240, 6), columns=["a", "b", "c", "t", "u", "y"]).assign(
    b=lambda table: table.b + 5,
    city=["Oslo", "Genève", "Lima"] * 80,
    size=pd.Categorical(["low", "mid", "high", "mid", "low"] * 48, ["low", "mid", "high"], ordered=True),
    firm=np.arange(240) // 12,
)
# No term has `a`, so its product with `b` needs a hidden slot.
FORMULA = (
    "a:b + np.log(b) + I(a > 0) + I((city == 'Lima') * u) + C(city, Treatment('Oslo')) * scale(c) + size"
    " + center(b) + bs(t, df=5) + poly(u, 2, raw=True)"
)


def spline_and_product():
    city = gf.Categorical("city", reference="Lima", unknown="zero")
    return gf.Spline([-1, 0, 1], degree=1, columns="t") + gf.Linear(["a", "b"]) * city


LATER_SAMPLES = {  # since version 2
    "formula": lambda: gf.LinearRegression(gf.Formula(FORMULA)).fit(TABLE, TABLE.y),
    "no-intercept": lambda: gf.accumulate(TABLE, TABLE.y, basis=gf.Formula("city + a - 1")),
    "product": lambda: gf.Ridge(0.5, basis=spline_and_product()).fit(TABLE, TABLE.y),
    "decayed": lambda: gf.accumulate(X, Y, WEIGHTS).decay(0.5),
    "slim": lambda: gf.accumulate(X, MANY),
    "brief": lambda: gf.RidgeCV(tuple(ALPHAS), cv=3).fit(X, Y),
    "penalty-per-target": lambda: gf.Ridge([0.5, 20.0]).fit(X, TARGETS),
    "bounded": lambda: gf.LinearRegression(bounds=(-0.5, 1.5)).fit(X, Y),
    "ols": lambda: gf.ols("y ~ a + log(b) | firm + city", TABLE),
    "ols-instrumented": lambda: gf.ols("y ~ a + [e ~ c]", TABLE.assign(e=TABLE.c + TABLE.u)),
}

_DAYS = pd.Timestamp("2024-05-01") + pd.to_timedelta(np.arange(240) % 4, "D")
KEYED = TABLE.assign(
    day=_DAYS,
    zoned=_DAYS.tz_localize("Europe/Oslo"),
    wait=pd.to_timedelta(np.arange(240) % 3, "h"),
    dose=np.array([0.1, 0.2, 0.3, 123456.7, 2], np.float32)[np.arange(240) % 5],
    flag=np.arange(240) % 7 > 3,
)
TICKS = {"y": TABLE.y.to_numpy(), "a": TABLE.a.to_numpy(), "day": _DAYS.to_numpy("M8[ns]")}
KEY_SAMPLES = {  # since version 2
    "levels": lambda: gf.LinearRegression(gf.Categorical(["zoned", "wait", "dose", "flag"])).fit(KEYED, KEYED.y),
    "ols-keys": lambda: gf.ols("y ~ a | day:flag + dose + wait", KEYED),
    "ols-slopes": lambda: gf.ols("y ~ i(city, a, ref=['Oslo']) | firm[b]", TABLE, cov="DK", time="firm", lags=1),
    "mixed": lambda: gf.lmm("y ~ s(a, k=4) + (b || firm) + (1 | city)", TABLE),
    "group-fits-pooled": lambda: gf.fit_groups(TABLE[["a", "firm"]], TABLE.y, "firm", pool=True),
    "ols-ticks": lambda: gf.ols("y ~ a | day", TICKS),
    "group-keys": lambda: gf.fit_groups(
        KEYED, KEYED.y, ["zoned", "dose"], basis=gf.Linear("a") + gf.Categorical("city")
    ),
}
ALL = SAMPLES | GROUP_SAMPLES | LATER_SAMPLES | KEY_SAMPLES


def write(name, path):
    thing = ALL[name]()
    thing.save(path, **({"moments": False} if name == "brief" else {}))


if __name__ == "__main__":
    for name in ALL:
        path = FOLDER / f"v{VERSION}" / f"{name}.gramfit"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write(name, path)
