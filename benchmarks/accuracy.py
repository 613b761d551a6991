"""Write the table of correct digits on NIST's certified problems: `python -m benchmarks.accuracy DATA_FOLDER`."""

import argparse
import json
import math
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

import gramfit as gf
from benchmarks.pages import DOCS, markdown_table, replace_section

NIST_SETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]


class Problem:
    def __init__(self, folder: Path, name: str) -> None:
        self.certified = json.loads((folder / "nist" / "certified.json").read_text())[name.lower()]
        table = np.loadtxt(folder / "nist" / f"{name.lower()}.csv", delimiter=",", skiprows=1)
        self.X, self.y = table[:, 1:], table[:, 0]
        self.degree, self.has_intercept = self.certified["degree"] or 1, self.certified["intercept"]
        self.matrix = self.X if self.degree == 1 else np.vander(self.X[:, 0], self.degree + 1, increasing=True)[:, 1:]

    def fit(self, *, from_matrix: bool = False, repeats: int = 1) -> Any:
        model = gf.LinearRegression(
            None if from_matrix else gf.Polynomial(self.degree), fit_intercept=self.has_intercept
        )
        return model.fit(np.tile(self.matrix if from_matrix else self.X, (repeats, 1)), np.tile(self.y, repeats))

    def digits(self, found: Any, key: str) -> float:
        """The correct digits in the worst entry, from 0 to 15. Against a certified 0 the error is absolute."""
        pairs = zip(map(Fraction, np.ravel(found)), map(Fraction, np.ravel(self.certified[key])), strict=True)
        return -math.log10(min(1, max(1e-15, *(abs(a - b) / (abs(b) or 1) for a, b in pairs)))) + 0.0


def _row(problem: Problem) -> list[float]:
    import statsmodels.api as sm
    from sklearn.linear_model import LinearRegression

    summary = problem.fit().summary()
    peers = [
        LinearRegression(fit_intercept=problem.has_intercept, **options).fit(problem.matrix, problem.y)
        for options in ({"tol": np.finfo(float).eps}, {})
    ]
    design = sm.add_constant(problem.matrix) if problem.has_intercept else problem.matrix
    return [
        problem.digits(summary.coef, "coef"),
        problem.digits(summary.std_err, "std_err"),
        problem.digits(summary.residual_std, "residual_std"),
        problem.digits(problem.fit(repeats=10_000).summary().coef, "coef"),
        problem.digits(problem.fit(from_matrix=True).summary().coef, "coef"),
        *(
            problem.digits(np.append(peer.intercept_, peer.coef_)[1 - problem.has_intercept :], "coef")
            for peer in peers
        ),
        problem.digits(sm.OLS(problem.y, design).fit(method="qr").params, "coef"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds nist/certified.json and a CSV file per problem")
    parser.add_argument("--write", action="store_true", help="put the table into docs/accuracy.md")
    options = parser.parse_args()
    header = ["Problem", "Coefficients", "Standard errors", "Residual std", "Coefficients, rows × 10,000"]
    header += ["Coefficients, from the matrix", "scikit-learn, `tol=eps`", "scikit-learn, default", "statsmodels QR"]
    rows = [[name, *(f"{value:.1f}" for value in _row(Problem(options.folder, name)))] for name in NIST_SETS]
    table = markdown_table(header, rows)
    print(table)
    if options.write:
        replace_section(DOCS / "accuracy.md", "nist", table)


if __name__ == "__main__":
    main()
