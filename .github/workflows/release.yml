name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        # The kernels link to nothing when built, so a wheel asks no more of the system than llvmlite's does.
        include:
          - {os: ubuntu-latest, tag: manylinux_2_28_x86_64}
          - {os: ubuntu-24.04-arm, tag: manylinux_2_28_aarch64}
          - {os: macos-latest, tag: macosx_12_0_arm64}
          - {os: windows-latest, tag: win_amd64}
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Build
        run: |
          python -m pip install build wheel
          python -m build
          python -m wheel tags --remove --platform-tag ${{ matrix.tag }} dist/*.whl
      - name: Take another Python, since one wheel serves all
        uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - name: Test the installed wheel
        run: |
          python -m pip install "$(echo dist/*.whl)[dev]"
          python .ci/first_use.py --installed
          python .ci/each_level.py -n auto
          python -m pytest -n auto --ignore tests/kernels
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.tag }}
          path: ${{ matrix.os == 'ubuntu-latest' && 'dist/*' || 'dist/*.whl' }}

  release:
    if: github.ref_type == 'tag'
    needs: wheel
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
