"""Daily Parquet files are summarised once each, saved, merged and fitted; then the same fit runs on Dask."""

import tempfile
from pathlib import Path

import dask.dataframe
import numpy as np
import pyarrow
import pyarrow.parquet
from distributed import Client, LocalCluster

import gramfit as gf

BASIS = gf.Linear(["km", "minutes"]) + gf.Categorical("zone")
COLUMNS = ["km", "minutes", "zone"]


def write_day(path, rng):
    km = rng.gamma(2, 3, 50_000)
    minutes, zone = 2 * km + rng.gamma(2, 2, len(km)), rng.choice(["centre", "north", "airport"], len(km))
    fare = 3 + 1.2 * km + 0.3 * minutes + 5 * (zone == "airport") + rng.normal(0, 1, len(km))
    pyarrow.parquet.write_table(pyarrow.table({"km": km, "minutes": minutes, "zone": zone, "fare": fare}), path)


def show(name, model):
    terms = zip(model.moments_.feature_names, model.coef_, strict=True)
    print(f"{name:<14} {model.intercept_:.6f}", *(f"{coef:+.6f} {feature}" for feature, coef in terms))


def main(folder):
    rng = np.random.default_rng(0)
    for day in range(1, 8):
        trips = folder / f"day{day}.parquet"
        write_day(trips, rng)
        # Each night's job reads that day's rows once, and keeps only their moments.
        gf.scan(trips, target="fare", features=COLUMNS, basis=BASIS).save(trips.with_suffix(".moments"))

    days = [gf.load(path) for path in sorted(folder.glob("*.moments"))]
    print(f"{sum(days).n_samples:,} rows, in {(folder / 'day1.moments').stat().st_size:,} bytes a day")
    show("merged days", gf.LinearRegression().fit_moments(sum(days)))
    recent = sum(moments.decay(0.5**age) for age, moments in enumerate(reversed(days)))
    show("recent first", gf.LinearRegression().fit_moments(recent))

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
    ):
        frame = dask.dataframe.read_parquet(str(folder / "*.parquet"))
        show("on Dask", gf.LinearRegression(BASIS).fit(frame[COLUMNS], frame["fare"]))


if __name__ == "__main__":  # Dask's worker processes import this file
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
