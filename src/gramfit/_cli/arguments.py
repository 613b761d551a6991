"""The command's arguments and help."""

import argparse
import csv
import math
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__
from . import messages

_FIT_EXAMPLES = """examples:
  gramfit fit trips.csv --target fare
  gramfit fit 'trips/*.parquet' --target fare --features km,minutes --categorical zone
  gramfit fit trips.csv --target fare --degree 2 --model ridge --alpha auto --save fare.model
  gramfit fit wages.parquet --formula 'log(wage) ~ tenure | worker + firm' --cluster firm
  gramfit fit monday.csv --target units --by store --save stores.model
  gramfit fit tuesday.csv --update stores.model --decay 0.9
"""
_PREDICT_EXAMPLES = """examples:
  gramfit predict fare.model today.csv
  gramfit predict fare.model trips/ --keep id --missing null --interval 0.95 --out fares.parquet
"""


class _ArgumentParser(argparse.ArgumentParser):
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


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _alpha(text: str) -> float | str:
    value = _number(text)
    if text != "auto" and not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"expected auto or a number of at least 0, got {text!r}")
    return text if text == "auto" else value


def _covariance(text: str) -> str:
    from .._core.inference.covariance import ESTIMATORS  # too slow to import for --help

    if text not in ESTIMATORS:
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(ESTIMATORS)}, got {text!r}")
    return text


def _probability(text: str) -> float:
    if not 0 < (value := _number(text)) < 1:
        raise argparse.ArgumentTypeError(f"expected a number between 0 and 1, got {text!r}")
    return value


def _share(text: str) -> float:
    if not 0 <= (value := _number(text)) <= 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, got {text!r}")
    return value


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, got {text!r}")
    return int(text)


def _add_csv_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("CSV files").add_argument
    add(
        "--separator",
        type=lambda text: text.replace("\\t", "\t"),
        metavar="S",
        help="' ' is any run of blanks (default: comma, semicolon, tab or bar, by the header)",
    )
    add("--names", type=_names, metavar="A,B", help="all the columns of files that have no header")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , (default: . and between semicolons , too)")
    add("--thousands", choices=[",", ".", " ", "'"], metavar="MARK", help="between digits; allows currency signs too")
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")
    add(
        "--na-values",
        action="extend",
        type=lambda text: next(csv.reader([text])),
        metavar="A,B",
        help="more marks for a missing value, beside an empty cell, NA, N/A, #N/A, NaN and NULL",
    )
    add("--skip-rows", type=_count, metavar="N", help="the number of lines above the header")
    add("--n-rows", type=_count, metavar="N", help="read at most this many rows of each file")


def csv_arguments(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in messages.CSV_OPTIONS}


def _add_fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="Parquet or CSV files, folders or glob patterns")
    add = parser.add_argument_group(
        "columns", "Put a name that has a comma in double quotes: '\"a,b\",c'."
    ).add_argument
    add("--target", metavar="Y", help="the column to predict")
    add("--features", type=_names, action="extend", metavar="A,B", help="the inputs (default: all other columns)")
    add("--categorical", type=_names, action="extend", metavar="C,D", help="inputs that get an indicator per level")
    add("--by", type=_names, action="extend", metavar="A,B", help="fit a model for each key of these columns")
    add(
        "--pool",
        nargs="?",
        const="correlated",
        choices=["correlated", "diagonal"],
        help="shrink each key's model towards a common one, by as much as the data says",
    )
    add("--weight", metavar="W", help="the column of each row's weight")
    add("--drop-missing", action="store_true", help="leave out rows with a missing value, and say how many")
    add = parser.add_argument_group("model").add_argument
    add("--model", choices=["ols", "ridge", "bayes", "lasso", "descent"], help="(default: ols)")
    add(
        "--alpha",
        type=_alpha,
        metavar="A|auto",
        help="the penalty of ridge or lasso (default: 1); auto cross-validates",
    )
    add("--degree", type=_count, metavar="D", help="powers and products of the inputs up to degree D")
    add("--update", metavar="MODEL", help="add the files to a saved model, with its own columns and options")
    add("--decay", type=_share, metavar="R", help="before an update, make the rows so far count R times as much")
    add("--again", action="store_true", help="in an update, add even the files that the model already holds")
    add = parser.add_argument_group("formulas", "Rows with a missing value are dropped and counted.").add_argument
    add("--formula", metavar="F", help="least squares, as in 'y ~ x + [educ ~ near] | worker + firm'")
    add("--cluster", type=_names, action="extend", metavar="A,B", help="cluster the errors by one to three columns")
    add("--cov", type=_covariance, metavar="KIND", help="the kind of errors, such as HC1, cluster, CR3, HAC or DK")
    add("--lags", type=int, metavar="N", help="the longest lag, for HAC and DK")
    add("--time", metavar="COLUMN", help="each row's period, for HAC and DK")
    add("--unit", metavar="COLUMN", help="each row's unit, for HAC")
    add = parser.add_argument_group("output").add_argument
    add("--save", metavar="MODEL", help="write the model, for gramfit predict or gramfit.load")
    add("--plot", metavar="PNG", help="draw the fit and its residuals, from a sample of the rows")
    add("--json", action="store_true", help="print one JSON object instead of the table")
    _add_csv_options(parser)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model from gramfit fit --save")
    parser.add_argument("files", nargs="+", metavar="FILE", help="files, folders or patterns with the model's columns")
    parser.add_argument("--out", metavar="FILE", help="a .csv, .csv.gz or .parquet file (default: standard output)")
    add = parser.add_argument
    add("--keep", type=_names, action="extend", metavar="A,B", help="columns to copy as they are, such as an id")
    add(
        "--missing",
        choices=["error", "null"],
        default="error",
        help="null leaves a prediction empty for a missing value, an unseen level or an unseen key (default: error)",
    )
    add("--interval", type=_probability, metavar="P", help="add the bounds that hold a new value with probability P")
    add("--residuals", action="store_true", help="add the target less the prediction; the files need the target")
    _add_csv_options(parser)


def _with_marks_attached(arguments: Sequence[str]) -> list[str]:
    """The arguments, with `--na-values` joined to its value by `=`. argparse would take -200,-999 for an option."""
    result: list[str] = []
    for argument in arguments:
        if result[-1:] == ["--na-values"] and not (argument.startswith("--") and argument[2:3].isalpha()):
            result[-1] += f"={argument}"
        else:
            result.append(argument)
    return result


def _fit_fault(options: argparse.Namespace) -> str | None:
    """What is wrong with this combination of the options of `fit`, or None if nothing is."""
    if options.formula is not None:
        others = "target", "features", "categorical", "by", "alpha", "degree", "update", "plot"
        clashes = [f"--{name}" for name in others if getattr(options, name) is not None]
        if options.model not in (None, "ols"):
            clashes.append(f"--model {options.model}")
        if clashes:
            return f"--formula cannot be combined with {', '.join(clashes)}"
    elif any(getattr(options, name) is not None for name in ("cluster", "cov", "lags", "time", "unit")):
        return "--cluster, --cov, --lags, --time and --unit need --formula"
    if options.update is None:
        if options.target is None and options.formula is None:
            return "the following arguments are required: --target or --formula"
        if options.alpha is not None and options.model not in ("ridge", "lasso"):
            return "--alpha needs --model ridge or --model lasso"
        if options.decay is not None or options.again:
            return f"{'--again' if options.decay is None else '--decay'} needs --update"
        if options.pool is not None and (not options.by or options.model not in (None, "ols")):
            return "--pool needs --by, and --model ols"
    if options.degree == 0:
        return "--degree must be at least 1"
    if options.by and (options.model not in (None, "ols", "ridge") or options.alpha == "auto"):
        return "--by needs --model ols, or ridge with a number for --alpha"
    if options.plot is not None and (options.by or options.update is not None):
        return "--plot cannot be combined with --by or --update"
    return None


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _ArgumentParser(prog="gramfit", description="Linear, ridge and Bayesian regression on files of any size.")
    parser.add_argument("--version", action="version", version=f"gramfit {__version__}")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND", required=True)

    def command(name: str, summary: str, examples: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", epilog=examples
        )

    fit = command("fit", "fit a model to Parquet or CSV files, in bounded memory", _FIT_EXAMPLES)
    _add_fit(fit)
    _add_predict(command("predict", "write a saved model's prediction for each row of some files", _PREDICT_EXAMPLES))
    command("demo", "fit some sample data, and show the results").add_argument(
        "--plot", metavar="PNG", help="draw them"
    )
    command("warm", "compile the kernels now, so that no later call waits for that")
    options = parser.parse_args(_with_marks_attached(sys.argv[1:] if arguments is None else arguments))
    if options.command == "fit" and (fault := _fit_fault(options)):
        fit.error(fault)
    return options
