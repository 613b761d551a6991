"""The tables of `pytest benchmarks/local`: calls so short that Python's own time counts, beside plain NumPy."""

from benchmarks.compare.race import Race, Target
from benchmarks.suite.workloads import WORKLOADS, calls

_WITHOUT_A_FIT = ("loss", "gradient", "predict")


def _name(workload, n_rows):
    if workload == "cholesky":
        return f"the solve alone, {round(2 * n_rows ** (1 / 3))} features"
    if workload == "linear_wide_fortran":
        return f"linear, {n_rows // 8:,} × 64 in F order"
    return f"{workload.replace('_', ' ')}, {n_rows:,} rows"


def races(scale):
    for n_rows in (1000, 100_000) if scale >= 1 else (1000,):
        for workload in WORKLOADS:
            ways = calls(workload, n_rows)
            allowance = 20e-6 if workload in _WITHOUT_A_FIT else 100e-6
            is_allowed = n_rows == 1000 or workload == "cholesky"  # the solve reads no rows
            target = Target("NumPy", within=1, plus=allowance if is_allowed else 0.0)
            entrants = {"gramfit": ways["gramfit"], "NumPy": ways["numpy"]}
            yield Race(_name(workload, n_rows), entrants, (target,))
