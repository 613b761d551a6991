"""The command's arguments and help."""

import argparse
import csv
import math
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__
from . import messages

_FIT_EXAMPLES = """examples:
  gramfit fit trips.csv --target fare
  gramfit fit 'trips/*.parquet' --target fare --features km,minutes --categorical zone
  gramfit fit trips.csv --target fare --degree 2 --model ridge --alpha auto --save fare.model
"""
_PREDICT_EXAMPLES = """examples:
  gramfit predict fare.model today.csv
  gramfit predict fare.model today.parquet --out fares.parquet
"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        messages.say("error", f"{message} (see {self.prog} --help)")
        self.exit(2)


def _names(text: str) -> list[str]:
    cells = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True))
    if not (names := [name for name in cells if name.strip()]):
        raise argparse.ArgumentTypeError("expected one or more column names")
    return names


def _alpha(text: str) -> float | str:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if text != "auto" and not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"expected auto or a number of at least 0, got {text!r}")
    return text if text == "auto" else value


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, got {text!r}")
    return int(text)


def _add_csv_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "CSV files", "The separator is detected: comma, semicolon, tab or bar."
    ).add_argument
    add("--decimal", choices=[".", ","], default=".", metavar="MARK", help="the decimal mark, . or , (default: .)")
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")
    add(
        "--na-values",
        action="extend",
        type=lambda text: next(csv.reader([text])),
        metavar="A,B",
        help="more marks for a missing value, beside an empty cell, NA, N/A, #N/A, NaN and NULL",
    )
    add("--skip-rows", type=_count, metavar="N", help="the number of lines above the header")


def _add_fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="Parquet or CSV files, folders or glob patterns")
    add = parser.add_argument_group(
        "columns", "Put a name that has a comma in double quotes: '\"a,b\",c'."
    ).add_argument
    add("--target", required=True, metavar="Y", help="the column to predict")
    add("--features", type=_names, action="extend", metavar="A,B", help="the inputs (default: all other columns)")
    add("--categorical", type=_names, action="extend", metavar="C,D", help="inputs that get an indicator per level")
    add("--weight", metavar="W", help="the column that says how many times each row counts")
    add("--drop-missing", action="store_true", help="leave out rows with a missing value, and say how many")
    add = parser.add_argument_group("model").add_argument
    add("--model", choices=["ols", "ridge", "bayes", "lasso", "descent"], default="ols", help="(default: ols)")
    add(
        "--alpha",
        type=_alpha,
        metavar="A|auto",
        help="the penalty of ridge or lasso (default: 1); auto cross-validates",
    )
    add("--degree", type=_count, default=1, metavar="D", help="powers and products of the inputs up to degree D")
    add = parser.add_argument_group("output").add_argument
    add("--save", metavar="MODEL", help="write the model, for gramfit predict or gramfit.load")
    add("--plot", metavar="PNG", help="draw the fit and its residuals, from a sample of the rows")
    add("--json", action="store_true", help="print one JSON object instead of the table")
    _add_csv_options(parser)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model from gramfit fit --save")
    parser.add_argument("file", metavar="FILE", help="Parquet or CSV with the model's columns, in any order")
    parser.add_argument("--out", metavar="FILE", help="a .csv, .csv.gz or .parquet file (default: standard output)")
    _add_csv_options(parser)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="gramfit", description="Linear, ridge and Bayesian regression on files of any size.")
    parser.add_argument("--version", action="version", version=f"gramfit {__version__}")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND", required=True)

    def command(name: str, summary: str, examples: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", epilog=examples
        )

    fit = command("fit", "fit a model to Parquet or CSV files, in bounded memory", _FIT_EXAMPLES)
    _add_fit(fit)
    _add_predict(command("predict", "write a saved model's prediction for each row of a file", _PREDICT_EXAMPLES))
    command("demo", "fit some sample data, and show the results").add_argument(
        "--plot", metavar="PNG", help="draw them"
    )
    command("warm", "compile the kernels now, so that no later call waits for that")
    options = parser.parse_args(arguments)
    if options.command == "fit":
        if options.alpha is not None and options.model not in ("ridge", "lasso"):
            fit.error("--alpha needs --model ridge or --model lasso")
        if not options.degree:
            fit.error("--degree must be at least 1")
    return options
