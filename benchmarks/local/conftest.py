def pytest_configure(config):
    """A table per piece of work, narrow enough for a terminal, unless the command line says otherwise."""
    config.option.benchmark_columns = config.option.benchmark_columns or ["min", "median", "rounds"]
