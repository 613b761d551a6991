name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
        include:
          - {os: ubuntu-24.04-arm, python: "3.12"}
          - {os: ubuntu-latest, python: "3.14"}
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --editable ".[dev]"
      - run: gramfit warm
      - run: python -m pytest -n auto

  lowest:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install the lowest versions that pyproject.toml allows
        run: |
          python .ci/lowest_versions.py > "$RUNNER_TEMP/lowest.txt"
          python -m pip install --constraint "$RUNNER_TEMP/lowest.txt" --editable ".[dev]"
      - run: gramfit warm
      - run: python -m pytest -n auto

  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: python -m pip install --editable ".[dev,docs]"
      - run: ruff check . && ruff format --check . && mypy
      - run: mkdocs build --strict
      - run: python -m pytest tests/kernels
        env:
          GRAMFIT_CPU: generic

  certified:
    runs-on: ubuntu-latest
    env:
      GRAMFIT_DATA: reference
      GRAMFIT_REQUIRE_DATA: "1"
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: python -m pip install --editable ".[dev]"
      - run: python .ci/fetch_nist.py reference
      - run: python -m pytest -k test_nist
