"""Gradient descent on a line through seven points: rates, scaling, and where it beats the normal equations.

Writes gradient_descent.png and gradient_descent.gif to the current folder.
"""

import time
import warnings

import numpy as np
from matplotlib import pyplot

import gramfit as gf
from gramfit import plot

x = np.arange(1.0, 8.0)[:, None]
y = np.array([4, 20, 31, 32, 40, 53, 50])
figure = pyplot.figure(figsize=(15, 9), layout="constrained")

exact = gf.LinearRegression().fit(x, y)
descent = gf.GradientDescentRegressor(0.02, scale=None).fit(x, y)
print(f"normal equations: y = {exact.intercept_:.4f} + {exact.coef_[0]:.4f} x")
print(f"gradient descent: y = {descent.intercept_:.4f} + {descent.coef_[0]:.4f} x, in {descent.n_iter_:,} steps")
plot.descent(descent, x, y, steps=[0, 1, 2, 4, 8, -1], ax=figure.add_subplot(231)).set_title("The line at each step")
plot.loss_surface(descent, "x0", ax=figure.add_subplot(232)).set_title("The loss against the slope")
plot.loss_surface(descent, kind="surface", ax=figure.add_subplot(233, projection="3d")).set_title("and both parameters")

# A small rate crawls, one near the limit overshoots at every step, and one past it blows up.
rates = {"too small": 0.001, "right": 0.05, "too large": 0.095, "diverging": 0.1}
runs = {}
with warnings.catch_warnings(record=True, action="always") as caught:
    for name, rate in rates.items():
        run = gf.GradientDescentRegressor(rate, max_iter=60, tol=0, scale=None, on_divergence="warn")
        runs[f"{name} ({rate})"] = run.fit(x, y)
print(*(f"warning: {each.message}" for each in caught), sep="\n")
ax = plot.loss(runs, ax=figure.add_subplot(234))
ax.set_title("Four learning rates")
ax.legend(loc="upper left")

# Scaling turns a narrow valley into a round bowl. The default, scale="standard", does this inside the model.
for place, name, column in [(235, "raw", x), (236, "standardised", (x - x.mean()) / x.std())]:
    run = gf.GradientDescentRegressor(scale=None).fit(column, y)
    print(f"steps on the {name} column, at the best rate: {run.n_iter_:,}")
    ax = plot.loss_surface(run, ax=figure.add_subplot(place))
    ax.set(title=f"Steps on the {name} column: {run.n_iter_:,}", aspect="equal")

figure.savefig("gradient_descent.png", dpi=80)
plot.descent(descent, x, y, steps=range(12), animate=True).animation.save("gradient_descent.gif", writer="pillow")

# The normal equations cost rows × columns², and a step of descent only rows × columns.
print(f"\n{'columns':>8} {'normal equations':>17} {'30 steps':>9} {'extra loss':>11}")
rng, descent = np.random.default_rng(0), gf.GradientDescentRegressor(0.7, max_iter=30, tol=0, scale=None)
for n_columns in (10, 100, 1000, 2500):
    X = rng.standard_normal((8000, n_columns), np.float32)
    target = X @ rng.standard_normal(n_columns) + rng.standard_normal(8000)
    seconds = []
    for model in (exact, descent):
        start = time.perf_counter()
        model.fit(X, target)
        seconds.append(time.perf_counter() - start)
    extra = descent.loss_history_[-1] / gf.loss(X, target, exact.coef_, exact.intercept_) - 1
    print(f"{n_columns:>8} {seconds[0]:>15.3f} s {seconds[1]:>7.3f} s {extra:>z11.1%}")
