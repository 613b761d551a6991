"""Scanning files, beside only decoding them and beside loading them whole. The largest takes 4 GB of disk."""

import tempfile
from pathlib import Path

import pandas as pd
from sklearn import linear_model

import gramfit as gf
from benchmarks.compare.fits import label
from benchmarks.compare.peers import has
from benchmarks.compare.race import Figure, Race, Target
from benchmarks.suite import baselines
from benchmarks.suite.bench_files import decode, peak_bytes, write_keyed_rows, write_rows

DECODING = "only decoding"


def _with_polars(path):
    """Polars' own reader, and the normal equations."""
    import polars

    frame = polars.read_csv(path) if path.suffix == ".csv" else polars.read_parquet(path)
    return baselines.numpy_fit(frame.drop("y").to_numpy(), frame["y"].to_numpy())[1:]


def _race(path, n_rows, targets=(), load=None):
    def loaded():
        frame = load(path)
        return linear_model.LinearRegression().fit(frame.drop(columns="y"), frame["y"]).coef_

    entrants = {"gramfit": lambda: gf.LinearRegression().fit_moments(gf.scan(path, target="y")).coef_}
    entrants |= {"pandas and scikit-learn": loaded} if load else {}
    if load and has("polars"):
        entrants["Polars and NumPy"] = lambda: _with_polars(path)
    name = f"scan {'CSV' if path.suffix == '.csv' else 'Parquet'}, {label(n_rows, 8)}"
    return Race(name, entrants, targets, {DECODING: lambda: decode(path)})


def _tiny_files(folder, count):
    folder.mkdir()
    paths = [write_rows(folder / f"{number}.csv", 20) for number in range(count)]
    entrants = {"gramfit": lambda: gf.LinearRegression().fit_moments(gf.scan(folder, target="y")).coef_}
    reading = {"pandas, only reading": lambda: [pd.read_csv(path) for path in paths]}
    return Race(
        f"scan {count:,} CSV files of 20 rows",
        entrants,
        (Target("pandas, only reading", within=1),),
        reading,
        rivals=tuple(reading),
    )


def _keyed(path, n_rows, n_keys):
    write_keyed_rows(path, n_rows, n_keys)

    def with_polars_ds():
        import polars
        import polars_ds

        fit = polars_ds.lin_reg(*"abcd", target="y", add_bias=True).alias("fit")
        fits = polars.scan_parquet(path).group_by("key").agg(fit).sort("key").collect()["fit"]
        return fits.list.to_array(5).to_numpy()[:, :4]

    peers = {"polars-ds": with_polars_ds} if has("polars-ds") else {}
    entrants = {"gramfit": lambda: gf.scan(path, target="y", groups="key").fit().coef} | peers
    plain = {"a plain scan": lambda: gf.scan(path, target="y", features=list("abcd"))}
    targets = Target("a plain scan", within=2), *(Target(peer, faster=10) for peer in peers)
    yield Race(f"scan Parquet, {label(n_rows, 4)}, {n_keys:,} keys", entrants, targets, plain)
    a, b = (
        gf.scan(write_keyed_rows(path.with_name("part.parquet"), count * n_keys, n_keys), target="y", groups="key")
        for count in (9, 10)
    )
    scan = {"their scan": lambda: gf.scan(path, target="y", groups="key")}
    yield Race(
        f"add two sets of {n_keys:,} keys",
        {"gramfit": lambda: (a + b).n_samples},
        (Target("their scan", within=0.1),),
        scan,
    )


def races(scale):
    few, many, text = (int(n_rows * scale) for n_rows in (5e6, 50e6, 2e6))
    with tempfile.TemporaryDirectory() as folder:
        path, peaks = Path(folder, "rows.parquet"), []
        for n_rows, targets, load in (few, (), pd.read_parquet), (many, (Target(DECODING, within=1.3),), None):
            yield _race(write_rows(path, n_rows), n_rows, targets, load)
            peaks.append(peak_bytes(path) / 1e6)
            yield Figure(f"peak memory of a process that scans Parquet, {label(n_rows, 8)}", peaks[-1], "MB", 600)
        yield Figure("peak memory of a scan, over that for a tenth of the rows", peaks[1] / peaks[0], "×", 1.15)
        yield from _keyed(path, int(20e6 * scale), int(1e5 * scale))
        path.unlink()
        targets = Target(DECODING, within=1.2), Target("pandas and scikit-learn", 1.3)
        yield _race(write_rows(path.with_suffix(".csv"), text), text, targets, pd.read_csv)
        yield _tiny_files(Path(folder, "tiny"), max(int(1000 * scale), 10))
