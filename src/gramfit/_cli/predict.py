"""`gramfit predict`."""

import argparse

from .._api import files
from .arguments import csv_arguments


def run(options: argparse.Namespace) -> None:
    dialect = files.csv_options(**csv_arguments(options))
    from .._score.scores import write_scores

    keep, allows_gaps = options.keep or [], options.missing == "null"
    write_scores(options.model, options.files, options.out, keep, allows_gaps, options.interval, dialect, None)
