"""Benchmarks: `suite` for asv, `local` for pytest-benchmark, and `compare` against peers."""
