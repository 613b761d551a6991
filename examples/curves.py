"""Curves through noisy points: degrees, a square-root term, ridge and lasso.

Writes curves.png to the current folder.
"""

import numpy as np
from matplotlib import pyplot

import gramfit as gf
from gramfit import plot

rng = np.random.default_rng(3)


def sample(n_rows):
    x = rng.uniform(0, 2, (n_rows, 1))
    return x, 3 * np.sqrt(x[:, 0]) - 1.5 * x[:, 0] + rng.normal(0, 0.12, n_rows)


(x, y), (x_test, y_test) = sample(20), sample(500)


def fitted(name, model):
    model.fit(x, y)
    train, test = gf.rmse(y, model.predict(x)), gf.rmse(y_test, model.predict(x_test))
    print(f"{name:<26} {train:>10.3f} {test:>10.3f} {np.count_nonzero(model.coef_):>6}")
    return model


print(f"{'model':<26} {'train RMSE':>10} {'test RMSE':>10} {'terms':>6}")
by_degree = {d: fitted(f"degree {d}", gf.LinearRegression(gf.Polynomial(d))) for d in range(1, 10)}
with_root = fitted("line and square root", gf.LinearRegression(gf.Linear() + gf.Function(np.sqrt)))

ninth = {"basis": gf.Polynomial(9), "scale": "standard"}
for alpha in (1e-8, 1e-5, 1e-2, 10):
    fitted(f"degree 9, ridge {alpha:g}", gf.Ridge(alpha, **ninth))
ridge = fitted("degree 9, ridge by CV", gf.RidgeCV(np.geomspace(1e-3, 1e3, 40), **ninth))
lasso = fitted("degree 9, lasso by CV", gf.LassoCV(**ninth))
print(f"cross-validation picks degree {gf.select_degree(x, y, max_degree=9).degree}")

figure, axes = pyplot.subplots(2, 3, figsize=(15, 9), layout="constrained")
shown = {"Degree 1": by_degree[1], "Degree 9": by_degree[9], "A line and a square root": with_root}
for ax, (title, model) in zip(axes.flat, (shown | {"Degree 9 with ridge": ridge}).items(), strict=False):
    plot.fit(model, x, y, ax=ax).set_title(title)
plot.path(ridge, ax=axes[1, 1]).set_title("Ridge shrinks every coefficient")
plot.path(lasso, ax=axes[1, 2]).set_title("Lasso sets most to zero")
figure.savefig("curves.png", dpi=80)
