"""asv benchmarks of scanning files."""

import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

import gramfit as gf

from .workloads import IS_SMALL

_PEAK = """
import re, resource, sys, gramfit
gramfit.scan(sys.argv[1], target="y")
try:  # on Linux, getrusage also counts the parent's memory
    print(1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
except FileNotFoundError:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def write_rows(path, n_rows):
    """8 inputs and y, as pyarrow writes them by default, in the format that the suffix names."""
    import pyarrow.csv
    import pyarrow.parquet

    rng, names = np.random.default_rng(0), [*"abcdefgh", "y"]
    schema = pyarrow.schema(dict.fromkeys(names, pyarrow.float64()))
    with (pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter)(path, schema) as writer:
        for start in range(0, n_rows, 2**20):
            columns = rng.standard_normal((9, min(2**20, n_rows - start)))
            columns[8] += np.arange(1, 9) @ columns[:8]
            writer.write_table(pyarrow.table(list(columns), names))
    return path


def write_keyed_rows(path, n_rows, n_keys):
    """4 inputs, y and a key in no order, as Parquet."""
    import pyarrow.parquet

    rng, names = np.random.default_rng(0), [*"abcd", "y", "key"]
    schema = pyarrow.schema(dict.fromkeys(names, pyarrow.float64()) | {"key": pyarrow.int64()})
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for start in range(0, n_rows, 2**20):
            columns = rng.standard_normal((5, min(2**20, n_rows - start)))
            columns[4] += np.arange(1, 5) @ columns[:4]
            writer.write_table(pyarrow.table([*columns, rng.integers(0, n_keys, columns.shape[1])], names))
    return path


def decode(path):
    """Turn the file into batches of numbers, and do nothing with them."""
    import pyarrow.csv
    import pyarrow.parquet

    if path.suffix == ".csv":
        types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys("abcdefghy", pyarrow.float64()))
        batches = pyarrow.csv.open_csv(path, convert_options=types)
    else:
        batches = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20).iter_batches(2**18)
    return sum(batch.num_rows for batch in batches)


def peak_bytes(path):
    """The most resident memory of a new process that scans the file, its imports included."""
    gf.scan(path, target="y")  # compiling takes memory too, so fill the cache first
    return int(subprocess.check_output([sys.executable, "-c", _PEAK, path], text=True))


class Scan:
    param_names = ("format",)
    params = (["parquet", "csv"],)
    timeout = 300

    def setup(self, kind):
        self.folder = tempfile.TemporaryDirectory()
        n_rows = 10_000 if IS_SMALL else 5_000_000 if kind == "parquet" else 500_000
        try:
            self.path = write_rows(Path(self.folder.name, f"rows.{kind}"), n_rows)
            self.time_scan(kind)
        except ImportError:
            self.folder.cleanup()
            raise NotImplementedError("the files extra is not installed") from None  # asv's way to skip

    def teardown(self, kind):
        self.folder.cleanup()

    def time_scan(self, kind):
        gf.scan(self.path, target="y")

    def track_time_over_decoding(self, kind):
        calls = lambda: self.time_scan(kind), lambda: decode(self.path)
        ours, theirs = zip(*([timeit.timeit(call, number=1) for call in calls] for _ in range(3)), strict=True)
        return min(ours) / min(theirs)

    track_time_over_decoding.unit = "ratio"

    def track_peak_memory(self, kind):
        return peak_bytes(self.path)

    track_peak_memory.unit = "bytes"
