name: Benchmarks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  compare:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: python -m pip install asv virtualenv
      - name: Fail on a slowdown against the base
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          git branch --force main origin/main
          python -m benchmarks.history compare "$BASE" HEAD

  dashboard:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: dashboard
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.publish.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: python -m pip install asv virtualenv
      - name: Fetch the earlier results
        run: |
          if git show-ref --quiet refs/remotes/origin/benchmark-results; then
            git worktree add .asv/results benchmark-results
          else
            git worktree add --orphan -b benchmark-results .asv/results
          fi
      - name: Benchmark this commit and build the pages
        run: python -m benchmarks.history dashboard --commits 1 --machine github-ubuntu
      - name: Keep the results
        working-directory: .asv/results
        run: |
          git add --all
          git -c user.name="github-actions[bot]" -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
            commit --allow-empty --message "Add the results of $GITHUB_SHA"
          git push origin benchmark-results
      - uses: actions/upload-pages-artifact@v5
        with:
          path: .asv/html
      - id: publish
        uses: actions/deploy-pages@v5
