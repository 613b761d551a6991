"""Generated panels, and what explicit dummies give on them."""

import collections
from fractions import Fraction

import numpy as np
import pandas as pd

from tests import exact


def panel(rng, n_workers=40, n_firms=8, n_years=5):
    """Unbalanced and shuffled, with an endogenous `e` and its instruments."""
    rows = pd.DataFrame(
        {"worker": np.repeat(np.arange(n_workers), n_years), "year": np.tile(range(n_years), n_workers)}
    )
    rows = rows[(rows.year < 2) | (rng.random(len(rows)) < 0.8)].sample(frac=1, random_state=0).reset_index(drop=True)
    n = len(rows)
    rows["firm"], rows["w"] = rng.permutation(np.arange(n) % n_firms), rng.uniform(0.5, 3, n)
    effect = rng.normal(size=n_workers)[rows.worker] + rng.normal(size=n_firms)[rows.firm] + 0.3 * rows.year
    noise = rng.normal(size=n)
    for name in ("x", "v", "z1", "z2"):
        rows[name] = rng.normal(size=n) + 0.5 * effect
    rows["e"] = rows.z1 - rows.z2 + 0.5 * noise + 0.3 * rng.normal(size=n)
    rows["y"] = rows.x - 2 * rows.v + 0.5 * rows.e + effect + noise * (1 + rows.x.abs())
    return rows


def with_dummies(rows, features, factors):
    """The features, then a constant and indicators for all levels but the first."""
    dummies = [pd.get_dummies(rows[name], drop_first=True, dtype=float) for name in factors]
    return np.column_stack([rows[features], np.ones(len(rows)), *dummies])


def exact_slopes(rows, features, factors, weight=None):
    """In rational arithmetic, by eliminating one indicator after another."""
    gram = collections.defaultdict(lambda: collections.defaultdict(Fraction))
    for row in rows.to_dict("records"):
        values = {(name, row[name]): 1 for name in factors} | {name: Fraction(row[name]) for name in [*features, "y"]}
        for a, left in values.items():
            for b, right in values.items():
                gram[a][b] += left * right * (Fraction(row[weight]) if weight else 1)
    while levels := [key for key in gram if isinstance(key, tuple)]:
        key = min(levels, key=lambda each: len(gram[each]))
        line = gram.pop(key)
        pivot = line.pop(key)
        for a, left in line.items():
            del gram[a][key]
            for b, right in line.items() if pivot else ():
                gram[a][b] -= left * right / pivot
    matrix = np.array([[gram[a][b] for b in [*features, "y"]] for a in features])
    return exact.solve(matrix[:, :-1], matrix[:, -1:])[:, 0]
