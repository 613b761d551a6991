"""How often gramfit and lme4 each reach the better likelihood on seeded random designs. It needs Rscript and lme4.

python -m benchmarks.optima [designs]
"""

import collections
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import gramfit as gf

_TIE = 1e-5  # of the log-likelihood
_TERMS = (
    "(1 | a)",
    "(x | a)",
    "(x || a)",
    "(x + z | a)",
    "(1 | a) + (1 | b)",
    "(x | a) + (1 | b)",
    "(x | a) + (z | b)",
    "(1 | top) + (1 | a)",
    "(x | top) + (1 | a) + (1 | b)",
)
_LME4 = """
options(warn = -1)
folder <- commandArgs(TRUE)
cases <- read.csv(file.path(folder, "cases.csv"))
tables <- read.csv(file.path(folder, "rows.csv"))
tables <- split(tables, tables$seed)
for (k in seq_len(nrow(cases))) {
  fit <- function() lme4::lmer(as.formula(cases$formula[k]), tables[[k]], weights = w, REML = cases$method[k] == "REML")
  cat(sprintf("%.9f\\n", tryCatch(as.numeric(logLik(suppressMessages(fit()))), error = function(e) NaN)))
}
"""


def design(seed):
    """Some unbalanced rows whose true variances may be 0, tiny or large, with a formula and a method."""
    rng = np.random.default_rng(seed)
    counts = {"a": rng.integers(6, 40), "b": rng.integers(3, 15)}
    n_rows = counts["a"] * rng.integers(4, 12)
    rows = pd.DataFrame({key: rng.choice(n, n_rows, p=rng.dirichlet(np.full(n, 3.0))) for key, n in counts.items()})
    rows = rows.assign(top=rows.a // 2, seed=seed, w=rng.uniform(0.3, 3, n_rows) ** rng.integers(2))
    rows["x"] = rng.normal(rng.choice([0, 3]), rng.choice([0.2, 1, 5]), n_rows)
    rows["z"] = rng.normal(size=n_rows)
    rows["y"] = rows.x + rng.normal(size=n_rows) / np.sqrt(rows.w)
    for key in "a", "b", "top":
        effects = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 3)) * rng.choice([0, 0.1, 0.5, 3], 3)
        rows["y"] += (effects[rows[key]] * np.column_stack([np.ones(n_rows), rows.x, rows.z])).sum(axis=1)
    return rows, f"y ~ x + z + {_TERMS[seed % len(_TERMS)]}", str(rng.choice(["REML", "ML"]))


def by_lme4(designs):
    with tempfile.TemporaryDirectory() as folder:
        pd.concat([rows for rows, _, _ in designs]).to_csv(Path(folder, "rows.csv"))
        pd.DataFrame([own[1:] for own in designs], columns=["formula", "method"]).to_csv(Path(folder, "cases.csv"))
        Path(folder, "fit.R").write_text(_LME4)
        return np.array(subprocess.check_output(["Rscript", Path(folder, "fit.R"), folder], text=True).split(), float)


def verdict(rows, formula, method, theirs):
    with warnings.catch_warnings(action="ignore", category=gf.AccuracyWarning):
        fit = gf.lmm(formula, rows, weight="w", method=method)
    lead = fit.summary().log_likelihood - theirs
    text = "gramfit is better" if lead > _TIE else "lme4 is better" if lead < -_TIE else "they agree"
    return ("lme4 fails" if np.isnan(lead) else text) + ("" if fit.converged else ", and gramfit warns")


if __name__ == "__main__":
    designs = [design(seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 2000)]
    seeds = collections.defaultdict(list)
    for seed, (own, theirs) in enumerate(zip(designs, by_lme4(designs), strict=True)):
        seeds[verdict(*own, theirs)].append(seed)
    for text, own in sorted(seeds.items()):
        print(f"{text}: {len(own):,}, such as the seeds {own[:8]}")
