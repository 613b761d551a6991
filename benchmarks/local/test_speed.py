"""`pytest benchmarks/local`: a table per piece of work, with gramfit, NumPy and the naive loop in each."""

import functools

import pytest

from benchmarks.suite.startup import script_pair
from benchmarks.suite.workloads import IS_SMALL, WORKLOADS, assert_agree, calls, settle

prepared = functools.lru_cache(maxsize=1)(calls)


@pytest.mark.benchmark(min_rounds=1, max_time=0.02 if IS_SMALL else 0.6)
@pytest.mark.parametrize(
    ("workload", "n_rows", "way"),
    [
        pytest.param(workload, n_rows, way, id=f"{way}-{workload}-{n_rows}")
        for workload in WORKLOADS
        for n_rows in ([1000] if IS_SMALL else [1000, 100_000])
        for way in ("gramfit", "naive", "numpy")
    ],
)
def test_speed(benchmark, workload, n_rows, way):
    ways = prepared(workload, n_rows)
    benchmark.group = f"{workload}, size {n_rows:,}"
    settle()
    assert_agree(benchmark(ways[way]), ways["numpy"]())


@pytest.mark.parametrize("script", ["lstsq"] if IS_SMALL else ["lstsq", "linear", "command"])
@pytest.mark.parametrize("way", [0, 1], ids=["gramfit", "peer"])
def test_a_new_process(benchmark, script, way):
    benchmark.group = f"a new process: {script}"
    with script_pair(script) as pair:
        assert benchmark.pedantic(pair[way], rounds=1 if IS_SMALL else 3)
